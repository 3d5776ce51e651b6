import base64
import contextlib
import json
import os
import sys
import threading
from pathlib import Path

import psutil
import pytest
import urllib3

from kubeling import ApiError, Cluster, SetupError
from kubeling.pki.authority import Authority
from tests.support.api import Api
from tests.support.objects import config_map, container, deployment, named, pod
from tests.support.programs import kubectl_for
from tests.support.service import is_alive
from tests.support.waiting import eventually

COMMANDS = {"server": [sys.executable, Path(__file__).with_name("local_server.py")]}
COMMANDS["shell:1"] = ["sh", "-c"]
SERVING = {"ports": [{"name": "web", "containerPort": 8443}]}
SERVING["readinessProbe"] = {"tcpSocket": {"port": "web"}}
SERVICE = {"apiVersion": "v1", "kind": "Service"} | named("web")
SERVICE["spec"] = {"selector": {"app": "web"}, "ports": [{"port": 443, "targetPort": "web"}]}


@pytest.fixture
def cluster():
    with Cluster(clock="virtual", commands=COMMANDS) as cluster:
        yield cluster


def shell(name, script, **spec):
    containers = [container(image="shell:1", args=[script])]
    return pod(name, containers=containers, restartPolicy="Never", **spec)


def server(volume, path, **fields):
    mounts = [{"name": "files", "mountPath": path}]
    containers = [container(image="server:2", volumeMounts=mounts, **SERVING | fields)]
    return deployment(
        "web", pod_spec={"containers": containers, "volumes": [{"name": "files"} | volume]}
    )


def ended(cluster, name):
    def state(pod):
        return pod["status"]["containerStatuses"][0]["state"]["terminated"]

    return state(cluster.wait_for("pod", name, state, advance=False))


def test_a_process_gets_what_its_pod_is_given(cluster):
    own_name = {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    fields = {"command": ["/server"], "args": ["$(POD)", "$(KUBELING_PORT_WEB)"], "env": [own_name]}
    fields["readinessProbe"] = {"httpGet": {"port": 8443}}
    web = server({"configMap": {"name": "settings"}}, "/../etc/app", **fields)
    cluster.apply([config_map("settings", {"colour": "red"}), web, SERVICE])
    cluster.settle()

    address = cluster.address("web", 443)
    seen = urllib3.request("GET", f"http://{address}").json()
    name, given = cluster.list("pods")[0]["metadata"]["name"], seen["environment"]
    assert seen["arguments"] == [name, address.removeprefix("127.0.0.1:")]
    assert cluster.logs(name).startswith("listening\n")
    assert "Log of default/web-" in cluster.diagnose()
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        proxied = api.get("/api/v1/namespaces/default/services/web:443/proxy/")
    assert proxied.ok()["pid"] == seen["pid"]

    colour = Path(given["KUBELING_ROOT"], "etc/app/colour")
    assert colour.read_text() == "red"
    cluster.apply(config_map("settings", {"colour": "blue"}))
    cluster.settle()
    assert colour.read_text() == "blue"

    refused = kubectl_for(given["KUBECONFIG"])("get", "secrets", check=False).stderr
    assert 'User "system:serviceaccount:default:default" cannot list' in refused


def test_a_webhook_is_reached_through_its_service_in_a_fork_too(cluster):
    authority = Authority.create()
    identity = authority.issue_server("web", ["web.default.svc"]).pem.decode()
    secret = {"apiVersion": "v1", "kind": "Secret", "stringData": {"tls.pem": identity}} | named(
        "tls"
    )
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    hook = {"name": "no.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    hook["rules"] = [rule | {"resources": ["configmaps"]}]
    hook["clientConfig"] = {
        "service": {"namespace": "default", "name": "web"},
        "caBundle": base64.b64encode(authority.credential.certificate).decode(),
    }
    hooks = {"apiVersion": "admissionregistration.k8s.io/v1", "webhooks": [hook]} | named("no")
    hooks["kind"] = "ValidatingWebhookConfiguration"
    cluster.apply([secret, server({"secret": {"secretName": "tls"}}, "/certs"), SERVICE, hooks])

    def refusal(cluster):
        with pytest.raises(ApiError, match=r"process \d+ says no") as caught:
            cluster.apply(config_map("a"))
        return caught.value.message

    with cluster.fork() as copy:
        assert copy.list("pods") == cluster.list("pods")
        assert refusal(copy) != refusal(cluster)


def test_a_simulated_pod_says_why_nothing_answers(cluster):
    cluster.apply([deployment("web", pod_spec={"containers": [container(**SERVING)]}), SERVICE])
    cluster.settle()
    with pytest.raises(ApiError, match="the pod is simulated"):
        cluster.address("web", 443)


def test_an_exit_ends_the_container_and_all_that_it_started(cluster):
    cluster.apply(shell("p", "sleep 999 & printf $!; exit 3"))
    assert ended(cluster, "p")["exitCode"] == 3
    eventually(lambda: not is_alive(int(cluster.logs("p"))))


def test_a_process_is_killed_when_its_grace_has_passed(cluster):
    script = "trap 'echo not yet' TERM; echo $$$$; while :; do sleep 1 & wait; done"
    cluster.apply(shell("p", script, terminationGracePeriodSeconds=60))
    cluster.settle()
    pid = int(eventually(lambda: cluster.logs("p")))
    cluster.delete("pod", "p")
    eventually(lambda: "not yet" in cluster.logs("p"))
    cluster.advance(59)
    assert is_alive(pid)
    cluster.advance(1)
    assert (is_alive(pid), cluster.list("pods")) == (False, [])


def test_closing_leaves_no_process_thread_or_file():
    threads = threading.active_count()
    with Cluster(commands=COMMANDS) as cluster:
        cluster.apply(shell("p", "echo $$$$ $KUBELING_ROOT; exec sleep 999"))
        cluster.settle()
        pid, root = eventually(lambda: cluster.logs("p")).split()
    assert not psutil.pid_exists(int(pid))
    assert not Path(root).parents[3].exists()
    assert threading.active_count() <= threads


def test_a_process_ends_when_kubeling_is_killed(service, tmp_path):
    config = {"apiVersion": "kubeling.io/v1", "kind": "LocalCommands"}
    (tmp_path / "c.json").write_text(json.dumps(config | {"images": {"shell": ["sh", "-c"]}}))
    flags = ("--runtime=simulated", "--config", tmp_path / "c.json")
    scratch = {"env": os.environ | {"TMPDIR": str(tmp_path)}}
    service.up(*flags, **scratch)
    service.apply(shell("p", "echo $$$$; exec sleep 999"))
    pid = int(eventually(lambda: service.kubectl("logs", "p", check=False).stdout))
    service.end()
    eventually(lambda: not is_alive(pid))
    service.up(*flags, **scratch)
    eventually(lambda: service.get("pod", "p")["status"]["phase"] == "Failed")


@pytest.mark.parametrize("command", [["no-such-program"], [], "python app.py"])
def test_a_command_that_cannot_run_is_refused_at_once(command):
    with pytest.raises(SetupError, match="app"):
        Cluster(commands={"app": command})
