import pytest

from tests.support.objects import condition, named, names, times_seen
from tests.support.scheduling import complaint, placements, priority_class, wanting

LINGERING = {"finalizers": ["example.com/linger"]}


@pytest.fixture
def full(cluster):
    """Each node of 8 CPUs has two pods of 4."""
    cluster.apply([priority_class(f"p{value}", value) for value in (1, 2, 5, 9)])
    for node, priorities in {"node-1": (2, 2), "node-2": (1, 5), "node-3": (5, 5)}.items():
        for side, priority in zip("ab", priorities, strict=True):
            spec = {"nodeName": node, "priorityClassName": f"p{priority}"}
            cluster.apply(wanting(f"{node}{side}", "4", {"node": node}, **spec))
    cluster.settle()
    return cluster


def keep(cluster, name):
    """As a pod that is slow to stop."""
    cluster.patch("pods", name, {"metadata": LINGERING})


def test_the_least_important_victim_goes_and_is_told_why(full):
    keep(full, "node-2a")
    (urgent,) = full.apply(wanting("urgent", "4", priorityClassName="p9"))
    full.settle()
    mark = condition(full.get("pods", "node-2a"), "DisruptionTarget")
    assert (mark["status"], mark["reason"]) == ("True", "PreemptionByScheduler")
    (event,) = full.list("events", fields="reason=Preempted")
    assert event["message"] == f"Preempted by pod {urgent['metadata']['uid']} on node node-2"
    full.advance(minutes=1)
    assert placements(full)["urgent"] == "node-2"
    assert "nominatedNodeName" not in full.get("pods", "urgent")["status"]


def test_a_disruption_budget_sends_preemption_elsewhere(full):
    spec = {"maxUnavailable": 0, "selector": {"matchLabels": {"node": "node-2"}}}
    full.apply(
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": spec} | named("b")
    )
    full.apply(wanting("urgent", "4", priorityClassName="p9"))
    full.advance(minutes=1)
    assert placements(full)["urgent"] == "node-1"
    assert len(full.list("pods")) == 6


def test_nobody_is_evicted_for_a_pod_that_would_still_be_refused(full):
    full.apply(priority_class("polite", 100, preemptionPolicy="Never"))
    full.apply(wanting("huge", "9", priorityClassName="p9"))
    full.apply(wanting("big", "8", priorityClassName="p2"))
    full.apply(wanting("polite", "4", priorityClassName="polite"))
    assert complaint(full, "huge").endswith("3 Preemption is not helpful for scheduling.")
    assert complaint(full, "big").endswith(
        "available: 1 Insufficient cpu, 2 No preemption victims found for incoming pod."
    )
    assert complaint(full, "polite").endswith("not eligible due to preemptionPolicy=Never.")
    assert full.list("events", fields="reason=Preempted") == []


def test_a_pod_that_outranks_a_nominee_is_not_woken_by_its_own_preemption(configured):
    cluster = configured(nodes=0)
    size = {"capacity": {"cpu": "4", "pods": "9"}}
    cluster.apply({"apiVersion": "v1", "kind": "Node", "status": size} | named("only"))
    cluster.apply([priority_class("high", 5), priority_class("higher", 9)])
    anywhere = {"tolerations": [{"operator": "Exists"}]}
    cluster.apply(wanting("victim", "2", **anywhere))  # with no kubelet, it never stops
    cluster.apply(wanting("first", "4", priorityClassName="high", **anywhere))
    cluster.apply(wanting("second", "4", priorityClassName="higher", **anywhere))
    cluster.advance(5)
    assert names(cluster.list("pods", fields="status.nominatedNodeName=only")) == ["second"]
    failures = cluster.list("events", fields="reason=FailedScheduling,involvedObject.name=second")
    assert [times_seen(event) for event in failures] == [1]


def test_the_room_is_kept_for_the_nominated_pod_until_it_is_outranked(configured):
    cluster = configured(nodes=0)
    size = {"capacity": {"cpu": "4", "pods": "9"}}
    cluster.apply({"apiVersion": "v1", "kind": "Node", "status": size} | named("only"))
    cluster.apply([priority_class("high", 5), priority_class("higher", 9)])
    anywhere = {"tolerations": [{"operator": "Exists"}]}
    cluster.apply(wanting("victim", "2", **anywhere))  # with no kubelet, it never stops
    cluster.settle()
    cluster.apply(wanting("first", "4", priorityClassName="high", **anywhere))
    cluster.apply(wanting("small", "1", **anywhere))
    assert placements(cluster) == {"victim": "only", "first": None, "small": None}
    assert names(cluster.list("pods", fields="status.nominatedNodeName=only")) == ["first"]
    cluster.apply(wanting("second", "4", priorityClassName="higher", **anywhere))
    cluster.settle()
    assert names(cluster.list("pods", fields="status.nominatedNodeName=only")) == ["second"]
    cluster.delete("pods", "second")
    cluster.delete("pods", "first")
    assert placements(cluster)["small"] == "only"
