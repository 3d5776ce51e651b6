import json

import pytest

from tests.support.objects import config_map, container, named, names, owned_by, pod, workload
from tests.support.waiting import eventually
from tests.support.workloads import Workload, image_of, owners

DATA = named("data") | {
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
}


class Web(Workload):
    def create(self, replicas=1, **options):
        self.post(replicas=replicas, **options)
        self.run_until(lambda: self.status().get("readyReplicas") == replicas)

    def images(self):
        return {each["metadata"]["name"]: image_of(each) for each in self.pods()}

    def claims(self):
        found = self.api.items(f"{self.core}/persistentvolumeclaims")
        return {each["metadata"]["name"]: owners(each) for each in found}

    def uids(self):
        return [each["metadata"]["uid"] for each in self.pods()]


@pytest.fixture
def web(api, namespace):
    return Web(api, namespace, "StatefulSet")


def test_pods_come_in_order_and_go_in_reverse(api, core, web):
    web.post(replicas=3)
    for made in (["web-0"], ["web-0", "web-1"], ["web-0", "web-1", "web-2"]):
        eventually(lambda made=made: web.status()["replicas"] == len(made))
        assert names(web.pods()) == made
        web.make_ready()
    api.patch(f"{core}/pods/web-2", {"metadata": {"finalizers": ["example.com/hold"]}}).ok()
    web.change(replicas=0)
    eventually(lambda: web.status().get("currentReplicas") == 2)
    assert names(web.pods()) == ["web-0", "web-1", "web-2"]
    api.patch(f"{core}/pods/web-2", {"metadata": {"finalizers": None}}).ok()
    eventually(lambda: not web.pods())
    eventually(
        lambda: "delete Pod web-0 in StatefulSet web successful" in web.events("SuccessfulDelete")
    )


def test_a_pod_has_the_identity_of_its_ordinal(web):
    web.post(
        replicas=2,
        podManagementPolicy="Parallel",
        ordinals={"start": 5},
        serviceName="front",
        volumeClaimTemplates=[DATA],
        pod_spec={"containers": [container(command=["a && <b> é"])]},
    )
    eventually(lambda: web.status()["replicas"] == 2)
    first = web.pods()[0]
    assert first["metadata"]["labels"] == {
        "app": "web",
        "apps.kubernetes.io/pod-index": "5",
        "controller-revision-hash": "web-7d7d6c5d68",
        "statefulset.kubernetes.io/pod-name": "web-5",
    }
    assert (first["spec"]["hostname"], first["spec"]["subdomain"]) == ("web-5", "front")
    assert first["spec"]["volumes"][0]["persistentVolumeClaim"] == {"claimName": "data-web-5"}
    assert web.claims() == {"data-web-5": [], "data-web-6": []}


def test_a_rollout_goes_down_to_the_partition_one_pod_at_a_time(api, core, web):
    web.create(3, updateStrategy={"rollingUpdate": {"partition": 1}})
    web.use("app:2")
    eventually(lambda: web.status().get("updatedReplicas") == 1)
    assert web.images() == {"web-0": "app:1", "web-1": "app:1", "web-2": "app:2"}
    web.run_until(lambda: web.status().get("updatedReplicas") == 2)
    api.delete(f"{core}/pods/web-0").ok()
    web.run_until(lambda: web.images() == {"web-0": "app:1", "web-1": "app:2", "web-2": "app:2"})
    web.change(updateStrategy={"rollingUpdate": {"partition": 0}})
    web.run_until(lambda: (status := web.status())["currentRevision"] == status["updateRevision"])
    assert set(web.images().values()) == {"app:2"}


def test_on_delete_updates_only_pods_that_are_deleted_or_have_failed(api, core, web):
    web.create(3, updateStrategy={"type": "OnDelete"}, podManagementPolicy="Parallel")
    web.use("app:2")
    web.status()
    api.delete(f"{core}/pods/web-0").ok()
    api.patch(f"{core}/pods/web-1/status", {"status": {"phase": "Failed"}}).ok()
    eventually(lambda: web.images() == {"web-0": "app:2", "web-1": "app:2", "web-2": "app:1"})


def test_undo_to_the_current_revision_is_skipped_whatever_the_template_holds(web, kubectl):
    web.create()
    note = {"metadata": {"annotations": {"note": 'a && b <c> \u2028\u2029 é "\\ \t\x7f'}}}
    kubectl("patch", "statefulset/web", "--patch", json.dumps({"spec": {"template": note}}))
    eventually(lambda: 2 in web.revisions())
    assert "skipped" in kubectl("rollout", "undo", "statefulset/web", "--to-revision=2").stdout


