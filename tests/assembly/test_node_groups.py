import pytest

from kubeling import Cluster, NodeGroup, SetupError
from tests.support.objects import container, pod

ZONE, GPU = "topology.kubernetes.io/zone", "nvidia.com/gpu"
GROUPS = [
    NodeGroup(2, cpu=0.5, memory="1Gi", zone="a"),
    NodeGroup(zone="b", resources={GPU: 2}, labels={"disk": "ssd"}, taints=["gpu=yes:NoSchedule"]),
]
CONFIG = """
apiVersion: kubeling.io/v1
kind: SimulatedNodes
groups:
- {count: 2, cpu: 500m, memory: 1Gi, zone: a}
- {zone: b, resources: {nvidia.com/gpu: 2}, labels: {disk: ssd}, taints: ["gpu=yes:NoSchedule"]}
"""
SHAPES = [
    ("node-1", "a", "500m", None, []),
    ("node-2", "a", "500m", None, []),
    ("node-3", "b", "8", "2", [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]),
]


def shape(node):
    meta, room, taints = node["metadata"], node["status"]["allocatable"], node["spec"].get("taints")
    return meta["name"], meta["labels"][ZONE], room["cpu"], room.get(GPU), taints or []


@pytest.mark.parametrize("options", [{"nodes": GROUPS}, {"config": CONFIG}], ids=["python", "yaml"])
def test_nodes_have_their_groups_shape(options):
    with Cluster(clock="virtual", **options) as cluster:
        assert list(map(shape, cluster.list("nodes"))) == SHAPES
        trains = {"containers": [container(resources={"limits": {GPU: 1}})]}
        trains |= {"tolerations": [{"operator": "Exists"}], "nodeSelector": {"disk": "ssd"}}
        cluster.apply(pod("p", **trains))
        assert cluster.wait_for("pod", "p", "Ready")["spec"]["nodeName"] == "node-3"


def test_up_takes_them_from_its_configuration(service, tmp_path):
    (tmp_path / "nodes.yaml").write_text(CONFIG)
    assert "3 simulated nodes" in service.up("--config", tmp_path / "nodes.yaml").stdout
    assert list(map(shape, service.get("nodes")["items"])) == SHAPES


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"nodes": [NodeGroup(), NodeGroup(memory="8 GB")]}, r"groups\[1\]\.memory"),
        ({"nodes": [NodeGroup(-1)]}, "count"),
        ({"nodes": [NodeGroup(zone="eu west")]}, "zone"),
        ({"nodes": [NodeGroup(taints=["gpu"])]}, "KEY=VALUE"),
        ({"nodes": [NodeGroup(taints="gpu:NoSchedule")]}, "taints"),
        ({"nodes": [NodeGroup(resources={GPU: "500m"})]}, GPU),
        ({"nodes": "3"}, "from 0 to"),
        ({"nodes": 3, "config": CONFIG}, "leave out"),
        ({"config": CONFIG.replace("zone", "area")}, r"groups\[0\]\.area"),
    ],
)
def test_a_shape_that_no_node_can_have_is_refused(options, words):
    with pytest.raises(SetupError, match=words):
        Cluster(**options)
