"""A pod sends under its own address or not at all, on each back end."""

import os
import signal

import pytest

from kubeling.runtime.containerd.layout import Layout
from tests.containers.network.lab import GATEWAY, NEIGHBOUR_ADDRESS, NODE_ADDRESS, PORT, lands
from tests.support.frames import (
    EVERYONE,
    IPV6,
    VLAN,
    announcement,
    datagram,
    heard_before,
    mac_of,
    raw_socket,
)
from tests.support.objects import pod
from tests.support.programs import program
from tests.support.shells import status_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

LISTENING, TUNNEL = 7777, 8472


def forgeries_that_arrive(forger, friend, victim):
    """The names of those that reach the victim's link, when the forger poses as the friend."""
    own, friends, victims = (mac_of(each.net) for each in (forger, friend, victim))
    honest = datagram(forger.ip, victim.ip, LISTENING, b"")
    frames = {
        "address": victims + own + datagram(friend.ip, victim.ip, LISTENING, b""),
        "node's address": victims + own + datagram(GATEWAY, victim.ip, LISTENING, b""),
        "outside address": victims + own + datagram(NEIGHBOUR_ADDRESS, victim.ip, LISTENING, b""),
        "hardware address": victims + friends + honest,
        "ARP for an address": EVERYONE + own + announcement(own, friend.ip),
        "ARP for the gateway": EVERYONE + own + announcement(own, GATEWAY),
        "ARP for a hardware address": EVERYONE + own + announcement(friends, forger.ip),
        "VLAN tag": victims + own + VLAN + bytes(2) + honest,
        "IPv6": victims + own + IPV6 + b"\x60\0\0\0\0\0\x3b\x40" + bytes(32),
    }
    last = victims + own + datagram(forger.ip, victim.ip, LISTENING, b"the end")
    with raw_socket(victim.net) as listener, raw_socket(forger.net) as sender:
        for frame in (*frames.values(), last):
            sender.send(frame)
        heard = heard_before(listener, b"the end")
    # A tag is taken off on arrival, so a frame is known by its sender and its end.
    seen = {(each[6:12], each[-28:]) for each in heard}
    return [name for name, frame in frames.items() if (frame[6:12], frame[-28:]) in seen]


def test_nothing_forged_reaches_another_pod(lab):
    assert forgeries_that_arrive(lab.pods["client"], lab.pods["b"], lab.pods["a"]) == []


def test_nothing_forged_reaches_the_node_or_leaves_it(lab):
    client, friend = lab.pods["client"], lab.pods["b"]
    to_gateway = mac_of(lab.host, Layout(lab.node.state_dir).bridge) + mac_of(client.net)
    for machine, address in ((lab.host, NODE_ADDRESS), (lab.neighbour, NEIGHBOUR_ADDRESS)):
        with machine.socket("udp") as listener, raw_socket(client.net) as sender:
            listener.bind(("", LISTENING))
            sender.send(to_gateway + datagram(friend.ip, address, LISTENING, b"forged"))
            sender.send(to_gateway + datagram(client.ip, address, LISTENING, b"honest"))
            assert heard_before(listener, b"honest") == []


def test_a_pod_cannot_hand_packets_to_a_nodes_tunnel(lab):
    client = lab.pods["client"].net
    for machine, address in ((lab.host, GATEWAY), (lab.neighbour, NEIGHBOUR_ADDRESS)):
        with machine.socket("udp") as tunnel, client.socket("udp") as sender:
            tunnel.bind(("", TUNNEL))
            sender.sendto(b"wrapped", (address, TUNNEL))
            assert client.reaches(NEIGHBOUR_ADDRESS, PORT, "udp", patience=20) == "neighbour"
            tunnel.setblocking(False)
            with pytest.raises(BlockingIOError):
                tunnel.recv(100)


def test_a_neighbour_cannot_pose_as_a_pod_of_this_node(lab):
    victim, friend = lab.pods["a"], lab.pods["b"]
    to_node = mac_of(lab.host, "uplink") + mac_of(lab.neighbour, "uplink")
    with victim.net.socket("udp") as listener, raw_socket(lab.neighbour, "uplink") as sender:
        listener.bind(("", LISTENING))
        sender.send(to_node + datagram(friend.ip, victim.ip, LISTENING, b"forged"))
        sender.send(to_node + datagram(NEIGHBOUR_ADDRESS, victim.ip, LISTENING, b"honest"))
        assert heard_before(listener, b"honest") == []


def remove_filters(lab):
    """Leaves the pods as a release without filters did."""
    for line in lab.host.run("ip", "-brief", "link", "show", "type", "veth").splitlines():
        if line.startswith("veth"):
            lab.host.run(program("tc"), "qdisc", "delete", "dev", line.partition("@")[0], "clsact")
    for note in Layout(lab.node.state_dir).pods.glob("*/filtered-*"):
        note.unlink()


def test_pods_that_ran_unchecked_are_checked_once_they_are_adopted(bare):
    bare.up()
    bare.load_image()
    pods = bare.start_pods("forger", "friend", "victim")
    bare.node.end(signal.SIGTERM)
    assert forgeries_that_arrive(*pods) == []
    remove_filters(bare)
    assert len(forgeries_that_arrive(*pods)) == 9
    bare.up()
    assert forgeries_that_arrive(*pods) == []
    lands(pods[0].net, pods[2].ip, PORT, "victim")


def test_no_container_starts_without_its_filter(bare):
    (shim := bare.folder / "tc").write_text("#!/bin/sh\necho no such classifier >&2; exit 1\n")
    shim.chmod(0o755)
    bare.up(env=os.environ | {"PATH": f"{bare.folder}:{os.environ['PATH']}"})
    bare.load_image()
    bare.node.apply(pod("unchecked"))
    eventually(lambda: "cls_bpf" in str(status_of(bare.node, "unchecked")["state"].get("waiting")))
    assert not status_of(bare.node, "unchecked").get("containerID")
