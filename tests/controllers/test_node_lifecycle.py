import contextlib
from datetime import datetime

import pytest

from kubeling import Cluster
from kubeling.controllers import pod_gc
from tests.support.api import Api
from tests.support.objects import condition, deployment, is_ready, named, names, pod
from tests.support.waiting import eventually

NODE = {"apiVersion": "v1", "kind": "Node"}
TTL = "node.alpha.kubernetes.io/ttl"


def evicting(cluster):
    """The NoExecute taint of each node that has one."""
    return {
        node["metadata"]["name"]: taint["key"].removeprefix("node.kubernetes.io/")
        for node in cluster.list("nodes")
        for taint in node["spec"].get("taints", ())
        if taint["effect"] == "NoExecute"
    }


def disruption(pod):
    return condition(pod, "DisruptionTarget").get("reason")


def readiness(status):
    return {"status": {"conditions": [{"type": "Ready", "status": status}]}}


def test_a_node_is_tainted_as_its_conditions_say(api, unique, request):
    path = f"/api/v1/nodes/{unique}"

    def taints():
        found = api.get(path).ok()["spec"]["taints"]
        keys = (taint["key"] for taint in found if taint["effect"] == "NoSchedule")
        return {key.removeprefix("node.kubernetes.io/") for key in keys}

    def report(**states):
        conditions = [{"type": type_, "status": status} for type_, status in states.items()]
        api.patch(f"{path}/status", {"status": {"conditions": conditions}}).ok()

    own = {"key": "own", "effect": "NoSchedule"}
    created = api.post("/api/v1/nodes", named(unique) | {"spec": {"taints": [own]}}).ok()
    request.addfinalizer(lambda: api.delete(path))
    assert created["spec"]["taints"] == [own, own | {"key": "node.kubernetes.io/not-ready"}]
    report(Ready="False", DiskPressure="True", PIDPressure="False")
    eventually(lambda: taints() == {"own", "not-ready", "disk-pressure"})
    report(Ready="Unknown", NetworkUnavailable="True")
    eventually(lambda: taints() == {"own", "unreachable", "network-unavailable"})
    report(Ready="True")
    api.patch(path, {"spec": {"unschedulable": True}}).ok()
    eventually(lambda: taints() == {"own", "unschedulable"})


def test_pods_leave_a_dead_node_after_their_toleration(cluster):
    cluster.apply(deployment("web", replicas=3))
    cluster.advance(days=1)
    (stranded,) = names(cluster.list("pods", fields="spec.nodeName=node-1"))
    cluster.fail_node("node-1")
    cluster.advance(49)
    assert is_ready(cluster.get("nodes", "node-1"))
    cluster.advance(1)
    silence = {
        (c["status"], c["reason"]) for c in cluster.get("nodes", "node-1")["status"]["conditions"]
    }
    assert silence == {("Unknown", "NodeStatusUnknown")}
    assert evicting(cluster) == {"node-1": "unreachable"}
    assert not is_ready(cluster.get("pods", stranded))
    with cluster.fork() as copy:
        copy.recover_node("node-1")
        copy.advance(minutes=6)
        assert is_ready(copy.get("pods", stranded))
        assert "taints" not in copy.get("nodes", "node-1")["spec"]
        assert "Cancelling deletion of Pod" in str(copy.list("events"))
    cluster.advance(299)
    assert len(cluster.list("pods")) == 3
    cluster.advance(1)
    assert disruption(cluster.get("pods", stranded)) == "DeletionByTaintManager"
    ready = [each["spec"]["nodeName"] for each in cluster.list("pods") if is_ready(each)]
    assert (len(ready), set(ready)) == (3, {"node-2", "node-3"})
    cluster.recover_node("node-1")
    cluster.advance(minutes=1)
    assert stranded not in names(cluster.list("pods"))


def test_a_quiet_year_costs_one_heartbeat(cluster):
    def lease():
        return cluster.get("leases", "node-1", namespace="kube-node-lease")

    cluster.advance(days=1)
    before = int(lease()["metadata"]["resourceVersion"])
    cluster.advance(days=365)
    assert int(lease()["metadata"]["resourceVersion"]) - before < 20
    assert datetime.fromisoformat(lease()["spec"]["renewTime"]) == cluster.now
    assert "NodeNotReady" not in str(cluster.list("events"))


