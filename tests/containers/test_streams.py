import contextlib
import fcntl
import hashlib
import json
import os
import pty
import random
import re
import signal
import struct
import subprocess
import sys
import termios

import psutil
import pytest

from tests.support.objects import container, pod
from tests.support.programs import ROOT, program, run
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

SWITCHES = ("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS")
MEGABYTE = 2**20


@pytest.fixture(scope="module")
def box(node):
    node.apply(
        pod("box", labels={"app": "box"}, containers=[container(ports=[{"containerPort": 80}])])
    )
    node.kubectl("wait", "pod/box", "--for=condition=Ready")
    return node


@pytest.fixture(params=["websocket", "spdy"])
def protocol(request, monkeypatch):
    for switch in SWITCHES:
        monkeypatch.setenv(switch, str(request.param == "websocket").lower())
    return request.param


@contextlib.contextmanager
def started(node, *arguments, **options):
    command = [*node.prefix, program("kubectl"), f"--kubeconfig={node.kubeconfig}", *arguments]
    with subprocess.Popen(command, **{"stdout": subprocess.PIPE} | options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(descriptor, ending):
    text = b""
    while ending not in text:
        text += (more := os.read(descriptor, 4096))
        assert more, f"it ended after {text!r}"


def test_exec_carries_input_both_outputs_and_the_exit_code(box, protocol):
    script = "tr a-z A-Z; echo err >&2; exit 42"
    result = box.kubectl("exec", "-iv6", "box", "--", "sh", "-c", script, stdin="abc", check=False)
    assert (result.stdout, result.returncode) == ("ABC", 42)
    assert "err" in result.stderr.splitlines()
    upgrades = re.findall(r'verb="(\w+)" url="\S+/exec\?', result.stderr)
    assert upgrades == ["GET" if protocol == "websocket" else "POST"]


def test_a_command_that_cannot_start_is_an_error(box, protocol):
    result = box.kubectl("exec", "box", "--", "nothing", check=False)
    assert result.returncode != 0
    assert "executable file not found" in result.stderr


def test_cp_carries_a_large_file_there_and_back(box, protocol, tmp_path):
    content = random.Random(1).randbytes(24 * MEGABYTE)
    (tmp_path / "sent").write_bytes(content)
    box.kubectl("cp", tmp_path / "sent", "box:/www/large")
    box.kubectl("cp", "box:/www/large", tmp_path / "back")
    assert (
        hashlib.sha256((tmp_path / "back").read_bytes()).digest()
        == hashlib.sha256(content).digest()
    )


def test_a_client_that_does_not_read_holds_the_process_back(box, protocol):
    def written():
        counts = box.kubectl("exec", "box", "--", "sh", "-c", "cat /proc/$(cat /pid)/io").stdout
        return int(re.search(r"wchar: (\d+)", counts)[1])

    before = psutil.Process(box.pid).memory_info().rss
    with started(
        box, "exec", "box", "--", "sh", "-c", "echo $$ >/pid; exec yes $(seq -s '' 9)"
    ) as process:
        process.stdout.read(10)
        eventually(lambda: written() == written())
        assert written() < 32 * MEGABYTE
        assert psutil.Process(box.pid).memory_info().rss < before + 16 * MEGABYTE
        assert process.stdout.read(40 * MEGABYTE) == b"123456789\n" * 4 * MEGABYTE
    box.kubectl("exec", "box", "--", "killall", "yes", check=False)


def test_a_terminal_follows_its_window(box, protocol):
    def resize(rows, columns):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    ours, theirs = pty.openpty()
    resize(30, 100)
    script = 'until [ "$(stty size)" = "{}" ]; do usleep 10000; done; echo {};'.format
    command = ("sh", "-c", script("30 100", "first") + script("40 120", "second") + "exit 5")
    with started(box, "exec", "-it", "box", "--", *command, stdin=theirs, stdout=theirs) as process:
        read_until(ours, b"first\r\n")
        resize(40, 120)
        process.send_signal(signal.SIGWINCH)
        read_until(ours, b"second\r\n")
        assert process.wait() == 5
    os.close(ours)
    os.close(theirs)


def test_run_attaches_to_a_terminal(box, protocol):
    ours, theirs = pty.openpty()
    flags = ("-it", "--image=app:1", "--restart=Never")
    with started(box, "run", protocol, *flags, "--", "sh", stdin=theirs, stdout=theirs) as process:
        os.write(ours, b"echo $((6 * 7)); exit 9\n")
        read_until(ours, b"42\r\n")
        assert process.wait() == 9
    os.close(ours)
    os.close(theirs)


def test_debug_attaches_to_an_ephemeral_container(box):
    flags = ("-i", "--image=app:1", "--container=probe", "--target=main", "--profile=general")
    with started(box, "debug", "box", *flags, "--", "sh", stdin=subprocess.PIPE) as process:
        # The input stays open, since containerd takes its end for a wish to detach.
        os.write(process.stdin.fileno(), b"ps\n")
        read_until(process.stdout.fileno(), b"httpd -p 80")
    eventually(lambda: "httpd -p 80" in box.kubectl("logs", "box", "--container=probe").stdout)


def test_port_forward_serves_several_connections(box, protocol):
    box.kubectl("exec", "box", "--", "sh", "-c", "seq 1000000 >/www/numbers")
    with started(
        box, "port-forward", "box", ":80", "--address=127.0.0.1", "-v6", stderr=subprocess.PIPE
    ) as process:
        address = process.stdout.readline().split()[2].decode()
        fetch = (*box.prefix, program("busybox"), "wget", "-Yoff", "-qO-")
        assert run(*fetch, f"http://{address}/").stdout == "hello\n"
        numbers = run(*fetch, f"http://{address}/numbers").stdout
        assert numbers.split() == list(map(str, range(1, 1000001)))
        process.kill()
        upgrades = re.findall(rb'verb="(\w+)" url="\S+/portforward', process.stderr.read())
    assert upgrades == [b"GET" if protocol == "websocket" else b"POST"]


def test_the_official_python_client_and_every_websocket_protocol(box):
    program = (sys.executable, ROOT / "tests/clients/stream_user.py", box.kubeconfig)
    assert json.loads(run(*box.prefix, *program).stdout) == {
        "exec": ["typed\n", "err\n", 3],
        "page": "hello",
        "protocols": ["hi\n"] * 5,
    }


def test_the_proxies_reach_a_pod_and_the_kubelet(box):
    def raw(path):
        return box.kubectl("get", "--raw", f"/api/v1/{path}").stdout

    assert raw("namespaces/default/pods/box/proxy/") == "hello\n"
    box.kubectl("expose", "pod", "box", "--port=8000", "--target-port=80")
    assert eventually(lambda: raw("namespaces/default/services/box:8000/proxy/")) == "hello\n"
    name = box.get("pod", "box")["spec"]["nodeName"]
    summary = json.loads(raw(f"nodes/{name}/proxy/stats/summary"))
    (ours,) = (each for each in summary["pods"] if each["podRef"]["name"] == "box")
    assert 0 < ours["memory"]["workingSetBytes"] < summary["node"]["memory"]["workingSetBytes"]
    for memory in (ours["memory"], summary["node"]["memory"]):
        assert 0 < memory["rssBytes"] <= memory["usageBytes"] >= memory["workingSetBytes"]
    assert ours["containers"][0]["cpu"]["usageCoreNanoSeconds"] > 0
