"""Workloads meet children that another cluster, or an older Kubernetes, has made."""

import pytest

from kubeling.machinery.objects import canonical, deep_copy, uid_of
from tests.support.objects import container, deployment, named, names, pod, replica_set, workload
from tests.support.waiting import eventually
from tests.support.workloads import READY, Workload, image_of, owners

REVISION = "deployment.kubernetes.io/revision"
UNSCHEDULED = {"schedulerName": "nobody"}


def twin(digest, **options):
    """A ReplicaSet of the Deployment `web`, under a hash that the controller would not choose."""
    body = replica_set("web", **options)
    labels = {"app": "web", "pod-template-hash": digest}
    body["spec"]["selector"]["matchLabels"] = labels
    body["spec"]["template"]["metadata"]["labels"] = labels
    return body | named(f"web-{digest}", labels=labels)


@pytest.mark.parametrize("digest", ["0", "zzz"])
def test_of_two_replica_sets_with_one_template_a_deployment_keeps_to_one(api, namespace, digest):
    web = Workload(api, namespace, "Deployment")
    web.post()
    eventually(web.pods)
    api.post(f"{web.apps}/replicasets", twin(digest, pod_spec=UNSCHEDULED)).ok()

    def sizes():
        return sorted(each["spec"]["replicas"] for each in api.items(f"{web.apps}/replicasets"))

    web.run_until(lambda: sizes() == [0, 1] and len(web.pods()) == 1)
    assert web.get()["metadata"]["annotations"][REVISION] in ("1", "2")


def test_of_twins_from_one_second_the_first_by_name_is_current(cluster):
    cluster.apply(deployment("web"))
    cluster.settle()
    cluster.apply([twin("0"), twin("zzz")])
    cluster.settle()
    assert [owners(each) for each in cluster.list("pods")] == [[("ReplicaSet", "web-0")]]
    assert cluster.get("deployments", "web")["metadata"]["annotations"][REVISION] == "2"


def test_another_spelling_of_a_quantity_is_the_same_template(api, namespace):
    def needing(memory):
        return {"containers": [container(resources={"requests": {"memory": memory}})]}

    web = Workload(api, namespace, "Deployment")
    api.post(f"{web.apps}/replicasets", twin("old", pod_spec=UNSCHEDULED | needing("1Gi"))).ok()
    web.post(needing(str(2**30)))
    web.run_until(lambda: web.status().get("updatedReplicas") == 1)
    assert names(api.items(f"{web.apps}/replicasets")) == ["web-old"]


def with_null_timestamp(template):
    """As Kubernetes wrote it until 1.33."""
    template["metadata"]["creationTimestamp"] = None


def without_a_default(template):
    del template["spec"]["containers"][0]["terminationMessagePolicy"]


def old_revision(stored, respell, number=1):
    template = deep_copy(stored["spec"]["template"]) | {"$patch": "replace"}
    respell(template)
    metadata = named("web-old", labels={"app": "web", "controller-revision-hash": "old"})
    body = {"data": {"spec": {"template": template}}, "revision": number}
    return {"apiVersion": "apps/v1", "kind": "ControllerRevision"} | metadata | body


@pytest.mark.parametrize("respell", [with_null_timestamp, without_a_default])
def test_a_stateful_set_keeps_the_pods_of_a_revision_in_an_older_spelling(api, namespace, respell):
    web = Workload(api, namespace, "StatefulSet")
    body = workload("StatefulSet", "web", pod_spec=UNSCHEDULED)
    stored = api.post(f"{web.apps}/statefulsets", body, dryRun="All").ok()
    # Kubernetes can adopt a revision only if its data has the very bytes that Go would write.
    api.post(f"{web.apps}/controllerrevisions", canonical(old_revision(stored, respell))).ok()
    labels = {"app": "web", "controller-revision-hash": "web-old"}
    labels["statefulset.kubernetes.io/pod-name"] = "web-0"
    made = api.post(f"{web.core}/pods", pod("web-0", labels=labels, **UNSCHEDULED)).ok()
    web.make_ready()
    web.post()
    eventually(lambda: web.status().get("updatedReplicas") == 1)
    assert web.status()["updateRevision"] == "web-old"
    assert list(map(uid_of, web.pods())) == [uid_of(made)]


@pytest.mark.parametrize("respell", [with_null_timestamp, without_a_default])
def test_a_daemon_set_keeps_the_pods_of_a_revision_in_an_older_spelling(cluster, respell):
    cluster.apply(workload("DaemonSet", "web", updateStrategy={"type": "OnDelete"}))
    cluster.settle()
    cluster.apply(old_revision(cluster.get("daemonsets", "web"), respell))
    before = names(cluster.list("pods"))
    for name in before:
        cluster.patch("pods", name, {"metadata": {"labels": {"controller-revision-hash": "old"}}})
    cluster.patch("daemonsets", "web", {"spec": {"updateStrategy": {"type": "RollingUpdate"}}})
    cluster.settle()
    assert names(cluster.list("pods")) == before
    assert cluster.get("daemonsets", "web")["status"]["updatedNumberScheduled"] == 3


@pytest.mark.parametrize("respell", [with_null_timestamp, lambda _: None], ids=["older", "same"])
def test_a_revision_that_arrives_late_with_the_same_template_replaces_no_pod(cluster, respell):
    cluster.apply(workload("StatefulSet", "web", replicas=2))
    cluster.settle()
    before = list(map(uid_of, cluster.list("pods")))
    cluster.apply(old_revision(cluster.get("statefulsets", "web"), respell, number=7))
    cluster.settle()
    assert list(map(uid_of, cluster.list("pods"))) == before
    assert cluster.get("statefulsets", "web")["status"]["updatedReplicas"] == 2


@pytest.mark.parametrize("spec", [{"containers": 7}, {}, {"containers": [{"image": None}]}])
def test_a_revision_that_holds_no_usable_template_is_passed_over(cluster, spec):
    spoilt = old_revision({"spec": {"template": {"spec": spec}}}, lambda _: None)
    cluster.apply([spoilt, workload("StatefulSet", "web")])
    cluster.settle()
    assert list(map(image_of, cluster.list("pods"))) == ["app:1"]


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_replica_set_leaves_a_finished_bare_pod_alone(api, namespace, phase):
    web = Workload(api, namespace, "ReplicaSet")
    for name, status in (("done", {"status": {"phase": phase}}), ("live", READY)):
        api.post(f"{web.core}/pods", pod(name, labels={"app": "web"}, **UNSCHEDULED)).ok()
        api.patch(f"{web.core}/pods/{name}/status", status).ok()
    web.post()
    eventually(lambda: web.status().get("readyReplicas") == 1)
    assert list(map(owners, web.pods())) == [[], [("ReplicaSet", "web")]]
    api.delete(web.path).ok()
    eventually(lambda: names(web.pods()) == ["done"])


def test_a_daemon_set_keeps_its_pods_when_a_quantity_is_respelled(cluster):
    found = []
    for memory in ("1Gi", str(2**30)):
        containers = [container(resources={"requests": {"memory": memory}})]
        cluster.apply(workload("DaemonSet", "web", pod_spec={"containers": containers}))
        cluster.settle()
        found.append(names(cluster.list("pods")))
    assert found[0] == found[1] != []
