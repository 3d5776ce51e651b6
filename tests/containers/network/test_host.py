"""What Kubeling does to the machine's network, and what it leaves of that."""

import os
import signal

import pytest

from tests.containers.network.lab import (
    MODES,
    NEIGHBOUR_ADDRESS,
    NODE_ADDRESS,
    OTHER_PORT,
    PORT,
    lands,
)
from tests.support.namespaces import DROPPED, REFUSED, new_namespace
from tests.support.objects import names
from tests.support.programs import program
from tests.support.reference import Programs
from tests.support.service import Service
from tests.support.services import SERVICES, endpoint

pytestmark = pytest.mark.containers


def networking(**fields):
    return {
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "networking": fields,
    }


def picture(host):
    settings = (
        "grep -r . /proc/sys/net/ipv4/conf /proc/sys/net/ipv4/ip_forward /proc/sys/net/bridge"
    )
    return {
        "links": host.run("ip", "-4", "-brief", "address"),
        "routes": host.run("ip", "-4", "route", "show", "table", "all"),
        "rules": host.run(program("nft"), "--stateless", "list", "ruleset"),
        "legacy": host.run(program("iptables-legacy"), "--list-rules"),
        "settings": sorted(host.run(*settings.split()).splitlines()),
    }


@pytest.mark.parametrize("mode", MODES)
def test_it_works_beside_docker_outlives_a_crash_and_leaves_all_as_found(bare, mode):
    for flavour in ("iptables-nft", "iptables-legacy"):
        bare.host.run(program(flavour), "--policy", "FORWARD", "DROP")
    bare.host.run(program("iptables-nft"), "--append", "FORWARD", "-i", "docker0", "-j", "ACCEPT")
    before = picture(bare.host)
    bare.up(f"--bind={NODE_ADDRESS}", mode=mode)
    bare.load_image()
    a, client = bare.start_pods("a", "client")
    spec = bare.expose("web", a.endpoint, type="NodePort")

    def works():
        lands(client.net, spec["clusterIP"], 80, "a")
        lands(client.net, NEIGHBOUR_ADDRESS, PORT, "neighbour")
        lands(bare.neighbour, NODE_ADDRESS, spec["ports"][0]["nodePort"], "a")

    works()
    bare.node.end(signal.SIGKILL)
    works()
    bare.up(f"--bind={NODE_ADDRESS}", mode=next(other for other in MODES if other != mode))
    bare.point("web", client.endpoint)
    lands(a.net, spec["clusterIP"], 80, "client")
    bare.node.end(signal.SIGKILL)
    bare.node.kubeling("down")
    assert picture(bare.host) == before
    bare.host.run(program("nft"), "flush", "ruleset")


LIKE_UFW = f"""*filter
:INPUT DROP
:FORWARD DROP
:OUTPUT DROP
:ufw-before-input -
:ufw-after-logging-input -
-A INPUT -j ufw-before-input
-A INPUT -j ufw-after-logging-input
-A OUTPUT -o lo -j ACCEPT
-A OUTPUT -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT
-A ufw-before-input -i lo -j ACCEPT
-A ufw-before-input -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT
-A ufw-before-input -p tcp --dport {OTHER_PORT} -j DROP
-A ufw-after-logging-input -j REJECT
COMMIT
"""


def test_pods_and_their_node_get_past_a_policy_but_not_past_a_rule(bare):
    """The rules come after those that Kubeling has written for Docker's policy."""
    bare.host.run(program("iptables-nft"), "--policy", "FORWARD", "DROP")
    bare.up(f"--bind={NODE_ADDRESS}", mode="nftables")
    bare.load_image()
    (client,) = bare.start_pods("client")
    for port in (PORT, OTHER_PORT):
        bare.echoes.serve(bare.host, "node", port)
    bare.host.run(program("iptables-nft-restore"), "--noflush", stdin=LIKE_UFW)
    lands(client.net, NODE_ADDRESS, OTHER_PORT, DROPPED)
    lands(client.net, NODE_ADDRESS, PORT, "node")
    lands(bare.host, client.ip, PORT, "client")
    lands(bare.neighbour, NODE_ADDRESS, PORT, REFUSED)
    bare.node.kubeling("down", "--now")
    assert "KBL" not in bare.host.run(program("iptables-nft-save"))
    bare.host.run(program("nft"), "flush", "ruleset")


