import pytest

from kubeling import SetupError
from tests.support.objects import container, pod


def status(cluster, name):
    return cluster.get("pod", name)["status"]["containerStatuses"][0]


def test_a_script_holds_for_its_image_unless_a_pod_says_otherwise(cluster):
    cluster.script("app", start_delay=5, run_for=10.5, exit_code=3, log="hello")
    cluster.script("app:2", pull_error="no such tag")
    cluster.apply(pod("plain", restartPolicy="Never"))
    cluster.apply(pod("own", {"kubeling.io/exit-code": "4"}, restartPolicy="Never"))
    cluster.apply(pod("tagged", containers=[container(image="app:2")]))
    cluster.apply(pod("other", containers=[container(image="other:1")]))
    cluster.advance(15)
    assert "running" in status(cluster, "plain")["state"]
    cluster.advance(1)
    codes = [status(cluster, name)["state"]["terminated"]["exitCode"] for name in ("plain", "own")]
    assert (codes, cluster.logs("plain")) == ([3, 4], "hello\n")
    assert "no such tag" in status(cluster, "tagged")["state"]["waiting"]["message"]
    assert status(cluster, "other")["ready"]


def test_a_fork_takes_the_scripts_and_keeps_its_own(cluster):
    cluster.script("app", oom_after=1)
    with cluster.fork() as copy:
        cluster.script("app")
        for each in (cluster, copy):
            each.apply(pod("p"))
            each.advance(30)
        assert "Pod default/p: container main is waiting (CrashLoopBackOff" in copy.diagnose()
        assert "exited with 137 (OOMKilled)" in copy.diagnose()
        assert cluster.diagnose().splitlines()[0].endswith(": none")


@pytest.mark.parametrize(
    "behaviour", [{"run_for": "5s"}, {"exit_code": 256}, {"ready": "no"}, {"memory": "lots"}]
)
def test_a_wrong_value_is_refused_at_once(cluster, behaviour):
    with pytest.raises(SetupError, match=next(iter(behaviour))):
        cluster.script("app", **behaviour)


@pytest.mark.parametrize("probes", [{}, {"readinessProbe": {"tcpSocket": {"port": 80}}}])
def test_a_script_makes_a_running_pod_unready_and_ready_again(cluster, probes):
    cluster.apply(pod("p", containers=[container(**probes)]))
    cluster.wait_for("pod", "p", "Ready")
    cluster.script("app", ready=False)
    cluster.wait_for("pod", "p", "Ready=False", timeout=60)
    cluster.script("app")
    assert cluster.wait_for("pod", "p", "Ready")["status"]["phase"] == "Running"


@pytest.mark.parametrize("key", ["exitcode", "cpu"])
def test_a_mistaken_annotation_shows_in_the_status(cluster, key):
    cluster.apply(pod("p", {f"kubeling.io/{key}": "lots"}))
    cluster.settle()
    assert f"kubeling.io/{key}" in status(cluster, "p")["state"]["waiting"]["message"]
