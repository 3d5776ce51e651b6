"""Nodes that come and go at run time, as an autoscaler makes them."""

import contextlib
import sys

import pytest

from kubeling import Cluster, NodeGroup, NotFound, SetupError
from tests.support.api import Api
from tests.support.objects import (
    condition,
    container,
    deployment,
    is_ready,
    named,
    names,
    pod,
    workload,
)
from tests.support.service import is_alive
from tests.support.waiting import eventually

SIMULATED = "kubeling.io/simulated"
NODE_LEASES = {"resource": "leases", "namespace": "kube-node-lease"}


def node(name, simulated="true", labels=None, **parts):
    annotations = {SIMULATED: simulated} if simulated else {}
    metadata = named(name, annotations=annotations, labels=labels or {})
    return {"apiVersion": "v1", "kind": "Node", **metadata, **parts}


def create(cluster, obj):
    """Over HTTPS, as an autoscaler does."""
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        api.post("/api/v1/nodes", obj).ok()
    cluster.settle()


def annotate(cluster, name, value):
    cluster.patch("node", name, {"metadata": {"annotations": {SIMULATED: value}}})
    cluster.settle()


def readiness(cluster, name):
    return condition(cluster.get("node", name), "Ready")["status"]


def address(node):
    return node["status"]["addresses"][0]["address"]


def assert_apart(nodes):
    assert len({address(each) for each in nodes}) == len(nodes)
    assert len({each["spec"]["podCIDR"] for each in nodes}) == len(nodes)


def refusals(cluster):
    return [each["message"] for each in cluster.list("events") if each["reason"] == "NotSimulated"]


def test_a_node_keeps_what_its_author_gave_and_gets_the_rest(cluster):
    taint = {"key": "gpu", "effect": "NoSchedule"}
    spec = {"providerID": "kwok://big", "taints": [taint]}
    status = {"capacity": {"cpu": "64", "example.com/gpu": "2"}, "allocatable": {"cpu": "63"}}
    create(cluster, node("big", labels={"kubernetes.io/arch": "s390x"}, spec=spec, status=status))
    big = cluster.get("node", "big")
    assert is_ready(big)
    assert spec.items() <= big["spec"].items()
    assert big["metadata"]["labels"]["kubernetes.io/hostname"] == "big"
    assert big["status"]["nodeInfo"]["architecture"] == "s390x"
    usual = {"memory": "32Gi", "pods": "110", "ephemeral-storage": "100Gi", "example.com/gpu": "2"}
    assert big["status"]["capacity"] == usual | {"cpu": "64"}
    assert big["status"]["allocatable"] == usual | {"cpu": "63"}
    cluster.advance(days=1)
    assert readiness(cluster, "big") == "True"


def test_it_runs_pods_with_logs_and_metrics(cluster):
    annotations = {"kubeling.io/log": "hello", "kubeling.io/cpu": "250m"}
    cluster.apply([workload("DaemonSet", "agent", annotations=annotations), node("new")])
    (agent,) = cluster.list("pods", fields="spec.nodeName=new")
    assert is_ready(agent)
    assert agent["status"]["hostIP"] == address(cluster.get("node", "new"))
    assert cluster.logs(agent["metadata"]["name"]) == "hello\n"
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        assert api.get("/apis/metrics.k8s.io/v1beta1/nodes/new").ok()["usage"]["cpu"] == "250m"


def test_a_deleted_node_stays_away_until_its_name_is_used_again(cluster):
    cluster.apply([workload("DaemonSet", "agent"), node("new")])
    cluster.fail_node("new")
    cluster.delete("node", "new")
    cluster.advance(minutes=10)
    assert "new" not in names(cluster.list("nodes")) + names(cluster.list(**NODE_LEASES))
    assert cluster.list("pods", fields="spec.nodeName=new") == []
    with pytest.raises(NotFound):
        cluster.fail_node("new")
    cluster.apply(node("new"))
    cluster.advance(minutes=10)
    assert [is_ready(each) for each in cluster.list("pods", fields="spec.nodeName=new")] == [True]


def test_the_annotation_may_come_and_go(cluster):
    cluster.apply([node("late", simulated=None), pod("p", nodeName="late")])
    cluster.advance(minutes=2)
    annotate(cluster, "late", "true")
    cluster.advance(minutes=2)
    assert is_ready(cluster.get("pod", "p"))
    annotate(cluster, "late", None)
    cluster.advance(minutes=2)
    assert readiness(cluster, "late") == "Unknown"
    annotate(cluster, "late", "true")
    cluster.advance(minutes=10)
    running = cluster.get("pod", "p")
    assert is_ready(running)
    assert running["status"]["containerStatuses"][0]["restartCount"] == 0


def test_a_configured_node_outlasts_the_annotation(cluster):
    cluster.apply(pod("p", nodeName="node-1"))
    before = address(cluster.get("node", "node-1"))
    for value in ("true", None):
        annotate(cluster, "node-1", value)
        cluster.advance(minutes=10)
        assert is_ready(cluster.get("pod", "p"))
        assert address(cluster.get("node", "node-1")) == before


def test_a_failed_configured_node_can_be_replaced(cluster):
    cluster.fail_node("node-1")
    cluster.delete("node", "node-1")
    cluster.apply(node("node-1"))
    cluster.advance(minutes=10)
    assert readiness(cluster, "node-1") == "True"
    cluster.delete("node", "node-1")
    cluster.advance(minutes=10)
    assert names(cluster.list("nodes")) == ["node-2", "node-3"]


def test_a_copy_of_a_node_gets_an_address_of_its_own(cluster):
    (name,) = cluster.add_nodes()
    original = cluster.get("node", name)
    copy = node("copy", status=original["status"])
    copy["metadata"]["annotations"] = original["metadata"]["annotations"]
    create(cluster, copy)
    cluster.advance(minutes=10)
    assert readiness(cluster, "copy") == "True"
    assert address(cluster.get("node", name)) == address(original)
    assert_apart(cluster.list("nodes"))


