"""Devices and volumes: what is set aside for a pod, and what becomes of it."""

import pytest

from kubeling import Cluster
from kubeling.rules.volume_matching import NO_PROVISIONER, SELECTED_NODE
from tests.support.objects import named, pod
from tests.support.random_claims import (
    DISKS,
    device_class,
    mounting,
    resource_claim,
    resource_slice,
    storage_class,
    volume,
    volume_claim,
)
from tests.support.random_clusters import HOST
from tests.support.scheduling import complaint, placements, priority_class, wanting

ONE = {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}


def using(name, claim, **spec):
    return pod(name, resourceClaims=[{"name": "gpu", "resourceClaimName": claim}], **spec)


@pytest.fixture
def gpus(cluster):
    cluster.apply(device_class())
    cluster.apply([resource_slice(n, [{"name": "gpu"}], nodeName=n) for n in ("node-1", "node-2")])
    return cluster


def test_a_burst_of_pods_never_gets_a_device_twice(gpus):
    gpus.apply([*(resource_claim(name, ONE) for name in "abc"), *(using(n, n) for n in "abc")])
    assert set(placements(gpus).values()) == {"node-1", "node-2", None}
    assert "3 cannot allocate all claims" in complaint(gpus, "c")
    gpus.apply(resource_slice("late", [{"name": "gpu"}], nodeName="node-3"))
    assert placements(gpus)["c"] == "node-3"


def test_pods_wait_for_a_claim_and_then_share_it(gpus):
    gpus.apply([using("a", "shared"), using("b", "shared")])
    assert complaint(gpus, "a") is None
    gpus.apply(resource_claim("shared", ONE))
    (node,) = set(placements(gpus).values())
    claim = gpus.get("resourceclaims", "shared")
    assert claim["status"]["allocation"]["devices"]["results"][0]["pool"] == node
    assert {each["name"] for each in claim["status"]["reservedFor"]} == {"a", "b"}
    assert claim["metadata"]["finalizers"] == ["resource.kubernetes.io/delete-protection"]


def test_an_unused_claim_gives_up_a_device_that_its_pod_cannot_reach():
    with Cluster(nodes=2, clock="virtual", disable=["resourceclaim"]) as cluster:
        cluster.apply([device_class(), resource_claim("c", ONE)])
        cluster.apply(
            [resource_slice(n, [{"name": "gpu"}], nodeName=n) for n in ("node-1", "node-2")]
        )
        cluster.apply(using("a", "c", nodeSelector={HOST: "node-1"}))
        cluster.settle()
        cluster.delete("pods", "a")
        cluster.patch("resourceclaims/status", "c", {"status": {"reservedFor": None}})
        cluster.apply(using("b", "c", nodeSelector={HOST: "node-2"}))
        assert placements(cluster)["b"] == "node-2"


def test_a_selector_that_fails_is_reported(gpus):
    selectors = [{"cel": {"expression": 'device.attributes["a.example.com"].absent == 1'}}]
    gpus.apply(resource_claim("c", ONE | {"exactly": ONE["exactly"] | {"selectors": selectors}}))
    gpus.apply(using("p", "c"))
    assert complaint(gpus, "p").endswith("selector #0: CEL runtime error: no such key: absent")


def test_a_selector_that_fails_on_one_node_leaves_the_others_open_to_preemption(gpus):
    tagged = {"name": "gpu", "attributes": {"a.example.com/tag": {"int": 1}}}
    gpus.apply([resource_slice("node-3", [tagged], nodeName="node-3"), priority_class("high", 9)])
    gpus.apply([wanting(node, "8", nodeName=node) for node in ("node-1", "node-2", "node-3")])
    selectors = [{"cel": {"expression": 'device.attributes["a.example.com"].tag == 1'}}]
    gpus.apply(resource_claim("c", ONE | {"exactly": ONE["exactly"] | {"selectors": selectors}}))
    claims = [{"name": "gpu", "resourceClaimName": "c"}]
    gpus.apply(wanting("p", "1", resourceClaims=claims, priorityClassName="high"))
    gpus.advance(minutes=1)
    assert placements(gpus) == {"node-1": "node-1", "node-2": "node-2", "p": "node-3"}


def test_a_burst_of_pods_takes_each_local_volume_once(cluster):
    cluster.apply(storage_class("local", NO_PROVISIONER))
    cluster.apply([volume(n, "local", on=(HOST, n)) for n in ("node-1", "node-3")])
    cluster.apply([volume_claim(name, "local") for name in "abc"])
    cluster.settle()
    cluster.apply([pod(name, volumes=mounting(name)) for name in "abc"])
    nodes = placements(cluster)
    assert set(nodes.values()) == {"node-1", "node-3", None}
    assert {n: cluster.get("pvc", n)["spec"].get("volumeName") for n in "abc"} == nodes


@pytest.fixture
def provisioning(cluster):
    """A pod whose claim waits for a provisioner that the test plays."""
    cluster.apply([storage_class("slow", DISKS), volume_claim("c", "slow")])
    cluster.apply(pod("p", volumes=mounting("c")))
    assert placements(cluster) == {"p": None}
    return cluster


def selected_node(cluster):
    return cluster.get("pvc", "c")["metadata"].get("annotations", {}).get(SELECTED_NODE)


def test_a_pod_is_bound_once_its_volume_is_there_even_in_a_fork(provisioning):
    with provisioning.fork() as fork:
        made = volume("made", "slow", on=(HOST, selected_node(fork)))
        made["spec"]["claimRef"] = {"namespace": "default", "name": "c"}
        fork.apply(made)
        assert placements(fork) == {"p": selected_node(fork)}
    provisioning.advance(minutes=10)
    assert complaint(provisioning, "p").endswith("binding volumes: context deadline exceeded")


def test_a_provisioner_can_send_a_pod_elsewhere(provisioning):
    first = selected_node(provisioning)
    provisioning.patch("nodes", first, {"spec": {"unschedulable": True}})
    provisioning.patch("pvc", "c", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    assert complaint(provisioning, "p").endswith('provisioning failed for PVC "c"')
    provisioning.advance(seconds=1)
    assert selected_node(provisioning) not in (first, None)


def test_an_attach_limit_counts_a_volume_that_is_still_attached(cluster):
    driver = {"name": DISKS, "nodeID": "1", "allocatable": {"count": 1}}
    source = {"attacher": DISKS, "nodeName": "node-1", "source": {"persistentVolumeName": "old"}}
    storage = {"apiVersion": "storage.k8s.io/v1"}
    cluster.apply(storage | {"kind": "CSINode", "spec": {"drivers": [driver]}} | named("node-1"))
    cluster.apply(storage | {"kind": "VolumeAttachment", "spec": source} | named("old"))
    cluster.apply([volume("old", "other"), volume("new", "mine"), volume_claim("c", "mine")])
    cluster.apply(pod("p", volumes=mounting("c"), nodeSelector={HOST: "node-1"}))
    assert "1 node(s) exceed max volume count" in complaint(cluster, "p")
    cluster.delete("volumeattachments", "old")
    assert placements(cluster) == {"p": "node-1"}
