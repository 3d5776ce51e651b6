import contextlib
import subprocess
import sys
from collections import Counter

import pytest

from kubeling import Cluster
from kubeling.client.informer import Informer
from kubeling.machinery.errors import Timeout
from kubeling.pki.keys import Keys
from kubeling.registry.client import LocalClient
from tests.support.api import Api
from tests.support.objects import condition, container, deployment, named, pod, times_seen
from tests.support.random_clusters import PROFILES, scheduler_configuration
from tests.support.remote import our_parts_on
from tests.support.scheduling import complaint, placements, priority_class, wanting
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


def held_to(node, name, cpu, **spec):
    return wanting(
        name, cpu, nodeSelector={"test": node}, tolerations=[{"operator": "Exists"}], **spec
    )


def test_a_pod_waits_for_room_and_says_why(api, core, node):
    api.post(f"{core}/pods", held_to(node, "first", "700m")).ok()
    eventually(lambda: api.get(f"{core}/pods/first").ok()["spec"].get("nodeName") == node)
    api.post(f"{core}/pods", held_to(node, "second", "700m")).ok()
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


def test_a_gate_holds_a_pod_back(cluster):
    cluster.apply(pod("p", schedulingGates=[{"name": "later"}]))
    assert placements(cluster) == {"p": None}
    cluster.patch("pods", "p", {"spec": {"schedulingGates": None}})
    assert placements(cluster)["p"]


def test_a_pod_that_shrinks_makes_room(configured):
    cluster = configured(nodes=1)
    cluster.apply([wanting("big", "7"), wanting("small", "2")])
    assert "Insufficient cpu" in complaint(cluster, "small")
    resized = wanting("big", "6")["spec"]["containers"]
    cluster.patch("pods/resize", "big", {"spec": {"containers": resized}})
    assert placements(cluster)["small"] == "node-1"


def test_freed_room_goes_to_the_most_important_pod_and_costs_few_attempts(configured):
    cluster = configured(nodes=1)
    cluster.apply(priority_class("polite", 5, preemptionPolicy="Never"))
    cluster.apply([wanting(f"p{index:02}", "8") for index in range(30)])
    cluster.apply(wanting("polite", "8", priorityClassName="polite"))
    cluster.settle()
    cluster.delete("pods", "p00")
    cluster.advance(minutes=1)
    assert [name for name, node in placements(cluster).items() if node] == ["polite"]
    refusals = cluster.list("events", fields="reason=FailedScheduling")
    assert sum(times_seen(each) for each in refusals) == 30 + 1


def test_over_https_it_outlasts_failed_writes_and_preempts():
    cluster = Cluster(nodes=2, disable=["scheduler", "controllers"])
    with (
        cluster,
        contextlib.closing(Api(cluster.kubeconfig)) as api,
        our_parts_on(api, Keys.create()),
    ):
        eventually(lambda: cluster.list("serviceaccounts"))
        for resource in ("pods/binding", "pods/status"):
            cluster.fail_requests(500, resource=resource, times=3)
        cluster.apply([wanting(f"p{index}", "2") for index in range(10)])
        full = {"node-1": 4, "node-2": 4, None: 2}
        eventually(lambda: Counter(placements(cluster).values()) == full)
        cluster.apply(wanting("urgent", "3", priorityClassName="system-node-critical"))
        eventually(lambda: placements(cluster)["urgent"])
        assert len(cluster.list("pods")) == 9


def test_numpy_waits_for_the_first_pod():
    configuration = scheduler_configuration(profiles=PROFILES)
    script = (
        f"import sys, kubeling\nwith kubeling.Cluster(config={configuration}): print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "kubeling.scheduler.scheduler" in modules
    assert "numpy" not in modules


def test_a_binding_whose_reply_is_lost_still_takes_its_room(monkeypatch):
    async def losing_replies(self, resource, body, subresource=""):
        reply = await create(self, resource, body, subresource)
        if subresource == "binding":
            raise Timeout("the reply was lost")
        return reply

    def missing_bindings(self, obj, deleted):
        if "nodeName" not in obj.get("spec", ()):
            apply(self, obj, deleted)

    create, apply = LocalClient.create, Informer.apply
    monkeypatch.setattr(LocalClient, "create", losing_replies)
    monkeypatch.setattr(Informer, "apply", missing_bindings)
    with Cluster(nodes=1, clock="virtual") as cluster:
        cluster.apply([wanting("a", "5"), wanting("b", "5")])
        assert placements(cluster) == {"a": "node-1", "b": None}
