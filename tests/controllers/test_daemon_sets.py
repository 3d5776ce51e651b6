import contextlib
import itertools

import pytest

from kubeling import Cluster
from tests.support.api import Api
from tests.support.objects import is_ready, named, names, workload
from tests.support.waiting import eventually
from tests.support.workloads import Workload, image_of

NODES = "/api/v1/nodes"


def target(pod):
    required = pod["spec"]["affinity"]["nodeAffinity"][
        "requiredDuringSchedulingIgnoredDuringExecution"
    ]
    (term,) = required["nodeSelectorTerms"]
    return term["matchFields"][0]["values"][0]


class Web(Workload):
    """On three nodes of its own, whose taint keeps everybody else's pods away."""

    def __init__(self, api, namespace):
        super().__init__(api, namespace, "DaemonSet")
        self.pool, self._looks = namespace, itertools.count()
        self.nodes = [f"{namespace}-{index}" for index in range(3)]
        self.reserved = {"key": "reserved", "effect": "NoSchedule"}
        for name in self.nodes:
            node = named(name, labels={"pool": self.pool}) | {"spec": {"taints": [self.reserved]}}
            api.post(NODES, node).ok()

    def create(self, **options):
        keys = ("reserved", "node.kubernetes.io/not-ready")
        tolerations = [{"key": key, "operator": "Exists"} for key in keys]
        self.post({"nodeSelector": {"pool": self.pool}, "tolerations": tolerations}, **options)
        self.finish()

    def finish(self):
        def counts():
            status = self.status()
            return {
                status.get("updatedNumberScheduled"),
                status.get("numberAvailable"),
                len(self.pods()),
            }

        self.run_until(lambda: counts() == {3})

    def images(self):
        return sorted(map(image_of, self.pods()))

    def taint(self, node, *effects):
        taints = [self.reserved, *({"key": "trouble", "effect": effect} for effect in effects)]
        self.api.patch(f"{NODES}/{node}", {"spec": {"taints": taints}}).ok()

    def look_again(self):
        """A change of a node wakes Kubernetes' controller only for pods that are bound to it."""
        self.api.patch(self.path, {"metadata": {"labels": {"at": str(next(self._looks))}}}).ok()


@pytest.fixture
def web(api, namespace):
    web = Web(api, namespace)
    yield web
    api.delete(NODES, labelSelector=f"pool={namespace}").ok()


def test_pods_follow_the_labels_and_taints_of_nodes(api, web):
    web.create()
    assert sorted(map(target, web.pods())) == web.nodes
    tolerated = {each["key"].rpartition("/")[2] for each in web.pods()[0]["spec"]["tolerations"]}
    assert tolerated >= {"unreachable", "unschedulable", "disk-pressure", "pid-pressure"}
    api.delete(f"{NODES}/{web.nodes[2]}").ok()
    web.taint(web.nodes[0], "NoSchedule")
    web.taint(web.nodes[1], "NoExecute")
    eventually(lambda: web.look_again() or list(map(target, web.pods())) == web.nodes[:1])
    counts = {"desiredNumberScheduled": 0, "currentNumberScheduled": 0, "numberMisscheduled": 1}
    eventually(lambda: web.status() == counts | {"numberReady": 0, "observedGeneration": 1})
    web.taint(web.nodes[0])
    eventually(lambda: web.look_again() or web.status()["numberReady"] == 1)
    web.change(template={"spec": {"nodeSelector": {"disk": "none"}}})
    eventually(lambda: not web.pods())


def test_a_rolling_update_keeps_to_max_unavailable_and_can_be_undone(web, kubectl):
    web.create(updateStrategy={"rollingUpdate": {"maxUnavailable": "34%"}})
    web.use("app:2")
    eventually(lambda: web.status().get("updatedNumberScheduled") == 2)
    assert web.images() == ["app:1", "app:2", "app:2"]
    spared = names(filter(is_ready, web.pods()))
    kubectl("rollout", "undo", "daemonset/web")
    web.finish()
    assert web.images() == ["app:1"] * 3
    assert set(spared) < set(names(web.pods()))
    assert web.revisions() == {2: "app:2", 3: "app:1"}


