"""Real containers for a user who is not root. Limits need systemd, and are tested in the VM."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from kubeling.runtime.containerd.layout import Layout
from tests.containers.network.lab import (
    GATEWAY,
    NEIGHBOUR_ADDRESS,
    NODE_ADDRESS,
    OTHER_PORT,
    PORT,
    Lab,
    fetch,
    lands,
    look_up,
)
from tests.containers.rootless.service import AS_1234, holder, rootless_service
from tests.support import registry
from tests.support.accounts import ANN
from tests.support.namespaces import DROPPED, REFUSED
from tests.support.objects import config_map, named, pod
from tests.support.programs import ROOT
from tests.support.shells import STAYS, await_event, output_of, shell
from tests.support.storage import user
from tests.support.waiting import eventually
from tests.support.webhook import Webhook

pytestmark = pytest.mark.containers

REGISTRIES = {"apiVersion": "kubeling.io/v1", "kind": "ContainerdConfiguration"}
REGISTRIES["registries"] = {registry.HOST: {"plainHTTP": True}}
LOOPBACK = "127.0.0.1"
POLICIES = "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies"
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("rootless"), rootless_service) as lab:
        lab.ready = lab.up(documents=[REGISTRIES]).stdout
        lab.load_image()
        lab.start_pods("a", "client")
        yield lab
        assert "could not write" not in lab.log()


def fetched(lab, port):
    """The page that a pod's web server gives at this port of the machine's loopback."""

    def page():
        with contextlib.suppress(OSError), lab.host.socket() as link:
            link.settimeout(10)
            link.connect((LOOPBACK, port))
            link.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return link.makefile().read().partition("\n\n")[2]

    return eventually(page)


def test_logs_exec_and_users(lab):
    node = lab.node
    assert node.kubectl("logs", "a").stdout == "serving on a\n"
    assert node.kubectl("exec", "-i", "a", "--", "cat", stdin="echo").stdout == "echo"
    assert output_of(node, "who", "id -u", securityContext=AS_1234) == "1234\n"
    assert psutil.Process(node.pid).uids().effective == ANN
    assert "running" in node.kubeling("status").stdout
    assert "app:1" in node.kubeling("images", "list").stdout


def test_the_machines_network_and_mounts_stay_as_they_are(lab):
    assert [link["ifname"] for link in json.loads(lab.host.run("ip", "-json", "link"))] == [
        "lo",
        "uplink",
    ]
    assert lab.host.run("nft", "list", "ruleset") == ""
    # The machine may have the mounts of another test's node, so only this one's count.
    inside, outside = (Path(f"/proc/{p}/mounts").read_text() for p in (lab.node.pid, holder().pid))
    run_folder = str(Layout(lab.node.state_dir).run)
    assert run_folder in inside
    assert run_folder not in outside
    assert str(lab.node.state_dir) not in outside


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_services_dns_and_the_outside(lab, unique, protocol):
    a, client = lab.pods["a"], lab.pods["client"]
    ip = lab.expose(unique, a.endpoint)["clusterIP"]
    lands(client.net, ip, 80, "a", protocol=protocol)
    lands(a.net, ip, 80, "a", protocol=protocol)
    assert client.net.ask(ip, 80, protocol) == f"a {client.ip}"
    assert client.net.ask(a.ip, PORT, protocol) == f"a {client.ip}"
    assert look_up(client.net, f"{unique}.default.svc.cluster.local") == [ip]
    lands(client.net, NEIGHBOUR_ADDRESS, PORT, "neighbour", protocol=protocol)


def test_pods_do_not_reach_the_machines_loopback(lab):
    with lab.host.socket() as server:
        server.bind((LOOPBACK, 7777))
        server.listen()
        server.setblocking(False)
        for address in ("10.0.2.2", GATEWAY):  # the first is slirp4netns' name for the machine
            with contextlib.suppress(OSError):
                lab.pods["client"].net.ask(address, 7777)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_node_ports_and_host_ports_are_on_loopback_alone(lab, unique):
    spec = lab.expose(unique, lab.pods["a"].endpoint, type="NodePort")
    confined = {"containerPort": OTHER_PORT, "hostPort": 8182, "hostIP": GATEWAY}
    lab.start_pods("host", ports=[{"containerPort": 80, "hostPort": 8181}, confined])
    lands(lab.host, LOOPBACK, 8182, "host")
    assert fetched(lab, 8181) == "hello\n"
    for port in spec["ports"]:
        lands(lab.host, LOOPBACK, port["nodePort"], "a", protocol=port["name"])
        assert lab.neighbour.ask(NODE_ADDRESS, port["nodePort"], port["name"]) == REFUSED
    lab.api.delete(f"/api/v1/namespaces/default/services/{unique}").ok()
    eventually(lambda: lab.host.ask(LOOPBACK, spec["ports"][0]["nodePort"]) == REFUSED)


def test_a_port_that_is_taken_is_told_of_and_opened_later(lab, unique):
    ports = [{"name": "tcp", "port": 80, "nodePort": 30123}]
    with lab.host.socket() as squatter:
        squatter.bind((LOOPBACK, 30123))
        squatter.listen()
        lab.expose(unique, lab.pods["a"].endpoint, type="NodePort", ports=ports)
        told = "cannot listen on 127.0.0.1:30123/TCP: Address already in use"
        eventually(lambda: told in lab.node.kubectl("events").stdout)
    lands(lab.host, LOOPBACK, 30123, "a")


def test_a_policy_holds_though_a_pod_knows_its_neighbours_hardware_address(lab):
    a, client = lab.pods["a"], lab.pods["client"]
    closed = {"podSelector": {"matchLabels": {"app": "a"}}, "policyTypes": ["Ingress"]}
    lab.api.post(POLICIES, named("closed") | {"spec": closed}).ok()
    lands(client.net, a.ip, PORT, DROPPED)
    (link,) = json.loads(a.net.run("ip", "-json", "link", "show", "eth0"))
    for address in (link["address"], "ff:ff:ff:ff:ff:ff"):
        client.net.ip(f"neighbour replace {a.ip} lladdr {address} dev eth0")
        assert client.net.ask(a.ip, PORT, "udp") == DROPPED
    client.net.ip(f"neighbour delete {a.ip} dev eth0")
    lab.api.delete(POLICIES).ok()
    lands(client.net, a.ip, PORT, "a")


def test_a_webhook_on_the_machines_loopback_is_reached(lab):
    with lab.host.entered():
        webhook = Webhook()
    with webhook:
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
        hook = {"name": "a.example.com", "sideEffects": "None"}
        hook |= {"admissionReviewVersions": ["v1"], "rules": [rule | {"operations": ["*"]}]}
        refusal = {"allowed": False, "status": {"message": "not today"}}
        hook["clientConfig"] = webhook.serve(lambda _: refusal)
        lab.api.post(WEBHOOKS, named("hook") | {"webhooks": [hook]}).ok()
        refused = lab.api.post("/api/v1/namespaces/default/configmaps", config_map("c"))
        lab.api.delete(WEBHOOKS).ok()
    assert "not today" in refused.text


@pytest.mark.parametrize("folder", ["/etc", "/run", "/var/lib"])
def test_a_host_path_cannot_be_made_where_it_would_be_lost(lab, unique, folder):
    source = {"hostPath": {"path": f"{folder}/made/by-a-pod", "type": "DirectoryOrCreate"}}
    lab.node.apply(user(unique, source=source))
    await_event(lab.node, unique, "Read-only file system")


def test_a_backup_goes_to_the_machines_folders_and_not_to_the_nodes(lab):
    refused = lab.node.kubeling("backup", "/run/made/by-a-backup", check=False)
    assert "Permission denied" in refused.stderr


def test_a_pod_may_share_the_nodes_network(lab):
    serving = shell(f"httpd -p 8383 -h /www; {STAYS}", ports=[{"containerPort": 8383}])
    lab.node.apply(pod("sharing", containers=[serving], hostNetwork=True, hostIPC=True))
    assert fetched(lab, 8383) == "hello\n"


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ({"hostPID": True}, "hostPID needs a cluster that root has started"),
        ({"securityContext": {"runAsUser": 1000680000}}, "no uid 1000680000, only 65537 IDs"),
        ({"securityContext": {"fsGroup": 65537}}, "no gid 65537"),
    ],
)
def test_what_cannot_be_had_is_named(lab, unique, spec, why):
    lab.node.apply(pod(unique, **spec))
    await_event(lab.node, unique, why)


def test_an_image_is_pulled_from_the_machines_other_address(lab):
    command = (*lab.host.prefix, sys.executable, "-m", registry.__name__)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(subprocess.Popen(command, cwd=ROOT, **pipes))
        stack.callback(server.terminate)
        assert server.stdout.readline() == b"\n"
        assert output_of(lab.node, "far", "echo ran", {"image": f"{registry.HOST}/a:1"}) == "ran\n"


def test_a_pull_from_loopback_says_why_it_fails(lab):
    lab.node.apply(pod("pulled", containers=[{"name": "c", "image": "localhost:5000/a:1"}]))
    await_event(lab.node, "pulled", "a rootless node has its own loopback")


def test_without_cgroups_it_says_so_and_reports_no_figures_of_pods(lab):
    assert "Pods' limits are not enforced" in lab.ready
    limited = {"resources": {"limits": {"memory": "64Mi", "cpu": "1"}}}
    assert output_of(lab.node, "limited", "echo ran", limited) == "ran\n"
    assert lab.api.items("/apis/metrics.k8s.io/v1beta1/pods") == []
    assert lab.api.items("/apis/metrics.k8s.io/v1beta1/nodes")


def test_the_nodes_health_is_on_the_machines_loopback(lab):
    eventually(lambda: fetch(lab.host, LOOPBACK, 10256, "/healthz")[0] == 200)
    assert fetch(lab.neighbour, NODE_ADDRESS, 10256, "/healthz")[0] == 0
