import pytest

from tests.support.objects import container, is_ready, pod
from tests.support.pods import event_messages, outcome, scripted, status


def probe(**settings):
    return {"httpGet": {"port": 80}, **settings}


def probed(script=None, policy="Always", **probes):
    return pod("p", script, containers=[container(**probes)], restartPolicy=policy)


def test_a_pod_whose_probes_pass_is_ready_at_once_and_keeps_no_timer(cluster):
    cluster.apply(probed(startupProbe=probe(), readinessProbe=probe(), livenessProbe=probe()))
    assert status(cluster)["ready"]
    timers = cluster._assembly.cluster_state.clock._current
    assert [part for part, _ in timers if part in ("probes", "kubelet")] == []


def test_readiness_waits_for_the_initial_delay_and_the_success_threshold(cluster):
    cluster.apply(probed(readinessProbe=probe(initialDelaySeconds=5, successThreshold=2)))
    cluster.advance(14)
    assert (status(cluster)["started"], status(cluster)["ready"]) == (True, False)
    cluster.advance(1)
    assert is_ready(cluster.get("pod", "p"))


def test_readiness_is_lost_at_the_failure_threshold_and_regained_without_a_restart(cluster):
    cluster.apply(probed(readinessProbe=probe()))
    cluster.settle()
    cluster.patch("pod", "p", {"metadata": {"annotations": scripted(ready="false")}})
    cluster.advance(19)
    assert status(cluster)["ready"]
    cluster.advance(1)
    assert not is_ready(cluster.get("pod", "p"))
    assert event_messages(cluster, "Unhealthy") == [
        "Readiness probe failed: kubeling.io/ready is false"
    ]
    cluster.patch("pod", "p", {"metadata": {"annotations": scripted(ready="true")}})
    assert (status(cluster)["ready"], status(cluster)["restartCount"]) == (True, 0)


@pytest.mark.parametrize("policy", ["Always", "OnFailure"])
def test_a_failed_liveness_probe_restarts_a_container_that_exits_cleanly(cluster, policy):
    cluster.apply(probed(scripted(live_for="1m"), policy, livenessProbe=probe()))
    cluster.advance(79)
    assert status(cluster)["restartCount"] == 0
    cluster.advance(1)
    assert (status(cluster)["restartCount"], status(cluster)["ready"]) == (1, True)
    assert event_messages(cluster, "Killing") == [
        "Container main failed liveness probe, will be restarted"
    ]


def test_a_failed_liveness_probe_ends_a_pod_that_never_restarts(cluster):
    cluster.apply(probed(scripted(live_for="0s"), "Never", livenessProbe=probe(failureThreshold=1)))
    assert "terminated" in status(cluster)["state"]


def test_a_startup_probe_holds_the_other_probes_back(cluster):
    script = scripted(ready_after="25s", live_for="0s")
    slow = probe(failureThreshold=10)
    cluster.apply(probed(script, startupProbe=slow, livenessProbe=probe(failureThreshold=2)))
    cluster.advance(29)
    assert (status(cluster)["started"], status(cluster)["restartCount"]) == (False, 0)
    cluster.advance(1)
    assert status(cluster)["started"]
    cluster.advance(10)
    assert (status(cluster)["started"], status(cluster)["restartCount"]) == (False, 1)


def test_a_container_that_starts_too_slowly_is_killed(cluster):
    cluster.apply(probed(scripted(ready_after="1h"), startupProbe=probe()))
    cluster.advance(20)
    assert event_messages(cluster, "Killing") == [
        "Container main failed startup probe, will be restarted"
    ]


def test_containers_wait_for_a_sidecars_startup_probe(cluster):
    side = container("side", restartPolicy="Always", startupProbe=probe())
    cluster.apply(pod("p", scripted("side", ready_after="10s"), initContainers=[side]))
    cluster.advance(9)
    assert outcome(cluster) == ("Pending", None)
    cluster.advance(1)
    assert is_ready(cluster.get("pod", "p"))


def test_a_fork_goes_on_with_the_probes_where_they_were(cluster):
    cluster.apply(probed(scripted(live_for="0s"), livenessProbe=probe()))
    cluster.advance(15)
    with cluster.fork() as copy:
        copy.advance(5)
        assert (status(copy)["restartCount"], status(cluster)["restartCount"]) == (1, 0)
