"""What other machines reach of a cluster, by its `--bind` and its `nodePortAddresses`."""

import signal

import pytest

from kubeling.runtime.containerd.layout import Layout
from tests.containers.network.lab import (
    GATEWAY,
    MODES,
    NEIGHBOUR_ADDRESS,
    NODE_ADDRESS,
    OTHER_PORT,
    PORT,
    Lab,
    lands,
    look_up,
)
from tests.support.frames import datagram, heard_before, mac_of, raw_socket
from tests.support.namespaces import DROPPED, REFUSED, new_namespace
from tests.support.objects import container, is_ready, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

SECOND_ADDRESS, EXTERNAL_ADDRESS = "192.0.2.129", "198.51.100.7"
NODE_PORT, HEALTH_PORT, HOST_PORT, PINNED_PORT, HOST_NETWORK_PORT = 30080, 30081, 7001, 7002, 7003
CLUSTER_IP, BALANCER, API, DNS = "10.96.0.80", "10.97.0.80", "10.96.0.1", "10.96.0.10"


@pytest.fixture(scope="module", params=MODES)
def site(request, tmp_path_factory):
    """A cluster on loopback with every kind of way in, and a neighbour with routes to them all."""
    with Lab(tmp_path_factory.mktemp("site")) as lab:
        lab.mode = request.param
        lab.host.ip(f"address add {SECOND_ADDRESS}/24 dev uplink")
        lab.neighbour.ip(f"route add default via {NODE_ADDRESS}")
        lab.up(mode=lab.mode)
        lab.load_image()
        listens = container(ports=[{"containerPort": HOST_NETWORK_PORT}], command=["sleep", "1d"])
        on_host = pod("on-host", containers=[listens], hostNetwork=True)
        lab.api.post("/api/v1/namespaces/default/pods", on_host).ok()
        lab.echoes.serve(lab.host, "on-host", HOST_NETWORK_PORT)
        mappings = [
            {"containerPort": PORT, "hostPort": HOST_PORT},
            {"containerPort": PORT, "hostPort": HOST_PORT, "protocol": "UDP"},
            {"containerPort": PORT, "hostPort": PINNED_PORT, "hostIP": NODE_ADDRESS},
        ]
        [a] = lab.start_pods("a", ports=mappings)
        lab.start_pods("client")
        lab.expose(
            "web",
            a.endpoint,
            type="LoadBalancer",
            clusterIP=CLUSTER_IP,
            ports=[
                {"name": each.lower(), "protocol": each, "port": 80, "nodePort": NODE_PORT}
                for each in ("TCP", "UDP")
            ],
            externalIPs=[EXTERNAL_ADDRESS, NODE_ADDRESS],
            externalTrafficPolicy="Local",
            healthCheckNodePort=HEALTH_PORT,
        )
        eventually(lambda: is_ready(lab.api.get("/api/v1/namespaces/default/pods/on-host").ok()))
        lands(lab.host, BALANCER, 80, "a")
        yield lab
        assert "could not write" not in lab.log()


def restart(site, *flags, **options):
    site.node.end(signal.SIGTERM)
    site.up(*flags, mode=site.mode, **options)
    lands(site.host, CLUSTER_IP, 80, "a")
    for place in ((NODE_ADDRESS, HEALTH_PORT), (API, 443), (GATEWAY, 10256)):
        eventually(lambda place=place: connects(site.host, *place))


def connects(sender, address, port):
    with sender.socket() as link:
        link.settimeout(0.2)
        return link.connect_ex((address, port)) == 0


def ways_in(site, sender):
    def answers(address, port):
        return sender.reaches(address, port, "udp", patience=0.2) not in (DROPPED, REFUSED)

    ways = {
        "node port": connects(sender, NODE_ADDRESS, NODE_PORT),
        "node port over UDP": answers(NODE_ADDRESS, NODE_PORT),
        "health check": connects(sender, NODE_ADDRESS, HEALTH_PORT),
        "host port": connects(sender, NODE_ADDRESS, HOST_PORT),
        "host port over UDP": answers(NODE_ADDRESS, HOST_PORT),
        "host port with an address": connects(sender, NODE_ADDRESS, PINNED_PORT),
        "host network": connects(sender, NODE_ADDRESS, HOST_NETWORK_PORT),
        "own address as external": connects(sender, NODE_ADDRESS, 80),
        "second address: node port": connects(sender, SECOND_ADDRESS, NODE_PORT),
        "second address: health check": connects(sender, SECOND_ADDRESS, HEALTH_PORT),
        "second address: host port": connects(sender, SECOND_ADDRESS, HOST_PORT),
        "pod": connects(sender, site.pods["a"].ip, PORT),
        "cluster IP": connects(sender, CLUSTER_IP, 80),
        "balancer": connects(sender, BALANCER, 80),
        "external address": connects(sender, EXTERNAL_ADDRESS, 80),
        "API": connects(sender, API, 443),
        "API on the bridge": connects(sender, GATEWAY, 6443),
        "kubelet": connects(sender, GATEWAY, 10250),
        "node's health": any(connects(sender, each, 10256) for each in (GATEWAY, NODE_ADDRESS)),
        "DNS": look_up(sender, "web.default.svc.cluster.local") is not None,
    }
    return {name for name, is_open in ways.items() if is_open}, set(ways)


def test_a_cluster_on_loopback_is_closed_to_the_neighbour(site):
    assert ways_in(site, site.neighbour)[0] == set()


