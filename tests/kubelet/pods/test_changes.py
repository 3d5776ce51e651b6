"""What can be changed about a pod that runs: its size, and its ephemeral containers."""

import contextlib

import pytest

from tests.support.api import Api
from tests.support.objects import condition, container, is_ready, pod
from tests.support.pods import event_messages, outcome, scripted, status


def sized(cpu, **fields):
    return container(resources={"requests": {"cpu": cpu}}, **fields)


@pytest.fixture
def change(cluster):
    def patch(subresource, **spec):
        path = f"/api/v1/namespaces/default/pods/p/{subresource}"
        cluster.settle()
        api.patch(path, {"spec": spec}, "strategic").ok()
        cluster.settle()

    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        yield patch


def size(cluster):
    found = status(cluster)
    pending = condition(cluster.get("pod", "p"), "PodResizePending").get("reason")
    assert found["allocatedResources"] == found["resources"]["requests"]
    return found["resources"]["requests"]["cpu"], found["restartCount"], pending


@pytest.mark.parametrize(("policy", "restarts"), [("NotRequired", 0), ("RestartContainer", 1)])
def test_a_resize_restarts_a_container_only_if_its_policy_asks(cluster, change, policy, restarts):
    policies = [{"resourceName": "cpu", "restartPolicy": policy}]
    cluster.apply(
        pod("p", containers=[sized("1", resizePolicy=policies)], restartPolicy="OnFailure")
    )
    change("resize", containers=[sized("2")])
    assert size(cluster) == ("2", restarts, None)
    assert not condition(cluster.get("pod", "p"), "PodResizeInProgress")
    assert len(event_messages(cluster, "ResizeCompleted")) == 1


def test_a_resize_waits_for_room(cluster, change):
    for name, cpu in (("p", "1"), ("other", "6")):
        cluster.apply(pod(name, containers=[sized(cpu)], nodeName="node-1"))
    change("resize", containers=[sized("9")])
    assert size(cluster) == ("1", 0, "Infeasible")
    change("resize", containers=[sized("4")])
    assert size(cluster) == ("1", 0, "Deferred")
    with cluster.fork() as copy:
        copy.delete("pod", "other")
        assert size(copy) == ("4", 0, None)


def test_an_ephemeral_container_runs_once_and_does_not_bear_on_the_pod(cluster, change):
    cluster.apply(pod("p", scripted("debug", run_for="5s", exit_code="1")))
    change("ephemeralcontainers", ephemeralContainers=[container("debug")])
    assert "running" in status(cluster, "debug")["state"]
    cluster.advance(minutes=5)
    assert status(cluster, "debug")["state"]["terminated"]["exitCode"] == 1
    assert status(cluster, "debug")["restartCount"] == 0
    assert outcome(cluster) == ("Running", None)
    assert is_ready(cluster.get("pod", "p"))
