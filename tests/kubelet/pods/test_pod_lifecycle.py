import pytest

from kubeling.machinery.errors import ServiceUnavailable
from kubeling.registry.client import LocalClient
from tests.support.objects import condition, container, is_ready, pod
from tests.support.programs import kubectl_for

ADVICE = "(to start a simulated container without it, use --pretend or Cluster(pretend=True))"


def script(run_for, exit_code=0, of=""):
    suffix = f".{of}" if of else ""
    return {
        f"kubeling.io/run-for{suffix}": run_for,
        f"kubeling.io/exit-code{suffix}": str(exit_code),
    }


def status(cluster, field="containerStatuses"):
    return cluster.get("pod", "p")["status"][field][0]


def phase(cluster):
    return cluster.get("pod", "p")["status"]["phase"]


@pytest.mark.parametrize(
    ("policy", "exit_code", "expected"),
    [
        ("Never", 0, ("Succeeded", 0)),
        ("Never", 1, ("Failed", 0)),
        ("OnFailure", 0, ("Succeeded", 0)),
        ("OnFailure", 1, ("Running", 1)),
        ("Always", 0, ("Running", 1)),
    ],
)
def test_the_restart_policy_decides_what_follows_an_exit(cluster, policy, exit_code, expected):
    cluster.apply(pod("p", script("1m", exit_code), restartPolicy=policy))
    cluster.advance(59)
    assert is_ready(cluster.get("pod", "p"))
    cluster.advance(1)
    assert (phase(cluster), status(cluster)["restartCount"]) == expected


def test_the_back_off_doubles_up_to_five_minutes(cluster):
    cluster.apply(pod("p", script("0s", 1)))
    cluster.settle()
    for count, delay in enumerate([10, 20, 40, 80, 160, 300, 300], 1):
        cluster.advance(delay - 1)
        assert status(cluster)["restartCount"] == count
        assert status(cluster)["state"]["waiting"]["reason"] == "CrashLoopBackOff"
        cluster.advance(1)


def test_init_containers_run_in_turn_and_a_sidecar_stays(cluster):
    inits = [container("side", restartPolicy="Always"), container("setup")]
    annotations = script("5s", of="setup") | script("10s")
    cluster.apply(pod("p", annotations, initContainers=inits, restartPolicy="Never"))
    cluster.advance(4)
    assert (phase(cluster), status(cluster)["state"]) == (
        "Pending",
        {"waiting": {"reason": "PodInitializing"}},
    )
    cluster.advance(1)
    assert is_ready(cluster.get("pod", "p"))
    assert "running" in status(cluster, "initContainerStatuses")["state"]
    cluster.advance(10)
    assert phase(cluster) == "Succeeded"
    assert "terminated" in status(cluster, "initContainerStatuses")["state"]


def test_a_failed_init_container_fails_a_pod_that_never_restarts(cluster):
    cluster.apply(
        pod(
            "p",
            script("0s", 2, "setup"),
            initContainers=[container("setup")],
            restartPolicy="Never",
        )
    )
    cluster.settle()
    assert (phase(cluster), status(cluster)["started"]) == ("Failed", False)


def test_a_pod_past_its_deadline_fails(cluster):
    cluster.apply(pod("p", activeDeadlineSeconds=30))
    cluster.advance(30)
    assert (phase(cluster), cluster.get("pod", "p")["status"]["reason"]) == (
        "Failed",
        "DeadlineExceeded",
    )


def test_a_new_image_restarts_the_container(cluster):
    cluster.apply(pod("p"))
    cluster.settle()
    kubectl_for(cluster.kubeconfig)("set", "image", "pod/p", "main=app:2")
    cluster.settle()
    assert (status(cluster)["image"], status(cluster)["restartCount"]) == ("app:2", 1)


def test_a_container_waits_for_the_config_map_that_it_needs(cluster):
    cluster.apply(pod("p", containers=[container(envFrom=[{"configMapRef": {"name": "c"}}])]))
    cluster.settle()
    assert status(cluster)["state"]["waiting"]["message"] == f'configmap "c" not found {ADVICE}'
    cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}})
    cluster.advance(10)
    assert is_ready(cluster.get("pod", "p"))


def test_a_closed_readiness_gate_keeps_a_pod_unready(cluster):
    cluster.apply(pod("p", readinessGates=[{"conditionType": "example.com/open"}]))
    cluster.settle()
    assert condition(cluster.get("pod", "p"), "Ready")["reason"] == "ReadinessGatesNotReady"


def test_a_script_that_makes_no_sense_is_reported(cluster):
    cluster.apply(pod("p", script("soon")))
    cluster.settle()
    assert (
        "kubeling.io/run-for must be a duration" in status(cluster)["state"]["waiting"]["message"]
    )


def test_a_simulated_pod_logs_what_it_is_told_to(cluster):
    cluster.apply(pod("p", {"kubeling.io/log": "one\ntwo"}))
    cluster.settle()
    assert kubectl_for(cluster.kubeconfig)("logs", "p", "--tail=1").stdout == "two\n"


def test_a_deleted_pod_goes(cluster):
    cluster.apply(pod("p"))
    cluster.settle()
    cluster.delete("pod", "p")
    cluster.settle()
    assert cluster.list("pods") == []


def test_a_pod_waits_for_the_secret_that_it_mounts(cluster):
    cluster.apply(pod("p", volumes=[{"name": "v", "secret": {"secretName": "s"}}]))
    cluster.advance(minutes=5)
    assert status(cluster)["state"] == {"waiting": {"reason": "ContainerCreating"}}
    assert cluster.list("events", fields="reason=FailedMount")[0]["message"].endswith(
        f'"s" not found {ADVICE}'
    )
    cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}})
    cluster.settle()
    assert is_ready(cluster.get("pod", "p"))


def test_containers_restart_on_time_while_the_api_takes_no_reports(cluster, monkeypatch):
    async def refuse(*_):
        raise ServiceUnavailable("away")

    cluster.apply(pod("p", script("1m", 1)))
    cluster.settle()
    with monkeypatch.context() as outage:
        outage.setattr(LocalClient, "update", refuse)
        cluster.advance(140)
    assert status(cluster)["restartCount"] == 0
    cluster.advance(2)
    assert status(cluster)["restartCount"] == 2
    assert status(cluster)["state"]["running"]["startedAt"] == "2030-01-01T00:02:10Z"
