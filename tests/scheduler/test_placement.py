from collections import Counter

import pytest

from tests.support.objects import condition, container, deployment, named, pod
from tests.support.waiting import eventually


@pytest.fixture
def node(api, unique):
    """Has room for one CPU. Only the pods that tolerate its taint can disturb or be disturbed."""
    size = {"cpu": "1", "memory": "1Gi", "pods": "10"}
    body = named(unique, labels={"test": unique}) | {"status": {"capacity": size}}
    api.post(
        "/api/v1/nodes", body | {"spec": {"taints": [{"key": unique, "effect": "NoSchedule"}]}}
    ).ok()
    yield unique
    api.delete(f"/api/v1/nodes/{unique}")


def wanting(name, node, cpu):
    main = container(resources={"requests": {"cpu": cpu}})
    return pod(
        name, containers=[main], nodeSelector={"test": node}, tolerations=[{"operator": "Exists"}]
    )


def test_a_pod_waits_for_room_and_says_why(api, core, node):
    api.post(f"{core}/pods", wanting("first", node, "700m")).ok()
    eventually(lambda: api.get(f"{core}/pods/first").ok()["spec"].get("nodeName") == node)
    api.post(f"{core}/pods", wanting("second", node, "700m")).ok()
    refusal = eventually(lambda: condition(api.get(f"{core}/pods/second").ok(), "PodScheduled"))
    assert (refusal["status"], refusal["reason"]) == ("False", "Unschedulable")
    assert "1 Insufficient cpu" in refusal["message"]
    api.delete(f"{core}/pods/first", gracePeriodSeconds=0).ok()
    eventually(lambda: api.get(f"{core}/pods/second").ok()["spec"].get("nodeName") == node)


def test_a_taint_keeps_pods_away(api, core, node):
    api.post(f"{core}/pods", pod("p", nodeSelector={"test": node})).ok()
    refusal = eventually(lambda: condition(api.get(f"{core}/pods/p").ok(), "PodScheduled"))
    assert refusal["status"] == "False"


def test_replicas_spread_evenly(cluster):
    cluster.apply([deployment("a", replicas=1), deployment("web", replicas=6)])
    cluster.settle()
    nodes = Counter(p["spec"]["nodeName"] for p in cluster.list("pods", labels="app=web"))
    assert nodes == {"node-1": 2, "node-2": 2, "node-3": 2}


def test_a_burst_of_pods_never_overfills_a_node(cluster):
    main = container(resources={"requests": {"cpu": "3"}})
    cluster.apply(deployment("web", replicas=20, pod_spec={"containers": [main]}))
    cluster.settle()
    nodes = Counter(p["spec"].get("nodeName") for p in cluster.list("pods"))
    assert nodes == {"node-1": 2, "node-2": 2, "node-3": 2, None: 14}
