"""Where packets land, on each back end."""

import json
from urllib.parse import urlsplit

import pytest
from dnslib import RR, A, DNSRecord

from tests.containers.network.lab import (
    GATEWAY,
    NEIGHBOUR_ADDRESS,
    NODE_ADDRESS,
    PORT,
    lands,
    look_up,
)
from tests.support.namespaces import DROPPED, REFUSED
from tests.support.objects import config_map, named
from tests.support.programs import program
from tests.support.services import SERVICES, SLICES, endpoint, endpoint_slice, ports
from tests.support.shells import output_of
from tests.support.waiting import eventually
from tests.support.webhook import Webhook

pytestmark = pytest.mark.containers


@pytest.fixture
def a(lab):
    return lab.pods["a"]


@pytest.fixture
def b(lab):
    return lab.pods["b"]


@pytest.fixture
def client(lab):
    return lab.pods["client"]


def test_a_container_finds_a_service_by_its_name(lab):
    web = [{"name": "http", "port": 81, "targetPort": 80}]
    lab.api.post(
        SERVICES, {"metadata": {"name": "web"}, "spec": {"selector": {"app": "a"}, "ports": web}}
    ).ok()
    script = "until wget -qO- http://web:81 2>/dev/null; do sleep 0.1; done"
    assert output_of(lab.node, "finder", script) == "hello\n"


def test_dns_serves_the_host_too_and_passes_other_names_on(lab, client):
    dns = lab.api.get("/api/v1/namespaces/kube-system/services/kube-dns").ok()["spec"]["clusterIP"]
    name = "kube-dns.kube-system.svc.cluster.local"
    assert eventually(lambda: look_up(lab.host, name, dns)) == ["10.96.0.10"]
    with client.net.entered():
        reply = DNSRecord.question(name).send(dns, tcp=True, timeout=20)
    assert str(DNSRecord.parse(reply).a.rdata) == dns
    with lab.neighbour.socket("udp") as outside, client.net.socket("udp") as asking:
        outside.bind(("", 53))
        for link in (outside, asking):
            link.settimeout(20)
        asking.sendto(DNSRecord.question("example.test").pack(), (dns, 53))
        query, forwarder = outside.recvfrom(512)
        answer = DNSRecord.parse(query).reply()
        answer.add_answer(RR("example.test", rdata=A("192.0.2.80")))
        outside.sendto(answer.pack(), forwarder)
        assert asking.recv(512) == answer.pack()