def test_a_node_that_is_not_simulated_says_why(cluster):
    cluster.apply([node("typo", simulated="yes"), node("off", simulated="false")])
    create(
        cluster, node("real", None, status={"daemonEndpoints": {"kubeletEndpoint": {"Port": 1}}})
    )
    uid = cluster.get("node", "real")["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Node", "name": "real", "uid": uid}
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
    cluster.apply(lease | named("real", namespace="kube-node-lease", ownerReferences=[owner]))
    annotate(cluster, "real", "true")
    assert sorted(refusals(cluster)) == [
        "Node real is not simulated: it has a kubelet of its own",
        f'Node typo is not simulated: {SIMULATED} must be "true" or "false"',
    ]
    assert [each for each in cluster.list("nodes") if "addresses" in each["status"]] == [
        cluster.get("node", f"node-{number}") for number in (1, 2, 3)
    ]


def test_add_nodes_numbers_on_and_never_uses_a_name_again(cluster):
    groups = NodeGroup(2, zone="b"), NodeGroup(cpu=2, taints=["a=b:NoSchedule"])
    assert cluster.add_nodes(*groups) == ["node-4", "node-5", "node-6"]
    assert names(cluster.list("nodes", labels="topology.kubernetes.io/zone=b")) == [
        "node-4",
        "node-5",
    ]
    small = cluster.get("node", "node-6")
    assert small["status"]["allocatable"]["cpu"] == "2"
    assert small["spec"]["taints"] == [{"key": "a", "value": "b", "effect": "NoSchedule"}]
    cluster.delete("node", "node-6")
    assert cluster.add_nodes(2) + cluster.add_nodes([NodeGroup()]) == ["node-7", "node-8", "node-9"]
    nodes = cluster.list("nodes")
    assert all(map(is_ready, nodes))
    assert_apart(nodes)


@pytest.mark.parametrize("wrong", [-1, "2", 19_999, [NodeGroup(), NodeGroup(cpu="lots")]])
def test_add_nodes_adds_none_if_one_is_wrong(cluster, wrong):
    with pytest.raises(SetupError):
        cluster.add_nodes(wrong)
    assert len(cluster.list("nodes")) == 3


def test_a_fork_goes_on_as_its_parent_does(cluster):
    lost, _ = cluster.add_nodes(2)
    cluster.apply(deployment("web", replicas=10))
    cluster.fail_node(lost)

    def go_on(cluster):
        cluster.advance(minutes=6)
        assert readiness(cluster, lost) == "Unknown"
        cluster.recover_node(lost)
        cluster.add_nodes()
        cluster.advance(minutes=1)
        everything = cluster.list("nodes") + cluster.list("pods")
        assert all(map(is_ready, everything))
        return everything

    with cluster.fork() as copy:
        assert go_on(copy) == go_on(cluster)


def test_it_needs_neither_other_nodes_nor_controllers():
    with Cluster(nodes=0, disable=["controllers", "scheduler"]) as cluster:
        cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount"} | named("default"))
        cluster.apply(
            [pod("p", nodeName="first", automountServiceAccountToken=False), node("first")]
        )
        assert cluster.wait_for("pod", "p", "Ready")["status"]["podIP"]


def test_the_processes_of_a_deleted_node_end_even_if_they_ignore_sigterm():
    code = "import os, signal, time; signal.signal(15, signal.SIG_IGN); print(os.getpid())"
    commands = {"local": [sys.executable, "-c", f"{code}; time.sleep(999)"]}
    with Cluster(nodes=0, clock="virtual", commands=commands) as cluster:
        (name,) = cluster.add_nodes()
        cluster.apply(pod("p", containers=[container(image="local")]))
        cluster.settle()
        pid = int(eventually(lambda: cluster.logs("p")))
        cluster.delete("node", name)
        cluster.advance(3)
        assert not is_alive(pid)


def test_a_node_that_is_replaced_by_its_manifest_keeps_its_processes():
    commands = {"local": [sys.executable, "-c", "import time; time.sleep(999)"]}
    with Cluster(nodes=0, clock="virtual", seed=1, commands=commands) as cluster:
        cluster.apply([node("new"), pod("p", containers=[container(image="local")])])
        before = cluster.get("node", "new"), cluster.get("pod", "p")
        cluster.patch("node", "new", {"metadata": {"annotations": {f"{SIMULATED}-by": None}}})
        cluster.advance(5)
        after = cluster.get("node", "new")
        assert after["metadata"]["annotations"] == before[0]["metadata"]["annotations"]
        assert cluster.get("pod", "p") == before[1]


def test_a_restart_with_more_nodes_keeps_the_adopted_ones(service):
    service.up("--nodes=1")
    # One has the name, and the other the pod range, of a node that the next start brings.
    service.apply(node("node-2", status={"capacity": {"cpu": "2"}}))
    service.apply(node("extra", spec={"podCIDR": "10.244.2.0/24"}))
    service.apply(pod("p", {"kubeling.io/log": "hello"}, nodeName="extra"))
    service.kubectl("wait", "--for=condition=Ready", "pod/p", "node/node-2")
    before = service.get("node", "node-2"), service.get("pod", "p")
    service.kubeling("down")
    service.up("--nodes=3")
    service.apply(pod("q", nodeName="extra"))
    service.kubectl("wait", "--for=condition=Ready", "pod/q")
    assert service.kubectl("logs", "p").stdout == "hello\n"
    assert (service.get("node", "node-2"), service.get("pod", "p")) == before
    assert_apart(service.get("nodes")["items"])
