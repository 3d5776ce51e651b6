"""What reaches a kubelet that is not in the server's process, and what never does."""

import contextlib
import socket
from urllib.parse import parse_qs, urlsplit

import pytest

from kubeling.pki.authority import Authority
from tests.support.admission import ALLOW, Configurations, rule
from tests.support.extension import Echo
from tests.support.identities import acting_as
from tests.support.objects import container, named, pod
from tests.support.webhook import Webhook

UPGRADE = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1"}


@pytest.fixture
def kubelet(api, core, unique):
    """It has the pod `p`, and signs its own certificate as Kubernetes' does."""
    with Echo(Authority.create().issue_server("kubelet", ["elsewhere"]).pem) as server:
        status = {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}
        status["daemonEndpoints"] = {"kubeletEndpoint": {"Port": server.port}}
        node = named(unique) | {"spec": {"unschedulable": True}, "status": status}
        api.post("/api/v1/nodes", node).ok()
        containers = [container("a"), container("b", stdin=True, tty=True)]
        api.post(f"{core}/pods", pod("p", nodeName=unique, containers=containers)).ok()
        yield server
        api.delete(f"{core}/pods/p", gracePeriodSeconds=0)
        api.delete(f"/api/v1/nodes/{unique}")


def said_back(api, path):
    url = urlsplit(api.url)
    with (
        socket.create_connection((url.hostname, url.port)) as plain,
        api.tls.wrap_socket(plain, server_hostname=url.hostname) as connection,
        connection.makefile("rb") as replies,
    ):
        head = "".join(f"{name}: {value}\r\n" for name, value in UPGRADE.items())
        connection.sendall(f"POST {path} HTTP/1.1\r\nHost: api\r\n{head}\r\n".encode())
        assert b" 101 " in b"".join(iter(replies.readline, b"\r\n"))
        connection.sendall(b"word\n")
        return replies.readline()


def last_asked(kubelet, namespace):
    url = urlsplit(next(path for path in reversed(kubelet.paths) if namespace in path))
    return url.path.replace(namespace, "NS"), parse_qs(url.query)


def test_streams_and_logs_are_asked_of_the_kubelet(api, core, namespace, kubelet):
    for asked, path, query in [
        (
            "exec?container=a&command=ls&command=a%20%26b&stdout=true&stdin=0&stderr=1",
            "/exec/NS/p/a",
            "command=ls&command=a%20%26b&output=1&error=1",
        ),
        ("attach?container=b&stdin=1&stdout=1&tty=1", "/attach/NS/p/b", "input=1&output=1&tty=1"),
        ("portforward?ports=80,443", "/portForward/NS/p", "port=80,443"),
    ]:
        assert said_back(api, f"{core}/pods/p/{asked}") == b"WORD\n"
        assert last_asked(kubelet, namespace) == (path, parse_qs(query))
    options = {"tailLines": "0", "limitBytes": "9999", "timestamps": "true"}
    assert api.get(f"{core}/pods/p/log", container="b", **options).code == 200
    expected = {name: [value] for name, value in options.items()}
    assert last_asked(kubelet, namespace) == ("/containerLogs/NS/p/b", expected)


def test_a_stream_that_leads_nowhere_is_refused(api, core, kubelet):
    api.post(f"{core}/pods", pod("waits", schedulerName="none")).ok()
    for path, code, message in [
        ("p/exec?container=a&stdout=1&command=ls", 400, "Upgrade request required"),
        (
            "p/exec?stdout=1",
            400,
            "a container name must be specified for pod p, choose one of: [a b]",
        ),
        ("p/attach?container=c", 400, "container c is not valid for pod p"),
        ("waits/portforward", 400, "pod waits does not have a host assigned"),
        ("absent/attach", 404, 'pods "absent" not found'),
    ]:
        reply = api.get(f"{core}/pods/{path}")
        assert (reply.code, reply.body["message"]) == (code, message)
    assert api.get(f"{core}/pods/p/portforward?ports=http", headers=UPGRADE).code == 400
    refusal = acting_as(api, "nobody").post(f"{core}/pods/p/exec", None).body["message"]
    assert 'cannot create resource "pods/exec"' in refusal


def test_admission_sees_the_options_and_may_refuse(api, core, namespace, kubelet):
    def judge(request):
        refused = {"allowed": False, "status": {"code": 403, "message": "no shells"}}
        return refused if request["object"].get("command") == ["sh"] else ALLOW

    with Webhook() as webhook, contextlib.ExitStack() as cleanup:
        configure = Configurations(api, namespace)
        cleanup.callback(configure.remove)
        rules = [rule("pods/exec", "pods/portforward", operations=["CONNECT"])]
        hook = {"clientConfig": webhook.serve(judge), "rules": rules, "objectSelector": {}}
        configure.webhooks("validating", hook)
        refusal = api.get(f"{core}/pods/p/exec?container=a&command=sh&stdin=1", headers=UPGRADE)
        assert (refusal.code, refusal.body["message"][-9:]) == (403, "no shells")
        said_back(api, f"{core}/pods/p/portforward?ports=80")
    shell, ports = (review["request"] for review in webhook.reviews)
    options = {"container": "a", "command": ["sh"], "stdin": True}
    assert shell["object"] == {"apiVersion": "v1", "kind": "PodExecOptions"} | options
    assert (shell["kind"]["kind"], shell["subResource"]) == ("PodExecOptions", "exec")
    assert (shell["operation"], shell["name"], ports["object"]["ports"]) == ("CONNECT", "p", [80])
    assert not [path for path in kubelet.paths if path.startswith("/exec")]