def test_it_stays_open_to_its_pods_and_its_machine(site):
    opened, everything = ways_in(site, site.pods["client"].net)
    assert opened == everything
    lands(site.pods["client"].net, NEIGHBOUR_ADDRESS, PORT, "neighbour")
    site.host.ip(f"route replace {EXTERNAL_ADDRESS} dev uplink")
    assert ways_in(site, site.host)[0] == everything
    lands(site.host, "127.0.0.1", NODE_PORT, "a")


def test_the_machines_own_servers_stay_open_even_on_a_pods_host_port(site):
    site.echoes.serve(site.host, "machine", OTHER_PORT)
    lands(site.neighbour, NODE_ADDRESS, OTHER_PORT, "machine")
    with site.host.socket() as server:
        server.bind(("", HOST_PORT))
        server.listen()
        server.settimeout(20)
        assert connects(site.neighbour, NODE_ADDRESS, HOST_PORT)
        with server.accept()[0] as accepted:
            assert accepted.getpeername()[0] == NEIGHBOUR_ADDRESS


@pytest.mark.parametrize("destination", ["203.0.113.9", "10.244.9.9"])
def test_the_machine_relays_nothing_for_the_neighbour_not_even_on_their_link(site, destination):
    site.host.ip(f"route replace {destination} via {NEIGHBOUR_ADDRESS}")
    node, neighbour = (mac_of(each, "uplink") for each in (site.host, site.neighbour))
    with raw_socket(site.neighbour, "uplink") as link, site.host.socket("udp") as server:
        server.bind(("", 7777))
        link.send(node + neighbour + datagram(NEIGHBOUR_ADDRESS, destination, 7777, b"astray"))
        link.send(node + neighbour + datagram(NEIGHBOUR_ADDRESS, NODE_ADDRESS, 7777, b"direct"))
        assert heard_before(server, b"direct") == []
        server.sendto(b"the end", (NEIGHBOUR_ADDRESS, PORT))
        udp = [frame for frame in heard_before(link, b"the end") if frame[23] == 17]
    assert not [frame for frame in udp if b"astray" in frame]


def test_loopback_is_reached_neither_from_the_neighbour_nor_from_a_pod(site):
    client = site.pods["client"]
    senders = [
        (site.neighbour, "uplink", NEIGHBOUR_ADDRESS, "uplink"),
        (client.net, "eth0", client.ip, Layout(site.node.state_dir).bridge),
    ]
    for sender, link, address, nodes_link in senders:
        to_node = mac_of(site.host, nodes_link) + mac_of(sender, link)
        with raw_socket(sender, link) as raw, site.host.socket("udp") as server:
            server.bind(("", 7777))
            raw.send(to_node + datagram(address, "127.0.0.1", 7777, b"to loopback"))
            raw.send(to_node + datagram("127.0.0.1", NODE_ADDRESS, 7777, b"from loopback"))
            raw.send(to_node + datagram(address, NODE_ADDRESS, 7777, b"direct"))
            assert heard_before(server, b"direct") == []


def test_the_pods_of_another_cluster_on_the_machine_are_no_neighbours(site):
    with new_namespace() as other_pod:
        site.host.ip(
            "link add kbl0123456789 up type bridge nf_call_iptables 1",
            f"link add port up master kbl0123456789 type veth peer eth0 netns {other_pod.path}",
            "address add 10.244.1.1/24 dev kbl0123456789",
        )
        site.host.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/conf/kbl0123456789/forwarding")
        other_pod.ip(
            "address add 10.244.1.2/24 dev eth0",
            "link set eth0 up",
            "route add default via 10.244.1.1",
        )
        try:
            for address, port in ((site.pods["a"].ip, PORT), (NODE_ADDRESS, NODE_PORT)):
                lands(other_pod, address, port, "a")
        finally:
            site.host.ip("link delete port", "link delete kbl0123456789")


def test_it_is_closed_on_a_machine_that_is_a_router_anyway(site):
    site.host.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
    eventually(lambda: "uplink" not in site.host.run("nft", "list", "ruleset"))
    for address, port in ((site.pods["a"].ip, PORT), (CLUSTER_IP, 80), (GATEWAY, 6443)):
        assert not connects(site.neighbour, address, port)


def test_node_port_addresses_open_the_ports_of_those_addresses_alone(site):
    restart(site, node_ports=["192.0.2.0/25", "fd00::/8"])
    assert ways_in(site, site.neighbour)[0] == {
        "node port",
        "node port over UDP",
        "health check",
        "host port",
        "host port over UDP",
        "host port with an address",
        "host network",
        "own address as external",
    }


def test_bind_opens_all_and_node_port_addresses_then_confine_the_node_ports(site):
    restart(site, f"--bind={NODE_ADDRESS}", node_ports=["primary"])
    opened, everything = ways_in(site, site.neighbour)
    assert everything - opened == {
        "second address: node port",
        "second address: health check",
        "API on the bridge",  # these two have moved to the node's address
        "kubelet",
    }


def test_a_start_on_loopback_ends_the_connections_that_were_let_in_before(site):
    restart(site, f"--bind={NODE_ADDRESS}")

    def flow():
        return site.neighbour.reaches(NODE_ADDRESS, NODE_PORT, "udp", source=("", 5000))

    eventually(lambda: flow() == "a")
    restart(site)
    assert flow() in (DROPPED, REFUSED)
