"""Two nodes, one on each back end, that share no link at first."""

import json

import pytest

from tests.containers.conftest import leftovers
from tests.containers.network.lab import NEIGHBOUR_ADDRESS, NODE_ADDRESS, PORT, lands, look_up
from tests.support.namespaces import new_namespace
from tests.support.service import Service
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

FAR_ADDRESS, FAR_ROUTER = "198.51.100.2", "198.51.100.1"


@pytest.fixture
def far_host(bare):
    """The neighbour is the router between the two, and knows nothing of pods."""
    host = bare.enter_context(new_namespace())
    bare.neighbour.connect(host, "far", f"{FAR_ROUTER}/24", f"{FAR_ADDRESS}/24")
    bare.neighbour.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
    bare.host.ip(f"route add 198.51.100.0/24 via {NEIGHBOUR_ADDRESS}")
    host.ip(f"route add 192.0.2.0/24 via {FAR_ROUTER}")
    for each in (host, bare.host):
        each.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter")
    return host


def link_to(host, address):
    return json.loads(host.run("ip", "-json", "route", "get", address, check=False) or "[{}]")[
        0
    ].get("dev")


def carries_full_packets(sender, receiver):
    with receiver.net.socket() as server, sender.net.socket() as link:
        server.bind(("", 0))
        server.listen()
        link.settimeout(20)
        link.connect((receiver.ip, server.getsockname()[1]))
        link.sendall(bytes(20_000))
        with server.accept()[0] as accepted, accepted.makefile("rb") as stream:
            accepted.settimeout(20)
            return stream.read(20_000) == bytes(20_000)


def test_pods_and_services_work_through_a_tunnel_and_then_directly(bare, far_host):
    bare.up(f"--bind={NODE_ADDRESS}", mode="iptables")
    bare.load_image()
    [near] = bare.start_pods("near")
    worker = Service(bare.folder / "worker", *far_host.prefix)
    bare.callback(worker.kubeling, "down", "--now")
    worker.join(bare.node.token(), "--name=worker")
    bare.load_image(worker)
    [far] = bare.start_pods("far", on=worker, nodeName="worker")
    spec = bare.expose("both", near.endpoint, far.endpoint, type="NodePort")

    def works():
        lands(near.net, far.ip, PORT, "far")
        assert far.net.ask(near.ip, PORT, patience=5) == f"near {far.ip}"
        for sender in (near.net, far.net, bare.host, far_host):
            lands(sender, spec["clusterIP"], 80, "near", "far")
        for address in (NODE_ADDRESS, FAR_ADDRESS):
            lands(bare.neighbour, address, spec["ports"][0]["nodePort"], "near", "far")
        assert carries_full_packets(near, far)

    works()
    assert link_to(bare.host, far.ip).endswith("vx")
    assert eventually(lambda: look_up(far.net, "both.default.svc.cluster.local")) == [
        spec["clusterIP"]
    ]

    for host in (bare.host, far_host):
        host.run("sh", "-c", "echo 2 >/proc/sys/net/ipv4/conf/all/rp_filter")
    bare.host.connect(far_host, "shared", "198.51.100.3/29", "192.0.2.3/29")
    bare.host.ip("route add 192.0.2.3 dev shared")
    far_host.ip("route add 198.51.100.3 dev shared")
    eventually(lambda: link_to(bare.host, far.ip) == link_to(far_host, near.ip) == "shared")
    works()

    worker.kubeling("down")
    eventually(lambda: leftovers(worker) == ["far", "shared"])
    bare.api.delete("/api/v1/nodes/worker").ok()
    eventually(lambda: link_to(bare.host, far.ip) is None)
