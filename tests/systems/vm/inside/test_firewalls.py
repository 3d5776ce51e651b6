"""The pods work behind ufw and firewalld, beside Docker, and nothing else is let in."""

import contextlib
import re
import signal

import pytest

from kubeling.runtime.containerd.layout import Layout
from tests.containers.network.lab import (
    GATEWAY,
    NEIGHBOUR_ADDRESS,
    NODE_ADDRESS,
    OTHER_PORT,
    PORT,
    Lab,
    lands,
    look_up,
)
from tests.support.namespaces import DROPPED, REFUSED
from tests.support.programs import run
from tests.support.waiting import eventually

FIREWALLS = ("firewalld", "ufw")  # in this order, since `ufw disable` lifts Docker's policy too
_COMMANDS = {
    "ufw": ("ufw --force enable", "ufw reload", "ufw disable"),
    "firewalld": ("systemctl start firewalld", "firewall-cmd --reload", "systemctl stop firewalld"),
}


@pytest.fixture(scope="module", autouse=True)
def docker():
    run("systemctl", "start", "docker")
    assert "-P FORWARD DROP" in run("iptables", "--list-rules", "FORWARD").stdout
    yield
    run("systemctl", "stop", "docker.socket", "docker", "containerd")


@contextlib.contextmanager
def enabled(firewall):
    """Gives a function that reloads it."""
    start, reload, stop = map(str.split, _COMMANDS[firewall])
    run(*start)
    try:
        yield lambda: run(*reload)
    finally:
        run(*stop)


def start_pods(lab, *flags, **options):
    """Returns the spec of a node port Service that leads to `server`."""
    lab.up(*flags, **options)
    lab.load_image()
    server, _ = lab.start_pods("server", "client")
    for port in (PORT, OTHER_PORT):
        lab.echoes.serve(lab.host, "node", port)
    return lab.expose("web", server.endpoint, type="NodePort")


def check_pods_work(lab, service):
    client, server = lab.pods["client"].net, lab.pods["server"]
    eventually(lambda: not is_blocked(client, NODE_ADDRESS, PORT))
    lands(client, NODE_ADDRESS, PORT, "node")
    for address, name in (server.ip, "server"), (GATEWAY, "node"), (NEIGHBOUR_ADDRESS, "neighbour"):
        for protocol in ("tcp", "udp"):
            lands(client, address, PORT, name, protocol=protocol)
    lands(client, service["clusterIP"], 80, "server")
    lands(lab.host, service["clusterIP"], 80, "server")
    lands(lab.host, server.ip, PORT, "server")


def is_blocked(sender, address, port):
    try:
        return sender.reaches(address, port, patience=3) in (DROPPED, REFUSED)
    except OSError as error:  # firewalld answers that the host is prohibited
        return "No route to host" in str(error)


def picture():
    """The rules in force, and the firewalls' files."""
    rules = run("nft", "--stateless", "list", "ruleset").stdout
    return rules, run("grep", "-r", "", "/etc/ufw", "/etc/firewalld").stdout


@pytest.mark.parametrize("firewall", FIREWALLS)
def test_pods_work_through_a_reload_and_a_crash_and_down_undoes_it(lab, firewall):
    with enabled(firewall) as reload:
        reload()
        if firewall == "firewalld":  # it keeps the idle chains of a zone that has once been used
            for verb in ("add", "remove"):
                run("firewall-cmd", "--zone=trusted", f"--{verb}-interface=other")
        before = picture()
        service = start_pods(lab)
        check_pods_work(lab, service)
        eventually(lambda: look_up(lab.pods["client"].net, "web.default.svc.cluster.local"))
        assert picture()[1] == before[1]

        lab.neighbour.ip(f"route add default via {NODE_ADDRESS}")
        for address, port in (
            (NODE_ADDRESS, PORT),
            (NODE_ADDRESS, service["ports"][0]["nodePort"]),
            (GATEWAY, PORT),
            (lab.pods["server"].ip, PORT),
            (service["clusterIP"], 80),
        ):
            assert is_blocked(lab.neighbour, address, port), f"{address}:{port} is open"

        reload()
        check_pods_work(lab, service)
        lab.node.end(signal.SIGKILL)
        check_pods_work(lab, service)
        lab.node.kubeling("down", "--now")
        assert picture() == before


def test_firewalls_may_start_later_and_the_administrators_rules_hold(lab):
    service = start_pods(lab, f"--bind={NODE_ADDRESS}", mode="iptables")
    client, node_port = lab.pods["client"].net, service["ports"][0]["nodePort"]

    def check():
        check_pods_work(lab, service)
        lands(lab.neighbour, NODE_ADDRESS, node_port, "server")
        assert is_blocked(lab.neighbour, NODE_ADDRESS, PORT)

    with enabled("firewalld"):
        check()
        run("systemctl", "restart", "firewalld")
        check()

    with contextlib.ExitStack() as stack:
        stack.callback(run, "ufw", "--force", "reset")
        for rule in ("default reject incoming", "default deny outgoing", f"deny {OTHER_PORT}"):
            run("ufw", *rule.split())
        stack.callback(run, "ufw", "default", "allow", "outgoing")
        stack.enter_context(enabled("ufw"))
        check()
        lands(client, GATEWAY, OTHER_PORT, DROPPED)
        bridge = Layout(lab.node.state_dir).bridge.upper()
        jumps = re.findall(r"-j (\S+)", run("iptables", "--list-rules", "INPUT").stdout)
        assert jumps[jumps.index(f"{bridge}_PASS_INPUT") + 1] == "ufw-after-logging-input"


def test_a_cluster_in_a_network_namespace_leaves_the_machines_firewalld_alone(tmp_path):
    with enabled("firewalld"), Lab(tmp_path) as lab:
        before = picture()
        lab.up()
        assert picture() == before
