import contextlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeling import Cluster
from tests.controllers.widgets import widget, widgets
from tests.support.api import Api
from tests.support.objects import condition, deployment, is_ready, named, names, owned_by, pod
from tests.support.programs import kubectl_for
from tests.support.waiting import eventually

WEB = {"app": "web"}
COUNTS = ("expectedPods", "desiredHealthy", "currentHealthy", "disruptionsAllowed")


def budget(name="web", **spec):
    kind = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    return kind | named(name) | {"spec": {"selector": {"matchLabels": WEB}} | spec}


class Place:
    """A namespace whose pods no kubelet looks after."""

    def __init__(self, api, namespace):
        self.api = api
        self.pods = f"/api/v1/namespaces/{namespace}/pods"
        self.budgets = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"

    def add_pods(self, *names, **state):
        for name in names:
            self.api.post(self.pods, pod(name, labels=WEB, nodeName="somewhere")).ok()
            self.report(name, **state)

    def report(self, name, phase="Running", ready=True):
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
        self.api.patch(f"{self.pods}/{name}/status", {"status": status}).ok()

    def protect(self, counts, **spec):
        self.api.post(self.budgets, budget(**spec)).ok()
        return self.wait_for(counts)

    def wait_for(self, counts):
        def reached():
            found = self.api.get(f"{self.budgets}/web").ok()
            assert tuple(found["status"][count] for count in COUNTS) == counts
            return condition(found, "DisruptionAllowed")

        return eventually(reached)

    def evict(self, name, options=None, **query):
        body = named(name) | {"deleteOptions": options}
        return self.api.post(f"{self.pods}/{name}/eviction", body, **query)


@pytest.fixture
def place(api, namespace):
    return Place(api, namespace)


def test_pods_are_evicted_only_while_the_budget_lasts(api, place):
    place.add_pods("a", "b")
    assert place.protect((2, 1, 2, 1), minAvailable=1)["reason"] == "SufficientPods"
    assert place.evict("a", {"gracePeriodSeconds": 99}).ok()["code"] == 201
    evicted = api.get(f"{place.pods}/a").ok()
    assert evicted["metadata"]["deletionGracePeriodSeconds"] == 99
    assert condition(evicted, "DisruptionTarget")["reason"] == "EvictionByEvictionAPI"
    assert place.wait_for((2, 1, 1, 0))["reason"] == "InsufficientPods"
    refusal = place.evict("b")
    assert (refusal.code, refusal.body["reason"]) == (429, "TooManyRequests")
    message = "The disruption budget web needs 1 healthy pods and has 1 currently"
    assert refusal.body["details"] == {
        "causes": [{"reason": "DisruptionBudget", "message": message}]
    }


def test_evictions_that_race_cannot_overdraw_a_budget(place):
    place.add_pods(*"abcdef")
    place.protect((6, 4, 6, 2), minAvailable=4)
    with ThreadPoolExecutor(6) as pool:
        assert Counter(reply.code for reply in pool.map(place.evict, "abcdef")) == {201: 2, 429: 4}


def test_a_dry_run_changes_nothing(api, place):
    place.add_pods("a")
    place.protect((1, 0, 1, 1), minAvailable=0)
    before = api.items(place.pods), api.items(place.budgets)
    place.evict("a", dryRun="All").ok()
    place.evict("a", {"dryRun": ["All"]}).ok()
    assert (api.items(place.pods), api.items(place.budgets)) == before


def test_older_clients_may_evict_in_the_beta_version(api, place):
    place.add_pods("a")
    body = {"apiVersion": "policy/v1beta1", "kind": "Eviction"} | named("a")
    api.post(f"{place.pods}/a/eviction", body).ok()
    assert "deletionTimestamp" in api.get(f"{place.pods}/a").ok()["metadata"]


def test_an_eviction_must_be_of_the_pod_that_it_means(api, place):
    place.add_pods("a")
    assert place.evict("absent").code == 404
    assert place.evict("a", {"preconditions": {"uid": "another"}}).code == 409
    assert api.post(f"{place.pods}/a/eviction", named("b")).body["message"] == (
        "name in URL does not match name in Eviction object"
    )
    assert "deletionTimestamp" not in api.get(f"{place.pods}/a").ok()["metadata"]


