"""Waiting for a cluster that can never settle fails and says why. A busy one is waited for."""

import itertools

import pytest

from kubeling import Cluster, Spinning
from kubeling.controllers import replica_set as replica_sets
from tests.controllers.job.jobs import job
from tests.support.admission import patching, rule
from tests.support.meddling import install, stamping
from tests.support.objects import container, deployment, is_ready, named, pod, replica_set, workload
from tests.support.webhook import Webhook

SPOIL = {"op": "add", "path": "/data", "value": {"ca.crt": "another"}}
WAITS = {
    "settle": lambda cluster: cluster.settle(),
    "advance": lambda cluster: cluster.advance(hours=1),
    "fork": lambda cluster: cluster.fork(),
    "wait_for": lambda cluster: cluster.wait_for("pods", "never", timeout=200),
    "wait_for in real time": lambda c: c.wait_for("pods", "never", timeout=200, advance=False),
    "wait_for_list": lambda cluster: cluster.wait_for_list("pods", bool, timeout=200),
    "apply": lambda cluster: cluster.apply({"apiVersion": "v1", "kind": "Namespace"} | named("a")),
}


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook


def start_a_fight(cluster, webhook):
    """Kubernetes' own publisher of the root certificate would fight this webhook for ever too."""
    updates = rule("configmaps", operations=["UPDATE"])
    install(cluster, webhook.serve(stamping("annotations", SPOIL)), updates)
    cluster.patch("configmaps", "kube-root-ca.crt", {})


@pytest.mark.parametrize("clock", ["virtual", "real"])
def test_each_way_of_waiting_names_what_spins(clock, webhook):
    with Cluster(clock=clock) as cluster:
        start_a_fight(cluster, webhook)
        for name in WAITS if clock == "virtual" else ("settle", "wait_for"):
            with pytest.raises(Spinning) as caught:
                WAITS[name](cluster)
            assert "ConfigMap default/kube-root-ca.crt" in str(caught.value), name
            assert "root-ca-certificate-publisher-controller" in str(caught.value)
            assert "changed metadata.annotations.stamp." in str(caught.value)
        cluster.delete("mutatingwebhookconfigurations", "stamp")
        cluster.settle()
        assert cluster.get("configmaps", "kube-root-ca.crt")["data"] != SPOIL["value"]


def test_a_loop_is_found_beside_honest_work(cluster, webhook):
    start_a_fight(cluster, webhook)
    cluster.apply(deployment("web", replicas=50))
    with pytest.raises(Spinning, match=r"kube-root-ca\.crt"):
        cluster.settle()


def test_a_loop_that_makes_a_new_object_in_each_round_is_named(cluster, webhook):
    lost_owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "1"}
    doom = patching({"op": "add", "path": "/metadata/ownerReferences", "value": [lost_owner]})
    install(cluster, webhook.serve(lambda _: doom), rule("serviceaccounts", operations=["CREATE"]))
    cluster.delete("serviceaccounts", "default")
    with pytest.raises(Spinning, match=r"serviceaccount-controller has created \d+ .* for default"):
        cluster.settle()


ONE_BY_ONE = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
INSTANT = {"kubeling.io/run-for": "0s"}
QUOTA = {"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"pods": "9999"}}}


def instant_job(completions):
    body = job("web", completions=completions)
    body["spec"]["template"]["metadata"] = {"annotations": INSTANT}
    return body


def test_a_long_rollout_is_only_busy(cluster):
    cluster.apply(QUOTA | named("all"))
    for image in ("app:1", "app:2"):
        cluster.apply(deployment("web", replicas=150, image=image, strategy=ONE_BY_ONE))
        cluster.settle()
    assert cluster.get("deployments", "web")["status"]["updatedReplicas"] == 150


def test_a_long_stateful_set_is_only_busy(cluster):
    for replicas in (150, 0):
        cluster.apply(workload("StatefulSet", "web", replicas=replicas))
        cluster.settle()
        assert len(cluster.list("pods")) == replicas


def test_a_job_of_many_completions_is_only_busy(cluster):
    cluster.apply(instant_job(350))
    cluster.settle()
    assert cluster.get("jobs", "web")["status"]["succeeded"] == 350


def test_many_pods_without_room_are_only_busy(cluster):
    cluster.apply(replica_set("web", replicas=500))
    cluster.settle()
    assert len(cluster.list("pods")) == 500


def test_a_pod_of_many_init_containers_is_only_busy(cluster):
    cluster.apply(pod("web", initContainers=[container(f"init-{n}") for n in range(150)]))
    cluster.advance(minutes=10)
    assert is_ready(cluster.get("pods", "web"))


def test_a_large_workload_that_is_about_to_back_off_is_only_busy(cluster):
    too_large = [container(resources={"requests": {"cpu": "99"}})]
    refused = {"containers": too_large, "nodeName": "node-1"}
    cluster.apply(replica_set("web", replicas=60, pod_spec=refused))
    cluster.settle()
    assert cluster.list("events", fields="reason=BackOff")


def test_a_workload_that_shrinks_while_its_pods_are_created_is_only_busy(webhook):
    def shrink_and_allow(_):
        cluster.patch("replicasets", "web", {"spec": {"replicas": 1}})
        cluster.delete("mutatingwebhookconfigurations", "stamp")
        return {"allowed": True}

    with Cluster(clock="virtual") as cluster:  # with a seed, the patch would wait for the pods
        install(cluster, webhook.serve(shrink_and_allow), rule("pods", operations=["CREATE"]))
        cluster.apply(replica_set("web", replicas=400))
        cluster.settle()
        assert len(cluster.list("pods")) == 1


def test_endpoints_that_need_many_slices_are_only_busy():
    subsets = [
        {"addresses": [{"ip": f"10.1.{n // 200}.{n % 200 + 1}"}], "ports": [{"port": 1000 + n}]}
        for n in range(400)
    ]
    web = {"apiVersion": "v1"} | named("web")
    service = web | {"kind": "Service", "spec": {"ports": [{"port": 80}]}}
    with Cluster(clock="virtual") as cluster:
        cluster.apply([service, web | {"kind": "Endpoints", "subsets": subsets}])
        cluster.settle()
        assert len(cluster.list("endpointslices", labels="kubernetes.io/service-name=web")) == 400


def test_a_loop_that_never_waits_for_anything_leaves_the_cluster_usable(cluster, monkeypatch):
    """With a seed, each call first lets the work of the one before run out."""
    numbers = itertools.count()
    monkeypatch.setattr(replica_sets, "nonzero", lambda **_: {"readyReplicas": next(numbers) % 2})
    cluster.apply(replica_set("web"))
    with pytest.raises(Spinning, match=r"ReplicaSet default/web .* replicaset-controller"):
        cluster.settle()
    cluster.delete("replicasets", "web")
    cluster.settle()
    assert cluster.list("pods") == []