@pytest.mark.parametrize("mode", MODES)
def test_the_machine_becomes_no_router_between_its_other_links(bare, mode):
    bare.up(f"--bind={NODE_ADDRESS}", mode=mode)
    with new_namespace() as stranger:
        bare.host.connect(stranger, "second", "198.51.100.1/24", "198.51.100.2/24")
        stranger.ip("route add default via 198.51.100.1")
        bare.neighbour.ip(f"route add 198.51.100.0/24 via {NODE_ADDRESS}")
        spec = bare.expose("relay", endpoint(NEIGHBOUR_ADDRESS), type="NodePort")
        lands(stranger, NODE_ADDRESS, spec["ports"][0]["nodePort"], "neighbour")
        lands(stranger, NEIGHBOUR_ADDRESS, PORT, DROPPED)
        bare.host.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
        lands(stranger, NEIGHBOUR_ADDRESS, PORT, "neighbour")
        bare.node.kubeling("down")
        lands(stranger, NEIGHBOUR_ADDRESS, PORT, "neighbour")


# Notes whether the link forwards, each time that rules about it are about to be written.
WATCHFUL = """#!/bin/sh
case "$*" in *stdin) grep -q uplink /dev/stdin &&
  cat /proc/sys/net/ipv4/conf/uplink/forwarding >>"$0.log" ;;
esac
exec {real} "$@"
"""


def test_a_link_forwards_only_once_the_rules_cover_it(bare):
    (shim := bare.folder / "nft").write_text(WATCHFUL.format(real=program("nft")))
    shim.chmod(0o755)
    bare.up(env=os.environ | {"PATH": f"{bare.folder}:{os.environ['PATH']}"})
    assert shim.with_suffix(".log").read_text().split()[0] == "0"
    assert bare.host.run("cat", "/proc/sys/net/ipv4/conf/uplink/forwarding") == "1\n"


def test_a_range_that_clashes_is_refused_by_name_and_another_may_be_given(bare):
    for taken, users in (("10.244.0.0/16", "pods"), ("10.96.4.0/24", "Services")):
        bare.host.ip(f"route add {taken} via {NEIGHBOUR_ADDRESS}")
        complaint = bare.up(check=False).stderr
        assert f"the range of {users}" in complaint
        assert f"route to {taken} on uplink" in complaint
    bare.up(documents=[networking(podSubnet="172.29.0.0/16", serviceSubnet="172.30.0.0/20")])
    bare.load_image()
    [a] = bare.start_pods("a")
    spec = bare.expose("web", a.endpoint, type="LoadBalancer")
    assert (a.ip, bare.balancer_of("web")[:7]) == ("172.29.0.2", "172.30.")
    for address in (spec["clusterIP"], bare.balancer_of("web")):
        lands(bare.host, address, 80, "a")
    assert bare.node.kubectl("--server=https://172.30.0.1", "get", "--raw=/readyz").stdout == "ok"


def test_without_proxy_and_dns_the_real_kube_proxy_can_take_over(bare):
    bare.up("--disable=proxy,dns")
    bare.load_image()
    a, client = bare.start_pods("a", "client")
    ip = bare.expose("web", a.endpoint)["clusterIP"]
    lands(client.net, a.ip, PORT, "a")
    lands(client.net, NEIGHBOUR_ADDRESS, PORT, "neighbour")
    assert client.net.ask(ip, 80) == DROPPED
    assert names(bare.api.items(SERVICES.replace("default", "kube-system"))) == []
    flags = {
        "kubeconfig": bare.node.kubeconfig,
        "proxy-mode": "nftables",
        "hostname-override": a.endpoint["nodeName"],
        "conntrack-max-per-core": 0,  # which is a setting of the whole machine
        "oom-score-adj": 0,
    }
    with Programs(bare.folder) as programs:
        with bare.host.entered():
            programs.start("kube-proxy", flags)
        lands(client.net, ip, 80, "a")
    bare.host.run(program("nft"), "flush", "ruleset")


def test_a_second_cluster_takes_other_ranges_and_keeps_them(bare):
    bare.up()
    second = Service(bare.folder / "second", *bare.host.prefix)
    try:
        second.up("--runtime=containerd")
        second.end(signal.SIGTERM)
        second.up()
        for node, address in ((bare.node, "10.96.0.1"), (second, "10.98.0.1")):
            assert (
                node.kubectl(f"--server=https://{address}", "get", "--raw=/readyz").stdout == "ok"
            )
        assert second.get("nodes")["items"][0]["spec"]["podCIDR"] == "10.244.1.0/24"
    finally:
        second.kubeling("down")
