import contextlib
from itertools import pairwise

import pytest

from kubeling import Cluster
from kubeling.controllers.job.controller import JobController
from tests.controllers.job.jobs import job
from tests.support.api import Api
from tests.support.objects import condition, deployment, is_ready
from tests.support.workloads import image_of


def test_a_controller_that_raises_is_logged_counted_and_retried(cluster, monkeypatch, caplog):
    def plan(self, key, now):
        if key[1] == "cursed":
            attempts.append(now)
            raise KeyError("a bug")
        return sound(self, key, now)

    def is_complete(name):
        return bool(condition(cluster.get("jobs", name), "Complete"))

    attempts, sound = [], JobController.plan
    with monkeypatch.context() as patch:
        patch.setattr(JobController, "plan", plan)
        cluster.apply([job("cursed"), job("fine"), deployment("web")])
        cluster.advance(minutes=1)
    pauses = [later - earlier for earlier, later in pairwise(attempts)]
    assert pauses == pytest.approx([0.005 * 2**turn for turn in range(13)], abs=1e-4)
    assert is_complete("fine")
    assert is_ready(*cluster.list("pods", labels="app=web"))
    logged = [(record.levelname, record.exc_info[0]) for record in caplog.records]
    assert logged == [("ERROR", KeyError)] * 14
    caplog.clear()
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        assert 'workqueue_retries_total{name="job"} 14.0' in api.get("/metrics").text
    cluster.advance(minutes=1)
    assert is_complete("cursed")


def sizes(cluster):
    cluster.settle()
    return {image_of(each): each["spec"]["replicas"] for each in cluster.list("replicasets")}


def report(cluster, image, pods):
    """In place of the ReplicaSet controller."""
    cluster.settle()
    (found,) = (each for each in cluster.list("replicasets") if image_of(each) == image)
    status = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), pods)
    status["observedGeneration"] = found["metadata"]["generation"]
    cluster.patch("replicasets/status", found["metadata"]["name"], {"status": status})


def test_recreate_goes_on_when_the_last_old_pod_is_released(cluster):
    strategy = {"type": "Recreate"}
    cluster.apply(deployment("web", strategy=strategy))
    cluster.settle()
    (pod,) = cluster.list("pods")
    cluster.fail_node(pod["spec"]["nodeName"])
    cluster.apply(deployment("web", image="app:2", strategy=strategy))
    assert sizes(cluster) == {"app:1": 0}
    cluster.patch("pods", pod["metadata"]["name"], {"metadata": {"labels": None}})
    assert sizes(cluster) == {"app:1": 0, "app:2": 1}


def test_a_pause_in_mid_recreate_starts_no_pod_beside_an_old_one(cluster):
    def use(image, **spec):
        cluster.apply(deployment("web", image=image, strategy={"type": "Recreate"}, **spec))
        return sizes(cluster)

    use("app:1")
    use("app:2")
    (pod,) = cluster.list("pods")
    cluster.fail_node(pod["spec"]["nodeName"])
    use("app:1")
    assert use("app:1", paused=True) == {"app:1": 0, "app:2": 0}
    cluster.recover_node(pod["spec"]["nodeName"])
    assert sizes(cluster) == {"app:1": 1, "app:2": 0}


def test_a_pause_in_mid_rollout_keeps_the_surge():
    def use(image, **spec):
        bounds = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
        cluster.apply(deployment("web", image=image, strategy=bounds, **spec))

    with Cluster(clock="virtual", disable=["replicaset"]) as cluster:
        use("app:1")
        report(cluster, "app:1", 1)
        use("app:2")
        report(cluster, "app:2", 0)
        use("app:2", paused=True)
        assert sizes(cluster) == {"app:1": 0, "app:2": 0}
        report(cluster, "app:1", 0)
        assert sizes(cluster) == {"app:1": 0, "app:2": 1}


def test_a_rollback_does_not_trust_the_count_of_a_set_that_had_shrunk():
    def use(image):
        bounds = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
        cluster.apply(deployment("web", replicas=2, image=image, strategy=bounds))

    with Cluster(clock="virtual", disable=["replicaset"]) as cluster:
        use("app:1")
        report(cluster, "app:1", 2)
        use("app:2")
        report(cluster, "app:2", 1)
        assert sizes(cluster) == {"app:1": 1, "app:2": 1}
        use("app:1")
        assert sizes(cluster) == {"app:1": 2, "app:2": 1}
        report(cluster, "app:1", 2)
        assert sizes(cluster) == {"app:1": 2, "app:2": 0}