def test_a_node_stays_ready_for_as_long_as_its_lease_is_renewed(cluster):
    cluster.apply([NODE | named("mute"), NODE | named("guest") | readiness("True")])
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"} | named("guest")
    for second in range(3):
        cluster.advance(40)
        spec = {"renewTime": f"1999-01-01T00:00:0{second}.000000Z", "leaseDurationSeconds": 999}
        cluster.apply(lease | {"spec": spec}, namespace="kube-node-lease")
    assert is_ready(cluster.get("nodes", "guest"))
    assert condition(cluster.get("nodes", "mute"), "Ready")["reason"] == "NodeStatusNeverUpdated"
    cluster.advance(50)
    assert evicting(cluster) == {"mute": "unreachable", "guest": "unreachable"}


def test_evictions_are_paced_and_stop_when_too_much_has_failed():
    def fail(*numbers, seconds):
        for number in numbers:
            cluster.fail_node(f"node-{number}")
        cluster.advance(seconds)
        return len(evicting(cluster))

    with Cluster(nodes=7, clock="virtual") as cluster:
        assert [fail(1, 2, 3, seconds=50), fail(seconds=10), fail(seconds=10)] == [1, 2, 3]
        assert fail(4, seconds=3600) == 3
        assert fail(5, 6, 7, seconds=3600) == 0
        cluster.apply(NODE | named("node-7", labels={"topology.kubernetes.io/zone": "other"}))
        cluster.recover_node("node-7")
        assert fail(seconds=50) == 6


def test_a_large_zone_that_is_mostly_down_loses_a_node_every_hundred_seconds():
    with Cluster(nodes=101, clock="virtual") as cluster:
        ttl = {each["metadata"]["annotations"][TTL] for each in cluster.list("nodes")}
        assert ttl == {"15"}
        for number in range(1, 61):
            cluster.fail_node(f"node-{number}")
        cluster.advance(50 + 200)
        assert len(evicting(cluster)) == 3


def test_each_node_gets_a_pod_range_of_its_own(cluster):
    wide = {"spec": {"podCIDR": "10.244.4.0/23"}}
    by_kubelet = {"status": {"nodeInfo": {"kubeletVersion": "v1.34.3"}}}
    cluster.apply([NODE | named("wide") | wide, NODE | named("y"), NODE | named("x") | by_kubelet])
    cluster.settle()
    assert ["podCIDR" in cluster.get("nodes", name)["spec"] for name in "xy"] == [True, False]
    cluster.advance(10)
    ranges = [cluster.get("nodes", name)["spec"]["podCIDRs"] for name in "xy"]
    assert ranges == [["10.244.3.0/24"], ["10.244.6.0/24"]]


@pytest.fixture
def node(api, unique):
    """A ready one, with no kubelet. It has the name of the test's namespace."""
    path = f"/api/v1/nodes/{unique}"
    api.post("/api/v1/nodes", named(unique)).ok()
    api.patch(f"{path}/status", readiness("True")).ok()
    eventually(lambda: TTL in api.get(path).ok()["metadata"].get("annotations", ()))
    yield path
    api.delete(f"/api/v1/namespaces/{unique}/pods", gracePeriodSeconds=0)
    api.delete(path)


def test_a_no_execute_taint_evicts_each_pod_when_its_toleration_ends(api, core, node, unique):
    def doomed():
        pods = api.items(f"{core}/pods")
        going = (each for each in pods if "deletionTimestamp" in each["metadata"])
        return {each["metadata"]["name"]: disruption(each) for each in going}

    taint = {"key": "repair", "effect": "NoExecute"}
    patience = {"none": [], "brief": [taint | {"tolerationSeconds": 1}], "endless": [taint]}
    for name, tolerations in patience.items():
        api.post(f"{core}/pods", pod(name, nodeName=unique, tolerations=tolerations)).ok()
    api.patch(node, {"spec": {"taints": [taint]}}).ok()
    eventually(lambda: doomed() == dict.fromkeys(("none", "brief"), "DeletionByTaintManager"))
    told = f"Marking for deletion Pod {unique}/none"
    eventually(lambda: told in [event["message"] for event in api.items(f"{core}/events")])


FIRST, SECOND = ({"key": key, "effect": "NoExecute"} for key in ("first", "second"))


def tolerating(first, second):
    return [FIRST | {"tolerationSeconds": first}, SECOND | {"tolerationSeconds": second}]