def test_undo_renumbers_a_revision_and_old_ones_are_pruned(web, kubectl):
    web.create(revisionHistoryLimit=1, updateStrategy={"type": "RollingUpdate"})
    for image in ("app:2", "app:3"):
        web.use(image)
        web.run_until(lambda: (s := web.status())["currentRevision"] == s["updateRevision"])
    eventually(lambda: web.revisions() == {2: "app:2", 3: "app:3"})
    assert "app:2" in kubectl("rollout", "history", "statefulset/web", "--revision=2").stdout
    assert "skipped" in kubectl("rollout", "undo", "statefulset/web", "--to-revision=3").stdout
    kubectl("rollout", "undo", "statefulset/web")
    web.run_until(lambda: web.images() == {"web-0": "app:2"})
    assert web.revisions() == {3: "app:3", 4: "app:2"}


def test_claims_follow_the_retention_policy(api, web):
    web.create(3, volumeClaimTemplates=[DATA])
    web.change(replicas=2)
    eventually(lambda: len(web.pods()) == 2)
    policy = {"whenScaled": "Delete", "whenDeleted": "Delete"}
    web.change(persistentVolumeClaimRetentionPolicy=policy, replicas=1)
    eventually(lambda: web.claims() == {"data-web-0": [("StatefulSet", "web")], "data-web-2": []})
    api.delete(web.path).ok()
    eventually(lambda: web.claims() == {"data-web-2": []})


def test_a_pod_that_is_lost_while_its_scale_down_is_blocked_keeps_its_claim(api, core, web):
    policy = {"whenScaled": "Delete"}
    web.create(2, volumeClaimTemplates=[DATA], persistentVolumeClaimRetentionPolicy=policy)
    api.patch(f"{core}/pods/web-0/status", {"status": {"conditions": []}}).ok()
    eventually(lambda: web.status().get("readyReplicas") == 1)
    web.change(replicas=1)
    web.status()
    assert web.claims() == {"data-web-0": [], "data-web-1": []}
    api.delete(f"{core}/pods/web-1").ok()
    web.run_until(lambda: web.status()["replicas"] == web.status().get("readyReplicas") == 1)
    assert web.claims() == {"data-web-0": [], "data-web-1": []}


def test_a_claim_template_with_a_controller_of_its_own_keeps_it(api, core, web):
    keeper = api.post(f"{core}/configmaps", config_map("keeper")).ok()
    template = DATA | named("data", ownerReferences=[owned_by(keeper, controller=True)])
    policy = {"whenDeleted": "Delete"}
    web.create(volumeClaimTemplates=[template], persistentVolumeClaimRetentionPolicy=policy)
    assert web.claims() == {"data-web-0": [("ConfigMap", "keeper")]}
    eventually(lambda: web.events("ConflictingController"))


def test_a_successor_adopts_pods_and_history_without_a_restart(api, core, web):
    web.create(2)
    api.post(f"{core}/pods", pod("web-x", labels={"app": "web"})).ok()
    before = web.uids()
    api.delete(web.path, propagationPolicy="Orphan").ok()
    eventually(lambda: api.get(web.path).code == 404)
    web.create(2)
    assert (web.uids(), web.revisions()) == (before, {1: "app:1"})
    assert list(map(owners, web.pods())) == [[("StatefulSet", "web")]] * 2 + [[]]


def test_the_next_pod_waits_for_min_ready_seconds(cluster):
    cluster.apply(workload("StatefulSet", "web", replicas=3, minReadySeconds=10))
    cluster.advance(19)
    assert names(cluster.list("pods")) == ["web-0", "web-1"]
    cluster.advance(1)
    status = cluster.get("statefulsets", "web")["status"]
    assert (status["readyReplicas"], status["availableReplicas"]) == (3, 2)


def test_a_name_that_a_stranger_holds_is_taken_once_it_is_free(cluster):
    cluster.apply([pod("web-0"), workload("StatefulSet", "web")])
    cluster.advance(minutes=10)
    cluster.delete("pods", "web-0")
    cluster.settle()
    assert owners(cluster.get("pods", "web-0")) == [("StatefulSet", "web")]
