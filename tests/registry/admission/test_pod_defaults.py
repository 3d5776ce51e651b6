import pytest

from kubeling.machinery.errors import Forbidden
from tests.support.objects import named, pod

RUNTIME_CLASSES = "/apis/node.k8s.io/v1/runtimeclasses"
NOT_READY, UNREACHABLE = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"


def try_pod(api, core, **spec):
    return api.post(f"{core}/pods", pod("web", **spec), dryRun="All")


def test_a_pod_gets_the_priority_of_its_class(api, core):
    plain = try_pod(api, core).ok()["spec"]
    assert (plain["priority"], plain["preemptionPolicy"]) == (0, "PreemptLowerPriority")
    critical = try_pod(api, core, priorityClassName="system-node-critical").ok()["spec"]
    assert critical["priority"] == 2000001000


def test_a_pod_may_not_choose_its_priority(api, core):
    assert try_pod(api, core, priority=7).body["message"] == (
        'pods "web" is forbidden: the integer value of priority (7) must not be provided in pod '
        "spec; priority admission controller computed 0 from the given PriorityClass name"
    )
    assert "PreemptionPolicy (Never)" in try_pod(api, core, preemptionPolicy="Never").text
    nameless = pod("", priorityClassName="none") | {"metadata": {"generateName": "web-"}}
    assert api.post(f"{core}/pods", nameless).body["message"] == (
        'pods "web-" is forbidden: no PriorityClass with name none was found'
    )


def test_an_update_that_omits_what_admission_added_keeps_it(api, core):
    stored = api.post(f"{core}/pods", pod("web")).ok()
    omitted = dict.fromkeys(("priority", "preemptionPolicy", "tolerations"))
    assert api.patch(f"{core}/pods/web", {"spec": omitted}).ok()["spec"] == stored["spec"]


def test_the_default_class_applies_and_has_no_rival(cluster):
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "globalDefault": True}
    cluster.apply([kind | named("usual") | {"value": 5}, pod("web")])
    spec = cluster.get("pods", "web")["spec"]
    assert (spec["priorityClassName"], spec["priority"]) == ("usual", 5)
    with pytest.raises(Forbidden, match="usual is already marked as default"):
        cluster.apply(kind | named("rival") | {"value": 6})


def test_a_pod_tolerates_a_failed_node_for_five_minutes_unless_it_says_otherwise(api, core):
    def waits(*given):
        tolerations = try_pod(api, core, tolerations=given).ok()["spec"]["tolerations"]
        return [(each.get("key"), each.get("tolerationSeconds")) for each in tolerations]

    own = {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 9}
    assert waits() == [(NOT_READY, 300), (UNREACHABLE, 300)]
    assert waits(own) == [(UNREACHABLE, 9), (NOT_READY, 300)]
    assert waits({"operator": "Exists"}) == [(None, None)]
    assert len(waits({"operator": "Exists", "effect": "NoSchedule"})) == 3


@pytest.fixture
def sandboxed(api, unique):
    scheduling = {
        "nodeSelector": {"sandbox": "yes"},
        "tolerations": [{"key": "sandbox", "operator": "Exists"}],
    }
    overhead = {"podFixed": {"cpu": "250m"}}
    class_ = named(unique) | {"handler": "kata", "overhead": overhead, "scheduling": scheduling}
    api.post(RUNTIME_CLASSES, class_).ok()
    yield unique
    api.delete(f"{RUNTIME_CLASSES}/{unique}")


def test_a_pod_gets_the_overhead_and_the_placement_of_its_runtime_class(api, core, sandboxed):
    narrower = {"key": "sandbox", "operator": "Equal", "value": "kata", "effect": "NoSchedule"}
    own = {"nodeSelector": {"disk": "ssd"}, "tolerations": [narrower]}
    spec = try_pod(api, core, runtimeClassName=sandboxed, **own).ok()["spec"]
    assert spec["overhead"] == {"cpu": "250m"}
    assert spec["nodeSelector"] == {"disk": "ssd", "sandbox": "yes"}
    assert [each["key"] for each in spec["tolerations"]] == [NOT_READY, UNREACHABLE, "sandbox"]
    assert spec["tolerations"][-1]["operator"] == "Exists"


def test_a_pod_may_not_contradict_its_runtime_class(api, core, sandboxed):
    def why(**spec):
        return try_pod(api, core, **spec).body["message"].removeprefix('pods "web" is forbidden: ')

    assert why(runtimeClassName="none") == 'pod rejected: RuntimeClass "none" not found'
    assert why(overhead={"cpu": "1"}) == (
        "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead"
    )
    assert why(runtimeClassName=sandboxed, overhead={"cpu": "1"}) == (
        "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead"
    )
    assert why(runtimeClassName=sandboxed, nodeSelector={"sandbox": "no"}) == (
        "conflict: runtimeClass.scheduling.nodeSelector[sandbox] = yes; "
        "pod.spec.nodeSelector[sandbox] = no"
    )