def test_the_api_server_calls_a_webhook_in_a_pod(lab, a, unique):
    with a.net.entered():
        webhook = Webhook(f"{unique}.default.svc", address=a.ip)
    with webhook:
        url = webhook.serve(lambda _: {"allowed": False, "status": {"message": "from a pod"}})[
            "url"
        ]
        lab.expose(unique)
        lab.point(unique, a.endpoint, port=webhook.port)
        place = {"namespace": "default", "name": unique, "port": 80, "path": urlsplit(url).path}
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
        hook = {
            "name": "in.a.pod",
            "clientConfig": {"service": place, "caBundle": webhook.ca_bundle},
            "rules": [rule | {"operations": ["CREATE"]}],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        hooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
        lab.api.post(hooks, named(unique) | {"webhooks": [hook]}).ok()
        refusal = lab.api.post("/api/v1/namespaces/default/configmaps", config_map(unique))
        lab.api.delete(f"{hooks}/{unique}").ok()
    assert "from a pod" in refusal.text


def test_a_port_of_sctp_does_not_hold_up_the_others(lab, a, client, unique):
    sctp = {"name": "sctp", "protocol": "SCTP", "port": 80}
    ip = lab.expose(unique, a.endpoint, type="NodePort", ports=[*ports(80), sctp])["clusterIP"]
    lands(client.net, ip, 80, "a")
    body = endpoint_slice(unique, [a.endpoint]) | {"ports": [sctp]}
    lab.api.put(f"{SLICES}/{unique}", body).ok()
    lands(client.net, ip, 80, REFUSED)


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_cluster_ip_spreads_over_the_ready_endpoints(lab, a, b, client, unique, protocol):
    unready = endpoint(client.ip, ready=False)
    ip = lab.expose(unique, a.endpoint, b.endpoint, unready)["clusterIP"]
    for sender in (client.net, lab.host):
        lands(sender, ip, 80, "a", "b", protocol=protocol)
    assert client.net.ask(ip, 80, protocol).split()[1] == client.ip


def test_a_pod_reaches_itself_through_its_service(lab, a, unique):
    lands(a.net, lab.expose(unique, a.endpoint)["clusterIP"], 80, "a")


def test_what_has_no_endpoint_is_refused(lab, a, client, unique):
    spec = lab.expose(unique, a.endpoint, type="NodePort")
    ip, node_port = spec["clusterIP"], spec["ports"][0]["nodePort"]
    lab.echoes.serve(lab.host, "squatter", node_port)
    lands(lab.neighbour, NODE_ADDRESS, node_port, "a")
    lab.point(unique)
    for sender in (client.net, lab.host):
        lands(sender, ip, 80, REFUSED)
        lands(sender, ip, 81, REFUSED)
        lands(sender, "10.96.255.254", 80, REFUSED)
    lands(client.net, ip, 80, REFUSED, protocol="udp")
    lands(lab.neighbour, NODE_ADDRESS, node_port, REFUSED)


def test_a_terminating_endpoint_serves_only_as_the_last_resort(lab, a, b, client, unique):
    draining = endpoint(a.ip, ready=False, serving=True, terminating=True)
    ip = lab.expose(unique, draining, b.endpoint)["clusterIP"]
    lands(client.net, ip, 80, "b", tries=20)
    lab.point(unique, draining, endpoint(b.ip, ready=False, serving=False, terminating=True))
    lands(client.net, ip, 80, "a", tries=20)


def test_node_ports_and_external_addresses(lab, a, client, unique):
    spec = lab.expose(unique, a.endpoint, type="NodePort", externalIPs=["198.51.100.7"])
    lab.neighbour.ip(f"route replace 198.51.100.7 via {NODE_ADDRESS}")
    node_port = spec["ports"][0]["nodePort"]
    for sender in (lab.neighbour, client.net, a.net, lab.host):
        lands(sender, NODE_ADDRESS, node_port, "a")
    lands(lab.host, "127.0.0.1", node_port, "a")
    lands(lab.neighbour, NODE_ADDRESS, node_port, "a", protocol="udp")
    lands(client.net, "198.51.100.7", 80, "a")
    assert lab.neighbour.ask("198.51.100.7", 80) == f"a {GATEWAY}"


def test_an_external_address_cannot_take_over_a_cluster_ip(lab, a, b, client, unique):
    ip = lab.expose(f"z{unique}", a.endpoint)["clusterIP"]
    lands(client.net, lab.expose(unique, b.endpoint, externalIPs=[ip])["clusterIP"], 80, "b")
    lands(client.net, ip, 80, "a")
    lab.api.delete(f"{SERVICES}/z{unique}").ok()
    lands(client.net, ip, 80, "b")


def test_an_endpoint_may_be_outside_the_cluster(lab, client, unique):
    ip = lab.expose(unique, endpoint(NEIGHBOUR_ADDRESS))["clusterIP"]
    for sender in (client.net, lab.host):
        lands(sender, ip, 80, "neighbour")


def test_pods_leave_under_the_nodes_address(client):
    assert client.net.ask(NEIGHBOUR_ADDRESS, PORT, patience=5) == f"neighbour {NODE_ADDRESS}"


def test_local_traffic_policies(lab, a, b, client, unique):
    policies = {"externalTrafficPolicy": "Local", "internalTrafficPolicy": "Local"}
    elsewhere = endpoint(b.ip, "another-node")
    spec = lab.expose(unique, a.endpoint, elsewhere, type="LoadBalancer", **policies)
    node_port, health = spec["ports"][0]["nodePort"], spec["healthCheckNodePort"]

    def check():
        url = f"http://{NODE_ADDRESS}:{health}/healthz"
        return lab.neighbour.run(program("busybox"), "wget", "-Yoff", "-qO-", url, check=False)

    lands(lab.neighbour, NODE_ADDRESS, node_port, "a", tries=20)
    assert lab.neighbour.ask(NODE_ADDRESS, node_port) == f"a {NEIGHBOUR_ADDRESS}"
    lands(client.net, spec["clusterIP"], 80, "a", tries=20)
    assert json.loads(eventually(check))["localEndpoints"] == 1
    lab.point(unique, elsewhere)
    lands(lab.neighbour, NODE_ADDRESS, node_port, DROPPED)
    lands(client.net, spec["clusterIP"], 80, DROPPED)
    for sender in (client.net, lab.host):
        lands(sender, NODE_ADDRESS, node_port, "b")
    assert check() == ""


def test_a_load_balancer_works_from_the_host_and_minds_its_source_ranges(lab, a, client, unique):
    lab.expose(unique, a.endpoint, type="LoadBalancer")
    address = lab.balancer_of(unique)
    lab.neighbour.ip(f"route replace {address} via {NODE_ADDRESS}")
    for sender in (lab.host, client.net, lab.neighbour):
        lands(sender, address, 80, "a")
    many = [f"203.0.113.{2 * number}/32" for number in range(100)]
    ranges = {"loadBalancerSourceRanges": [" 192.0.2.0/24", "192.0.2.2/32", *many]}
    lab.api.patch(f"{SERVICES}/{unique}", {"spec": ranges}).ok()
    lands(client.net, address, 80, DROPPED)
    lands(lab.neighbour, address, 80, "a")


def test_a_client_sticks_to_its_endpoint_until_that_goes(lab, a, b, client, unique):
    spec = lab.expose(unique, a.endpoint, b.endpoint, type="NodePort", sessionAffinity="ClientIP")
    ip, node_port = spec["clusterIP"], spec["ports"][0]["nodePort"]
    first = eventually(lambda: {client.net.reaches(ip, 80)} & {"a", "b"}).pop()
    lab.point(unique, a.endpoint, b.endpoint, endpoint(NEIGHBOUR_ADDRESS))
    assert {client.net.reaches(ip, 80, patience=5) for _ in range(30)} == {first}
    assert {client.net.reaches(GATEWAY, node_port, patience=5) for _ in range(30)} == {first}
    other = "b" if first == "a" else "a"
    lab.point(unique, lab.pods[other].endpoint)
    lands(client.net, ip, 80, other)
    lab.point(unique, a.endpoint, b.endpoint)
    lab.api.patch(f"{SERVICES}/{unique}", {"spec": {"sessionAffinity": "None"}}).ok()
    lands(client.net, ip, 80, "a", "b")


def test_a_flow_of_udp_follows_the_endpoints(lab, a, b, client, unique):
    def flows():
        return {
            client.net.reaches(ip, 80, "udp", source=("", 5000)),
            lab.neighbour.reaches(NODE_ADDRESS, node_port, "udp", source=("", 5000)),
        }

    ip, node_port = "10.96.0.77", 30077
    assert flows() <= {REFUSED, DROPPED}
    lab.expose(
        unique, a.endpoint, type="NodePort", clusterIP=ip, ports=ports(80, nodePort=node_port)
    )
    eventually(lambda: flows() == {"a"}, seconds=10)
    lab.point(unique, b.endpoint)
    eventually(lambda: flows() == {"b"}, seconds=10)
    lab.api.delete(f"{SERVICES}/{unique}").ok()
    eventually(lambda: flows() <= {REFUSED, DROPPED}, seconds=10)


def test_host_ports(lab, client):
    mappings = [
        {"containerPort": PORT, "hostPort": 7001},
        {"containerPort": PORT, "hostPort": 7001, "protocol": "UDP"},
        {"containerPort": PORT, "hostPort": 7002, "hostIP": "127.0.0.1"},
    ]
    [mapped] = lab.start_pods("mapped", ports=mappings)
    for sender in (lab.neighbour, client.net, mapped.net, lab.host):
        lands(sender, NODE_ADDRESS, 7001, "mapped")
    assert lab.neighbour.ask(NODE_ADDRESS, 7001, "udp") == f"mapped {NEIGHBOUR_ADDRESS}"
    lands(lab.host, "127.0.0.1", 7002, "mapped")
    lands(lab.neighbour, NODE_ADDRESS, 7002, REFUSED)
    lab.api.delete("/api/v1/namespaces/default/pods/mapped", gracePeriodSeconds=0).ok()
    lands(lab.neighbour, NODE_ADDRESS, 7001, REFUSED)


def test_rules_that_are_flushed_come_back(lab, a, client, unique):
    ip = lab.expose(unique, a.endpoint)["clusterIP"]
    lands(client.net, ip, 80, "a")
    lab.host.run(program("nft"), "flush", "ruleset")
    lands(client.net, ip, 80, "a")
    if lab.mode == "iptables":
        lab.host.run(program("iptables"), "--table=nat", "--flush", "PREROUTING")
    else:
        table = lab.host.run(program("nft"), "list", "tables").removeprefix("table ")
        lab.host.run(program("nft"), f"flush map {table.strip()} addresses")
    lands(client.net, ip, 80, "a")
