"""Objects that would keep their controller busy for ever, with every write a success."""

import pytest

from tests.controllers.job.jobs import job
from tests.support.objects import container, deployment, is_ready, named, names, workload

BANNED = {"key": "banned", "effect": "NoExecute"}
TOO_LARGE = {"containers": [container(resources={"requests": {"cpu": "99"}})], "nodeName": "node-2"}
BRIEFLY = {
    "nodeSelector": {"kubernetes.io/hostname": "node-1"},
    "tolerations": [BANNED | {"tolerationSeconds": 0}],
}


def disowning(body, label):
    """Its selector rules out a label that its controller adds."""
    body["spec"]["template"]["metadata"] = {"labels": {"app": "web"}}
    absent = {"key": label, "operator": "DoesNotExist"}
    body["spec"]["selector"] = {"matchLabels": {"app": "web"}, "matchExpressions": [absent]}
    return body


def with_its_own_hash():
    web = deployment("web")
    for labels in (
        web["spec"]["selector"]["matchLabels"],
        web["spec"]["template"]["metadata"]["labels"],
    ):
        labels["pod-template-hash"] = "mine"
    return web


def with_claims_of_a_lost_owner():
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "1"}
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = named("data", ownerReferences=[owner]) | {"spec": spec}
    return workload("StatefulSet", "web", volumeClaimTemplates=[claim])


HOPELESS = {
    "refused by the kubelet": deployment("web", replicas=2, pod_spec=TOO_LARGE),
    "bound to a tainted node": workload("StatefulSet", "web", pod_spec={"nodeName": "node-1"}),
    "tolerating for no time": workload("DaemonSet", "web", pod_spec=BRIEFLY),
    "disowning its ReplicaSets": with_its_own_hash(),
    "disowning its revisions": disowning(workload("DaemonSet", "web"), "controller-revision-hash"),
    "disowning its pods": disowning(
        job("web", manualSelector=True, completionMode="Indexed", completions=1),
        "batch.kubernetes.io/job-completion-index",
    ),
    "losing its claims": with_claims_of_a_lost_owner(),
}


def back_offs(cluster):
    return sum(event["count"] for event in cluster.list("events", fields="reason=BackOff"))


@pytest.mark.parametrize("case", HOPELESS)
def test_a_hopeless_workload_is_retried_ever_more_slowly(cluster, case):
    cluster.patch("nodes", "node-1", {"spec": {"taints": [BANNED]}})
    cluster.apply(HOPELESS[case])
    cluster.advance(seconds=31)
    before = back_offs(cluster)
    cluster.advance(minutes=1)
    assert back_offs(cluster) - before == 2


def test_a_workload_recovers_once_the_cause_is_gone(cluster):
    cluster.patch("nodes", "node-1", {"spec": {"taints": [BANNED]}})
    cluster.apply(deployment("web", pod_spec={"nodeName": "node-1"}))
    cluster.advance(minutes=2)
    cluster.patch("nodes", "node-1", {"spec": {"taints": None}})
    cluster.advance(seconds=30)
    assert is_ready(*cluster.list("pods"))


def test_a_pod_that_a_person_deletes_is_always_replaced_at_once(cluster):
    cluster.apply(deployment("web"))
    for _ in range(15):
        cluster.settle()
        cluster.delete("pods", *names(cluster.list("pods")))
    cluster.settle()
    assert is_ready(*cluster.list("pods"))
