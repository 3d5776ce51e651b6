import asyncio
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from datetime import timedelta

import pytest

from kubeling import Cluster, NotFound
from tests.support.objects import config_map, deployment, is_ready, pod


def test_virtual_time_moves_just_as_far_as_the_wait_needs(cluster):
    began = cluster.now
    cluster.apply(pod("p", {"kubeling.io/run-for": "95s"}, restartPolicy="Never"))
    ended = cluster.wait_for("pod", "p", lambda p: p["status"]["phase"] == "Succeeded", timeout=600)
    assert ended["status"]["phase"] == "Succeeded"
    assert cluster.now - began == timedelta(seconds=95)


def test_conditions_existence_and_deletion_are_waited_for(cluster):
    cluster.apply(deployment("web", replicas=2))
    assert cluster.wait_for("deploy", "web", "Available")["status"]["readyReplicas"] == 2
    assert cluster.wait_for("deploy", "web", "condition=Available")
    assert cluster.wait_for("deploy", "web")["metadata"]["name"] == "web"
    cluster.apply(pod("p", {"kubeling.io/run-for": "20s"}, restartPolicy="Never"))
    assert cluster.wait_for("pod", "p", "Ready=False")["status"]["phase"] == "Succeeded"
    cluster.delete("deploy", "web")
    assert cluster.wait_for("deploy", "web", "deleted") == {}


def test_a_condition_about_an_earlier_spec_does_not_count():
    with Cluster(clock="virtual", disable="controllers") as idle:
        idle.apply(deployment("web"))
        status = {"observedGeneration": 1, "conditions": [{"type": "Available", "status": "True"}]}
        idle.patch("deployments/status", "web", {"status": status})
        idle.wait_for("deployment", "web", "Available")
        idle.patch("deployment", "web", {"spec": {"replicas": 5}})
        with pytest.raises(TimeoutError):
            idle.wait_for("deployment", "web", "Available")


def test_a_time_out_says_what_was_last_seen(cluster):
    began = cluster.now
    cluster.apply(pod("p", nodeSelector={"disk": "none"}))
    with pytest.raises(TimeoutError, match=r'(?s)60 s of virtual time for pods "p".*Unschedulable'):
        cluster.wait_for("pod", "p", "Ready", timeout=60)
    assert cluster.now - began == timedelta(seconds=60)
    with pytest.raises(TimeoutError, match="KeyError: 'podIP'"):
        cluster.wait_for("pod", "p", lambda p: p["status"]["podIP"])
    with pytest.raises(TimeoutError, match="no such object"):
        cluster.wait_for("pod", "other", timeout=0, advance=False)
    with pytest.raises(TimeoutError, match=r"(?s)1 in all.*name: p\b"):
        cluster.wait_for_list("pods", lambda pods: all(map(is_ready, pods)))


def test_a_time_out_shows_no_secret(cluster):
    secret = config_map("s", {"key": "c2VjcmV0"}) | {"kind": "Secret"}
    cluster.apply(secret)
    with pytest.raises(TimeoutError, match=r"key: \(hidden\)") as caught:
        cluster.wait_for("secret", "s", "deleted")
    assert "c2VjcmV0" not in str(caught.value)


def test_mistakes_are_raised_at_once(cluster):
    with pytest.raises(NotFound, match="unicorns"):
        cluster.wait_for("unicorns", "u")
    with pytest.raises(ZeroDivisionError):
        cluster.wait_for("node", "node-1", lambda _: 1 / 0)
    with pytest.raises(ValueError, match="inf"):
        cluster.wait_for("pod", "p", timeout=float("inf"))
    with pytest.raises(TypeError, match="async"):
        cluster.wait_for("node", "node-1", asyncio.sleep)


def test_a_check_may_ask_the_cluster(cluster):
    cluster.apply(deployment("web", replicas=3))
    pods = cluster.wait_for_list("pods", lambda pods: len(pods) == len(cluster.list("nodes")))
    assert len(pods) == 3


def test_a_held_clock_waits_for_the_world_outside(cluster):
    async def scenario():
        waiting = cluster.aio.wait_for("configmap", "late", advance=False)
        return (await asyncio.gather(waiting, cluster.aio.apply(config_map("late"))))[0]

    began = cluster.now
    assert asyncio.run(scenario())["metadata"]["name"] == "late"
    assert cluster.now == began


def test_closing_ends_a_wait_on_another_thread(cluster):
    looked = threading.Event()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(cluster.wait_for_list, "pods", lambda _: looked.set(), advance=False)
        looked.wait()
        cluster.close()
        with pytest.raises(CancelledError):
            waiting.result()
