import sys

import pytest

from kubeling import BadRequest, Cluster, NotFound
from tests.support.objects import container, pod
from tests.support.service import is_alive
from tests.support.waiting import eventually

SLEEPER = "import os, time; print(os.getpid()); time.sleep(999)"


def statuses(cluster, name="p"):
    return cluster.get("pod", name)["status"]["containerStatuses"]


def test_a_killed_container_restarts_at_once_and_then_backs_off(cluster):
    slow_to_stop = container(lifecycle={"preStop": {"sleep": {"seconds": 20}}})
    cluster.apply(pod("p", containers=[slow_to_stop]))
    cluster.kill("p")
    (status,) = statuses(cluster)
    ended = status["lastState"]["terminated"]
    assert (status["restartCount"], ended["exitCode"], ended["reason"]) == (1, 137, "Error")
    assert "Killing" not in [event["reason"] for event in cluster.list("events")]
    cluster.kill("p")
    assert statuses(cluster)[0]["state"]["waiting"]["reason"] == "CrashLoopBackOff"
    with pytest.raises(BadRequest, match="no running container"):
        cluster.kill("p")
    cluster.advance(10)
    assert statuses(cluster)[0]["restartCount"] == 2


def test_it_kills_the_container_that_is_named_or_else_all(cluster):
    cluster.apply(pod("p", containers=[container(name) for name in "abc"], restartPolicy="Never"))
    cluster.kill("p", container="b")
    assert [next(iter(each["state"])) for each in statuses(cluster)] == [
        "running",
        "terminated",
        "running",
    ]
    cluster.kill("p")
    assert cluster.get("pod", "p")["status"]["phase"] == "Failed"


def test_a_failed_node_tells_of_it_only_when_it_is_back(cluster):
    cluster.apply(pod("p", nodeName="node-1"))
    cluster.fail_node("node-1")
    cluster.kill("p")
    assert statuses(cluster)[0]["restartCount"] == 0
    cluster.recover_node("node-1")
    assert statuses(cluster)[0]["restartCount"] == 1


def test_what_cannot_be_killed_is_refused(cluster):
    cluster.apply([pod("p"), pod("unplaced", nodeSelector={"no": "such"})])
    with pytest.raises(NotFound):
        cluster.kill("p", namespace="kube-system")
    with pytest.raises(BadRequest, match="container typo is not valid"):
        cluster.kill("p", container="typo")
    with pytest.raises(BadRequest, match="is on no node"):
        cluster.kill("unplaced")


def test_a_local_process_dies_with_its_simulated_neighbour():
    with Cluster(clock="virtual", commands={"local": [sys.executable, "-c", SLEEPER]}) as cluster:
        cluster.apply(pod("p", containers=[container("a", "local"), container("b")]))
        cluster.settle()
        pid = int(eventually(lambda: cluster.logs("p", container="a")))
        cluster.kill("p")
        assert not is_alive(pid)
        for status in statuses(cluster):
            assert (status["restartCount"], status["lastState"]["terminated"]["exitCode"]) == (
                1,
                137,
            )
        assert int(eventually(lambda: cluster.logs("p", container="a"))) != pid
