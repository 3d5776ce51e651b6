"""Does it survive losing a zone? Ten minutes of failover pass in a moment."""

from pathlib import Path

import pytest

from kubeling import NodeGroup

ZONES = [NodeGroup(2, cpu=2, zone=zone) for zone in "abc"]


@pytest.mark.kube_cluster(nodes=ZONES, clock="virtual")
@pytest.mark.parametrize("zone", "abc")
def test_the_service_survives_losing_a_zone(kube_cluster, zone):
    def ready():
        return kube_cluster.get("deployment", "web")["status"]["readyReplicas"]

    kube_cluster.apply(Path(__file__).with_name("web.yaml"))
    kube_cluster.settle()
    for node in kube_cluster.list("nodes", labels=f"topology.kubernetes.io/zone={zone}"):
        kube_cluster.fail_node(node["metadata"]["name"])

    kube_cluster.advance(minutes=1)
    assert ready() == 4
    kube_cluster.advance(minutes=9)
    assert ready() == 6
