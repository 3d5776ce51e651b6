"""Uses the official client's streams on the pod `box`, and prints what came of them as JSON."""

import base64
import json
import sys

from kubernetes import client, config
from kubernetes.stream import portforward, stream, ws_client

config.load_kube_config(sys.argv[1])
core = client.CoreV1Api()


def execute(script):
    options = {"command": ["sh", "-c", script], "stdin": True, "stdout": True, "stderr": True}
    call = core.connect_get_namespaced_pod_exec
    session = stream(call, "box", "default", _preload_content=False, **options)
    session.write_stdin("typed\n")
    session.run_forever(timeout=60)
    return [session.read_stdout(0), session.read_stderr(0), session.returncode]


def fetch_page():
    call = core.connect_get_namespaced_pod_portforward
    connection = portforward(call, "box", "default", ports="80").socket(80)
    connection.setblocking(True)
    connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
    reply = b""
    while not reply.endswith(b"hello\n") and (part := connection.recv(4096)):
        reply += part
    return reply.decode().split()[-1]


def output_over(protocol):
    settings = core.api_client.configuration
    url = f"wss{settings.host[5:]}/api/v1/namespaces/default/pods/box/exec"
    url += "?command=echo&command=hi&stdout=1"
    socket = ws_client.create_websocket(settings, url, {"sec-websocket-protocol": protocol})
    messages = list(iter(socket.recv, ""))
    if "base64" in protocol:
        return "".join(base64.b64decode(m[1:]).decode() for m in messages if m[0] == "1")
    return "".join(m[1:].decode() for m in messages if m[0] == 1)


versions = ("", "base64.", "v4.", "v4.base64.", "v5.")
results = {
    "exec": execute("read word; echo $word; echo err >&2; exit 3"),
    "page": fetch_page(),
    "protocols": [output_over(f"{version}channel.k8s.io") for version in versions],
}
print(json.dumps(results))