def test_a_second_taint_does_not_bring_an_eviction_forward(api, core, node, unique):
    def is_doomed(name):
        return "deletionTimestamp" in api.get(f"{core}/pods/{name}").ok()["metadata"]

    patience = {"a": tolerating(600, 1), "timer": tolerating(2, 2), "witness": [FIRST]}
    patience["later-timer"] = [FIRST, SECOND | {"tolerationSeconds": 2}]
    for name, tolerations in patience.items():
        api.post(f"{core}/pods", pod(name, nodeName=unique, tolerations=tolerations)).ok()
    api.patch(node, {"spec": {"taints": [FIRST]}}).ok()
    eventually(lambda: is_doomed("timer"))
    api.patch(node, {"spec": {"taints": [FIRST, SECOND]}}).ok()
    eventually(lambda: is_doomed("witness") and is_doomed("later-timer"))
    assert not is_doomed("a")


@pytest.mark.parametrize(("second", "taints"), [(10, [FIRST, SECOND]), (900, [SECOND])])
def test_the_time_of_an_eviction_stands_once_it_is_set(cluster, second, taints):
    cluster.apply(pod("db", nodeName="node-1", tolerations=tolerating(300, second)))
    cluster.patch("nodes", "node-1", {"spec": {"taints": [FIRST]}})
    cluster.advance(100)
    cluster.patch("nodes", "node-1", {"spec": {"taints": taints}})
    cluster.advance(199)
    assert names(cluster.list("pods")) == ["db"]
    cluster.advance(1)
    assert cluster.list("pods") == []


def test_pods_on_a_node_that_is_out_of_service_go_without_their_kubelet(cluster):
    cluster.apply(pod("db", nodeName="node-1"))
    cluster.fail_node("node-1")
    cluster.advance(minutes=1)
    taint = {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        api.patch("/api/v1/nodes/node-1", {"spec": {"taints": [taint]}}).ok()
    cluster.settle()
    assert cluster.list("pods") == []


def test_pods_that_no_kubelet_will_end_are_failed_and_deleted(cluster):
    def held(name, **spec):
        return pod(name, **spec) | named(name, finalizers=["example.com/hold"])

    def phases():
        return {each["metadata"]["name"]: each["status"]["phase"] for each in cluster.list("pods")}

    cluster.apply([held("orphan", nodeName="node-1"), held("unplaced", schedulerName="nobody")])
    cluster.apply(pod("lost", nodeName="nowhere"))
    cluster.settle()
    cluster.delete("nodes", "node-1")
    cluster.delete("pods", "unplaced")
    cluster.advance(39)
    assert phases() == {"orphan": "Running", "unplaced": "Failed", "lost": "Pending"}
    cluster.advance(1)
    assert phases() == {"orphan": "Failed", "unplaced": "Failed"}
    assert disruption(cluster.get("pods", "orphan")) == "DeletionByPodGC"


def test_the_oldest_finished_pods_go_when_there_are_too_many(cluster, monkeypatch):
    monkeypatch.setattr(pod_gc, "_MOST_FINISHED", 2)
    for name in "cab":
        cluster.apply(pod(name, {"kubeling.io/run-for": "1s"}, restartPolicy="Never"))
        cluster.advance(2)
    cluster.advance(20)
    assert names(cluster.list("pods")) == ["a", "b"]


def test_a_crowd_beats_rarely_but_a_node_that_fails_takes_its_promise_back(monkeypatch):
    def promised():
        lease = cluster.get("leases", "node-1", namespace="kube-node-lease")
        return lease["spec"]["leaseDurationSeconds"]

    monkeypatch.setattr("kubeling.kubelet.node.reporter._MOST_BEATS_A_SECOND", 1)
    with Cluster(nodes=20) as cluster:
        assert promised() == 80
        cluster.fail_node("node-1")
        cluster.settle()
        assert promised() == 40
    with Cluster(nodes=20, disable=["controllers"]) as cluster:
        assert promised() == 40


def test_a_terminating_pod_is_marked_as_disrupted_by_a_taint(api, core, node, unique):
    path = f"{core}/pods/going"
    api.post(f"{core}/pods", pod("going", nodeName=unique)).ok()
    api.delete(path).ok()
    api.patch(node, {"spec": {"taints": [FIRST]}}).ok()
    marked = eventually(lambda: condition(api.get(path).ok(), "DisruptionTarget"))
    assert marked["reason"] == "DeletionByTaintManager"
