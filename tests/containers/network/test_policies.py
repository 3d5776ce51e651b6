"""NetworkPolicy, on each back end."""

import pytest

from tests.containers.network.lab import NEIGHBOUR_ADDRESS, OTHER_PORT, PORT, lands, look_up
from tests.support.namespaces import DROPPED
from tests.support.objects import named, pod
from tests.support.shells import shell
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

POLICIES = "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies"
PODS = "/api/v1/namespaces/default/pods"


def app(name):
    return {"matchLabels": {"app": name}}


@pytest.fixture
def restrict(lab):
    def restrict(name, selected, **rules):
        types = [direction.title() for direction in rules]
        spec = {"podSelector": selected, "policyTypes": types, **rules}
        body = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "spec": spec}
        lab.api.patch(f"{POLICIES}/{name}", body | named(name), "apply", fieldManager="t").ok()

    yield restrict
    lab.api.delete(POLICIES).ok()
    lands(lab.pods["client"].net, lab.pods["a"].ip, PORT, "a")


def resolves(client):
    return look_up(client, "kubernetes.default.svc.cluster.local") == ["10.96.0.1"]


def test_ingress_is_closed_and_opened_by_peer_and_port(lab, restrict, unique):
    a, b, client = (lab.pods[name] for name in ("a", "b", "client"))
    ip = lab.expose(unique, a.endpoint)["clusterIP"]
    restrict("closed", app("a"), ingress=[])
    lands(client.net, a.ip, PORT, DROPPED)
    lands(client.net, ip, 80, DROPPED)
    lands(lab.host, a.ip, PORT, "a")  # as the kubelet's probes must
    lands(a.net, client.ip, PORT, "client")
    lands(a.net, ip, 80, "a")

    friends = {"from": [{"podSelector": app("client")}], "ports": [{"port": "echo"}]}
    restrict("friends", app("a"), ingress=[friends])
    lands(client.net, ip, 80, "a")
    lands(client.net, a.ip, OTHER_PORT, DROPPED)
    lands(client.net, a.ip, PORT, DROPPED, protocol="udp")
    lands(b.net, a.ip, PORT, DROPPED)

    lab.api.patch(f"{PODS}/b", named("b", labels={"app": "client"})).ok()
    lands(b.net, a.ip, PORT, "a")
    lab.api.patch(f"{PODS}/b", named("b", labels={"app": "b"})).ok()
    lands(b.net, a.ip, PORT, DROPPED)


def test_peers_by_namespace_and_by_range(lab, restrict):
    a, b, client = (lab.pods[name] for name in ("a", "b", "client"))
    teams = {"from": [{"namespaceSelector": {"matchLabels": {"team": "blue"}}}]}
    block = {"ipBlock": {"cidr": "10.244.0.0/16", "except": [f"{client.ip}/32"]}}
    span = {"from": [block], "ports": [{"port": 9000, "endPort": 9100, "protocol": "UDP"}]}
    restrict("mixed", app("a"), ingress=[teams, span])
    lands(client.net, a.ip, OTHER_PORT, DROPPED, protocol="udp")
    lands(b.net, a.ip, OTHER_PORT, "a", protocol="udp")
    lab.api.patch("/api/v1/namespaces/default", named("default", labels={"team": "blue"})).ok()
    lands(client.net, a.ip, PORT, "a")


def test_egress_is_closed_and_opened_to_pods_ranges_and_dns(lab, restrict, unique):
    a, b, client = (lab.pods[name] for name in ("a", "b", "client"))
    ip = lab.expose(unique, a.endpoint)["clusterIP"]
    eventually(lambda: resolves(client.net))
    restrict("out", app("client"), egress=[])
    lands(client.net, NEIGHBOUR_ADDRESS, PORT, DROPPED)
    assert not resolves(client.net)
    lands(a.net, client.ip, PORT, "client")

    dns = {"namespaceSelector": {}, "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}
    rules = [
        {"to": [{"podSelector": app("a")}], "ports": [{"port": "echo"}]},
        {"to": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]},
        {"to": [dns], "ports": [{"port": 53, "protocol": "UDP"}]},
    ]
    restrict("out", app("client"), egress=rules)
    lands(client.net, ip, 80, "a")
    lands(client.net, NEIGHBOUR_ADDRESS, PORT, "neighbour")
    eventually(lambda: resolves(client.net))
    lands(client.net, a.ip, OTHER_PORT, DROPPED)
    lands(client.net, b.ip, PORT, DROPPED)


def test_a_pod_is_isolated_from_its_first_packet(lab, restrict):
    restrict("early", app("eager"), egress=[{"to": [{"podSelector": app("b")}]}])
    a, b = lab.pods["a"].ip, lab.pods["b"].ip
    script = f"nc -w 1 {a} {PORT} 2>/dev/null; nc {b} {PORT}"
    eager = pod("eager", labels={"app": "eager"}, containers=[shell(script)], restartPolicy="Never")
    lab.api.post(PODS, eager).ok()
    eventually(lambda: lab.api.get(f"{PODS}/eager").ok()["status"]["phase"] == "Succeeded")
    assert lab.api.get(f"{PODS}/eager/log").text.startswith("b ")


def test_pods_have_no_ipv6_address_to_get_round_a_policy_with(lab):
    assert lab.pods["a"].net.run("ip", "-6", "address", "show", "dev", "eth0") == ""


def test_rules_without_peers_or_without_ports(lab, restrict):
    a, b, client = (lab.pods[name] for name in ("a", "b", "client"))
    by_name = {"ports": [{"port": "echo"}, {"port": 7, "protocol": "SCTP"}]}
    unusual = {"to": [{"ipBlock": {"cidr": "fd00::/8"}}], "ports": [{"port": "echo"}]}
    restrict("wide", {}, ingress=[{}], egress=[by_name, unusual, {"ports": [{"protocol": "UDP"}]}])
    lands(client.net, a.ip, OTHER_PORT, DROPPED)
    lands(client.net, b.ip, PORT, "b")
    lands(client.net, NEIGHBOUR_ADDRESS, PORT, "neighbour", protocol="udp")