@pytest.mark.parametrize(
    ("wanted", "policy", "phase", "code"),
    [
        (2, None, "Running", 429),
        (1, None, "Running", 201),
        (2, "AlwaysAllow", "Running", 201),
        (2, None, "Pending", 201),
        (2, None, "Failed", 201),
    ],
)
def test_an_unready_pod_goes_as_the_policy_says(place, wanted, policy, phase, code):
    place.add_pods("well")
    place.add_pods("ill", phase=phase, ready=False)
    place.protect((2, wanted, 1, 0), minAvailable=wanted, unhealthyPodEvictionPolicy=policy)
    assert place.evict("ill").code == code


def test_a_pod_under_two_budgets_cannot_be_evicted(api, place):
    place.add_pods("a")
    for name in ("one", "two"):
        api.post(place.budgets, budget(name, minAvailable=0)).ok()
    refusal = place.evict("a")
    assert refusal.code == 500
    assert "more than one PodDisruptionBudget" in refusal.body["message"]


def test_a_percentage_is_of_the_replicas_that_are_wanted(api, apps, place):
    api.post(f"{apps}/deployments", deployment("web", replicas=3, pod_spec={"nodeName": "n"})).ok()
    eventually(lambda: len(api.items(place.pods)) == 3)
    for name in names(api.items(place.pods)):
        place.report(name)
    place.protect((3, 1, 3, 2), maxUnavailable="50%")
    api.patch(f"{apps}/deployments/web", {"spec": {"replicas": 6}}).ok()
    place.wait_for((6, 3, 3, 0))


def test_a_budget_that_cannot_be_worked_out_allows_nothing(api, core, place):
    owner = api.post(f"{core}/configmaps", named("owner")).ok()
    place.add_pods("a")
    references = [owned_by(owner, controller=True)]
    api.patch(f"{place.pods}/a", {"metadata": {"ownerReferences": references}}).ok()
    failure = place.protect((0, 0, 0, 0), maxUnavailable=1)
    assert (failure["reason"], failure["message"]) == (
        "SyncFailed",
        "configmaps does not implement the scale subresource",
    )
    refusal = place.evict("a")
    assert (refusal.code, refusal.headers["Retry-After"]) == (429, "10")
    assert refusal.body["details"]["causes"][0]["message"] == (
        "The disruption budget web is still being processed by the server."
    )


def test_budgets_are_listed_with_their_bounds(api, place, kubectl):
    place.protect((0, 0, 0, 0), maxUnavailable="10%")
    header, row = kubectl("get", "pdb").stdout.splitlines()
    assert header == "NAME   MIN AVAILABLE   MAX UNAVAILABLE   ALLOWED DISRUPTIONS   AGE"
    assert row.split()[:4] == ["web", "N/A", "10%", "0"]


def test_a_pod_that_outlives_its_eviction_counts_again(cluster):
    cluster.apply([pod("a", labels=WEB), budget(minAvailable=0)])
    cluster.settle()
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        place, now = Place(api, "default"), cluster.get("pods", "a")["status"]["startTime"]
        mark = {"type": "DisruptionTarget", "status": "True", "lastTransitionTime": now}
        api.patch(f"{place.pods}/a/status", {"status": {"conditions": [mark]}}, "strategic").ok()
        api.patch(f"{place.budgets}/web/status", {"status": {"disruptedPods": {"a": now}}}).ok()
        cluster.advance(seconds=119)
        place.wait_for((1, 0, 0, 0))
        cluster.advance(seconds=2)
        place.wait_for((1, 0, 1, 1))
    assert condition(cluster.get("pods", "a"), "DisruptionTarget")["status"] == "False"


def test_a_custom_controller_is_asked_through_its_scale(cluster):
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    cluster.apply(widgets(subresources={"scale": scale}))
    cluster.settle()
    cluster.apply(widget("web", size=3))
    references = [owned_by(cluster.get("widgets", "web"), controller=True)]
    cluster.apply([pod("a") | named("a", labels=WEB, ownerReferences=references)])
    cluster.apply(budget(maxUnavailable=1))
    cluster.settle()
    cluster.apply(widget("web", size=5))
    cluster.settle()
    assert cluster.get("pdb", "web")["status"]["desiredHealthy"] == 4


def test_kubectl_drains_a_node():
    with Cluster(nodes=2) as cluster:
        quick = {"terminationGracePeriodSeconds": 1}
        cluster.apply([deployment("web", replicas=2, pod_spec=quick), budget(minAvailable=1)])
        cluster.settle()
        assert "evicted" in kubectl_for(cluster.kubeconfig)("drain", "node-1").stdout
        cluster.settle()
        pods = cluster.list("pods")
        assert [(each["spec"]["nodeName"], is_ready(each)) for each in pods] == [
            ("node-2", True)
        ] * 2
