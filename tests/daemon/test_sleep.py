"""A laptop's sleep, as the process sees it: the time of day jumps, and no timer has rung."""

import time

import pytest

from kubeling import Cluster
from kubeling.clock import RealClock
from tests.support.objects import deployment


@pytest.fixture
def pass_time(monkeypatch):
    skipped = [0]
    monkeypatch.setattr(RealClock, "now", lambda _: time.time() + skipped[0])

    def pass_time(cluster, seconds):
        skipped[0] += seconds
        cluster.settle()

    return pass_time


def complaints(cluster):
    events = cluster.list("events", namespace=None)
    return [event["message"] for event in events if event["reason"] == "NodeNotReady"]


@pytest.mark.parametrize("seconds", [55, 8 * 3600])
def test_nodes_and_pods_stay_ready(pass_time, seconds):
    with Cluster(nodes=100) as cluster:
        cluster.apply(deployment("web", replicas=20))
        cluster.wait_for("deployment", "web", lambda web: web["status"]["readyReplicas"] == 20)
        cluster.settle()
        pods = cluster.list("pods")
        pass_time(cluster, seconds)
        assert complaints(cluster) == []
        assert cluster.list("pods") == pods


def test_a_node_that_stays_silent_after_the_sleep_is_still_noticed(pass_time):
    with Cluster(nodes=2) as cluster:
        cluster.fail_node("node-1")
        cluster.settle()
        pass_time(cluster, 3600)
        assert complaints(cluster) == []
        for _ in range(60):
            pass_time(cluster, 1)
        assert complaints(cluster) == ["Node node-1 status is now: NodeNotReady"]
