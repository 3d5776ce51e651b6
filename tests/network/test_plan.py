"""Choices that take several nodes to see, and the size of what a change writes."""

from functools import partial
from ipaddress import IPv4Address, IPv4Interface, IPv4Network

import pytest

from kubeling import Cluster
from kubeling.machinery.setup_error import SetupError
from kubeling.network.firewall import iptables_rules, nftables_rules
from kubeling.network.firewall.entries import Member
from kubeling.network.firewall.entry_counts import EntryCounts
from kubeling.network.host.routes import PeerNode, is_routable
from kubeling.network.host.survey import Link
from kubeling.network.plan.rules import Forward
from kubeling.network.plan.services import plan_service
from kubeling.network.settings import KubeProxyConfiguration
from kubeling.network.site import NetworkSite
from kubeling.rules.ranges import Ranges
from tests.support.objects import named
from tests.support.services import endpoint, endpoint_slice, service

CONFIGURATION = {"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration"}
SITE = NetworkSite("here", "kbl0", IPv4Network("10.244.0.0/24"), Ranges())


def plan(endpoints, number=1):
    stored = service("s", clusterIPs=[str(SITE.ranges.services[number])])
    return plan_service(stored, [endpoint_slice("s", endpoints)], SITE, "east")


def hinted(number, zone=None, node=None):
    hints = {"forZones": zone and [{"name": zone}], "forNodes": node and [{"name": node}]}
    return endpoint(f"10.244.1.{number}", hints={k: v for k, v in hints.items() if v})


@pytest.mark.parametrize(
    ("endpoints", "expected"),
    [
        ([hinted(1, "east"), hinted(2, "west")], [1]),
        ([hinted(1, "east", "there"), hinted(2, "east", "here")], [2]),
        ([hinted(1, "east", "there"), hinted(2, "west", "far")], [1]),
        ([hinted(1, "north"), hinted(2, "west")], [1, 2]),
        ([hinted(1, "east"), hinted(2)], [1, 2]),
    ],
)
def test_hints_keep_traffic_near_only_where_that_is_safe(endpoints, expected):
    forward = next(rule for rule in plan(endpoints) if isinstance(rule, Forward))
    assert [each.address for each in forward.endpoints] == [f"10.244.1.{n}" for n in expected]


@pytest.mark.parametrize("language", [nftables_rules, iptables_rules])
def test_a_change_writes_as_little_among_many_services_as_among_few(language):
    def written(count):
        wanted = EntryCounts(language.skeleton(SITE), partial(language.render, site=SITE))
        for number in range(1, count):
            wanted.put(("service", ("", str(number))), plan([hinted(1), hinted(2)], number))
        wanted.take_differences()
        wanted.put(("service", ("", "1")), plan([hinted(1), hinted(3)]))
        return wanted.take_differences()

    removed, added = written(500)
    assert (removed, added) == written(3)
    assert len(removed) == len(added) == 2  # one for each protocol
    assert language is iptables_rules or all(isinstance(each, Member) for each in added)


@pytest.mark.parametrize(
    ("pods", "address", "expected"),
    [
        ("10.244.1.0/24", "192.0.2.2", True),
        ("0.0.0.0/1", "192.0.2.2", False),
        ("10.244.0.0/25", "192.0.2.2", False),
        ("10.244.1.0/24", "192.0.2.1", False),
        ("10.244.1.0/24", "127.0.0.1", False),
    ],
)
def test_a_node_cannot_draw_traffic_that_is_not_its_pods(pods, address, expected):
    links = [Link("eth0", 1500, (IPv4Interface("192.0.2.1/24"),))]
    assert is_routable(PeerNode(IPv4Network(pods), IPv4Address(address)), SITE, links) == expected


@pytest.mark.parametrize(
    "networking",
    [
        {"podSubnet": "10.97.0.0/20"},
        {"podSubnet": "10.1.2.3/16"},
        {"serviceSubnet": "fd00::/108"},
        {"serviceSubnet": "255.255.255.0/24"},
    ],
)
def test_a_range_that_cannot_work_is_refused_with_its_path(networking):
    with pytest.raises(SetupError, match=f"networking.{next(iter(networking))}: must"):
        Cluster(config=CONFIGURATION | {"networking": networking})


@pytest.mark.parametrize("ranges", [["192.0.2.1"], ["primary", "192.0.2.0/24"], ["::/0", "lan"]])
def test_node_port_addresses_are_ranges_or_else_primary_alone(ranges):
    proxy = {"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"}
    with pytest.raises(SetupError, match=r"nodePortAddresses\[\d\]: must be a range"):
        Cluster(config=proxy | {"nodePortAddresses": ranges})


def test_a_simulated_cluster_takes_the_ranges_that_it_is_given():
    networking = {"podSubnet": "172.20.0.0/16", "serviceSubnet": "172.22.0.0/24"}
    with Cluster(
        nodes=1, clock="virtual", config=CONFIGURATION | {"networking": networking}
    ) as cluster:
        cluster.apply(
            [{"apiVersion": "v1", "kind": "Node"} | named("own"), service("s", type="LoadBalancer")]
        )
        cluster.advance(seconds=15)
        ranges = [node["spec"]["podCIDR"] for node in cluster.list("nodes")]
        assert ranges == ["172.20.0.0/24", "172.20.1.0/24"]
        assert cluster.get("services", "kubernetes")["spec"]["clusterIP"] == "172.22.0.1"
        ingress = cluster.get("services", "s")["status"]["loadBalancer"]["ingress"]
        assert ingress[0]["ip"].startswith("172.22.1.")


@pytest.mark.parametrize("label", ["service-proxy-name", "headless"])
def test_a_label_keeps_the_proxy_off_a_service(label):
    stored, slices = service("s", clusterIPs=["10.96.0.9"]), [endpoint_slice("s", [hinted(1)])]
    assert plan_service(stored, slices, SITE, "east")
    labelled = stored | named("s", labels={f"service.kubernetes.io/{label}": ""})
    assert plan_service(labelled, slices, SITE, "east") == []


@pytest.mark.parametrize(
    ("text", "host", "port"),
    [
        ("", "0.0.0.0", 10256),
        ("127.0.0.1", "127.0.0.1", 10256),
        ("0.0.0.0:1234", "0.0.0.0", 1234),
        ("[::1]:1234", "::1", 1234),
    ],
)
def test_the_address_for_health_checks_may_lack_a_port(text, host, port):
    address, number = KubeProxyConfiguration(healthz_bind_address=text).health_address
    assert (str(address), number) == (host, port)


@pytest.mark.parametrize("text", ["localhost:1", ":1", "0.0.0.0:", "0.0.0.0:65536", "[0.0.0.0]:1"])
def test_a_bad_address_for_health_checks_is_refused(text):
    proxy = {"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"}
    with pytest.raises(SetupError, match="healthzBindAddress: must be an address"):
        Cluster(config=proxy | {"healthzBindAddress": text})
