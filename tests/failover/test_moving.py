"""Machines whose addresses change, and control planes that need ranges for their pods."""

import pytest

from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.configuration import Configuration
from kubeling.daemon.node.networking import control_plane_place
from kubeling.daemon.state.facts import ClusterFacts, EtcdFacts
from kubeling.store import MemoryStore
from tests.support.machines import Lan
from tests.support.waiting import eventually


@pytest.mark.containers
def test_a_node_and_a_control_plane_go_on_at_new_addresses(tmp_path):
    def move(machine, new):
        old, machine.address = machine.address, new
        machine.namespace.ip(f"address del {old}/24 dev eth0", f"address add {new}/24 dev eth0")

    with Lan(tmp_path) as lan:
        plane, node = lan.add_machine(), lan.add_machine()
        plane.up("--runtime=simulated", "--nodes=0", "--bind=0.0.0.0")
        node.join(plane.token(), "--runtime=simulated", "--name=worker")
        move(node, "192.0.2.20")
        eventually(lambda: node.address in plane.kubectl("get", "nodes", "-owide").stdout)
        move(plane, "192.0.2.10")
        token = eventually(lambda: f"@{plane.address}:" in plane.token() and plane.token())
        node.kubeling("down")
        node.join(token)
        server = f"--server=https://{token.split('@')[1]}"
        assert plane.kubectl(server, "get", "--raw=/api/v1/nodes/worker/proxy/healthz").stdout


def test_each_control_plane_has_a_pod_range_of_its_own():
    store = MemoryStore()
    for name, cidr in (("old", "10.244.0.0/24"), ("other", "10.244.253.0/24")):
        store.cache.table("nodes").place(
            ("", name), {"metadata": {"name": name}, "spec": {"podCIDRs": [cidr]}}
        )

    def subnet(name, member):
        facts = ClusterFacts("containerd", 0, name, etcd=EtcdFacts([], member=member))
        return str(
            control_plane_place(store, facts, "", DisabledComponents(), Configuration()).subnet
        )

    assert subnet("old", 1) == "10.244.0.0/24"
    assert [subnet("new", n) for n in (1, 2, 3)] == [f"10.244.{n}.0/24" for n in (255, 254, 252)]