def test_a_surge_starts_the_new_pod_before_the_old_one_goes(web):
    bounds = {"maxSurge": 1, "maxUnavailable": 0}
    web.create(updateStrategy={"rollingUpdate": bounds}, revisionHistoryLimit=0)
    web.use("app:2")
    eventually(lambda: web.images() == ["app:1"] * 3 + ["app:2"])
    web.make_ready()
    eventually(lambda: web.images() == ["app:1"] * 2 + ["app:2"] * 2)
    web.finish()
    eventually(lambda: web.revisions() == {2: "app:2"})


def test_on_delete_updates_only_pods_that_are_deleted_or_have_failed(api, core, web):
    web.create(updateStrategy={"type": "OnDelete"})
    web.use("app:2")
    web.status()
    deleted, failed, _ = names(web.pods())
    api.delete(f"{core}/pods/{deleted}").ok()
    api.patch(f"{core}/pods/{failed}/status", {"status": {"phase": "Failed"}}).ok()
    eventually(lambda: web.images() == ["app:1", "app:2", "app:2"])
    assert failed in eventually(lambda: web.events("FailedDaemonPod"))[0]


def test_a_pod_that_keeps_failing_is_replaced_ever_more_slowly(cluster):
    def fail_and_wait():
        (name,) = names(cluster.list("pods"))
        api.patch(
            f"/api/v1/namespaces/default/pods/{name}/status", {"status": {"phase": "Failed"}}
        ).ok()
        cluster.settle()
        waited = 0
        while name in names(cluster.list("pods")) and waited < 10:
            cluster.advance(1)
            waited += 1
        return waited

    only = {"nodeSelector": {"kubernetes.io/hostname": "node-1"}, "schedulerName": "nobody"}
    cluster.apply(workload("DaemonSet", "web", pod_spec=only))
    cluster.settle()
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        assert [fail_and_wait() for _ in range(5)] == [0, 1, 2, 4, 8]


def test_each_node_runs_its_own_pod_even_when_it_is_lost(cluster):
    cluster.apply(workload("DaemonSet", "web"))
    cluster.settle()
    before = {pod["spec"]["nodeName"]: pod["metadata"]["name"] for pod in cluster.list("pods")}
    assert sorted(before) == ["node-1", "node-2", "node-3"]
    cluster.fail_node("node-1")
    cluster.advance(minutes=10)
    assert names(cluster.list("pods")) == sorted(before.values())
    # No daemon tolerates the lost node's NoSchedule taint, so the pod that stays is misscheduled.
    status = cluster.get("daemonsets", "web")["status"]
    assert (status["currentNumberScheduled"], status["numberMisscheduled"]) == (2, 1)


def test_a_pod_comes_and_goes_with_the_label_of_its_node(cluster):
    cluster.apply(workload("DaemonSet", "web", pod_spec={"nodeSelector": {"disk": "fast"}}))
    for disk, nodes in (("fast", ["node-2"]), ("slow", [])):
        cluster.settle()
        cluster.apply({"apiVersion": "v1", "kind": "Node"} | named("node-2", labels={"disk": disk}))
        cluster.settle()
        assert [pod["spec"]["nodeName"] for pod in cluster.list("pods")] == nodes


def test_of_two_outdated_pods_on_a_node_the_available_one_stays():
    strategy = {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}
    with Cluster(nodes=8, clock="virtual", seed=1) as cluster:
        for image, ready in (("a", "true"), ("b", "false"), ("c", "false")):
            options = {"annotations": {"kubeling.io/ready": ready}, "updateStrategy": strategy}
            cluster.apply(workload("DaemonSet", "web", image=image, **options))
            cluster.settle()
        assert sorted(map(image_of, cluster.list("pods"))) == ["a"] * 8 + ["c"] * 8
