"""What annotations make a simulated container do."""

import pytest

from tests.support.objects import is_ready, pod
from tests.support.pods import outcome, scripted, status


def test_a_slow_start_and_then_a_slow_readiness_need_no_probe(cluster):
    cluster.apply(pod("p", scripted(start_delay="20s", ready_after="10s")))
    cluster.advance(19)
    assert status(cluster)["state"] == {"waiting": {"reason": "ContainerCreating"}}
    cluster.advance(10)
    assert (outcome(cluster), status(cluster)["ready"]) == (("Running", None), False)
    cluster.advance(1)
    assert is_ready(cluster.get("pod", "p"))


def test_a_pod_that_is_still_starting_can_be_deleted(cluster):
    cluster.apply(pod("p", scripted(start_delay="1h")))
    cluster.settle()
    cluster.delete("pod", "p")
    cluster.settle()
    assert cluster.list("pods") == []


def test_a_failed_pull_backs_off_until_it_is_put_right(cluster):
    cluster.apply(pod("p", scripted(pull_error="not found")))
    assert status(cluster)["state"]["waiting"] == {"reason": "ErrImagePull", "message": "not found"}
    cluster.advance(10)
    assert status(cluster)["state"]["waiting"]["reason"] == "ImagePullBackOff"
    cluster.patch("pod", "p", {"metadata": {"annotations": scripted(pull_error=None)}})
    cluster.advance(19)
    assert not status(cluster)["ready"]
    cluster.advance(1)
    assert status(cluster)["ready"]


def test_a_container_runs_out_of_memory(cluster):
    cluster.apply(pod("p", scripted(oom_after="1m")))
    cluster.advance(60)
    last = status(cluster)["lastState"]["terminated"]
    assert (last["reason"], last["exitCode"]) == ("OOMKilled", 137)


@pytest.mark.parametrize("key", ["start_delay", "ready", "ready_after", "live_for", "exit_code"])
def test_a_value_that_makes_no_sense_is_named(cluster, key):
    script = scripted(**{key: "-1"})
    cluster.apply(pod("p", script))
    assert status(cluster)["state"]["waiting"]["message"].startswith(
        f"{next(iter(script))} must be"
    )
