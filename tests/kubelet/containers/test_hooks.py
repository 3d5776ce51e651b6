from tests.support.objects import container, names, pod
from tests.support.pods import event_messages, outcome, status


def sleeping(hook, seconds, name="main", **fields):
    return container(name, lifecycle={hook: {"sleep": {"seconds": seconds}}}, **fields)


def test_a_post_start_hook_holds_back_its_container_and_those_after_it(cluster):
    cluster.apply(pod("p", containers=[sleeping("postStart", 5, "proxy"), container()]))
    cluster.advance(4)
    assert outcome(cluster) == ("Pending", None)
    assert status(cluster, "proxy")["state"] == {"waiting": {"reason": "ContainerCreating"}}
    assert "containerID" not in status(cluster)
    cluster.advance(1)
    assert status(cluster, "proxy")["ready"]
    assert status(cluster)["ready"]


def test_a_pre_stop_hook_delays_the_end(cluster):
    cluster.apply(pod("p", containers=[sleeping("preStop", 20)]))
    cluster.settle()
    cluster.delete("pod", "p")
    cluster.advance(19)
    assert "running" in status(cluster)["state"]
    cluster.advance(1)
    assert cluster.list("pods") == []


def test_sidecars_stop_last_in_reverse_order_and_within_one_grace_period(cluster):
    sidecars = [sleeping("preStop", 12, name, restartPolicy="Always") for name in ("one", "two")]
    cluster.apply(pod("p", initContainers=sidecars, containers=[sleeping("preStop", 12)]))
    cluster.settle()
    cluster.delete("pod", "p")
    for running in (["one", "two"], ["one"]):
        cluster.advance(12)
        assert [n for n in ("one", "two", "main") if status(cluster, n)["started"]] == running
    cluster.advance(5)
    assert names(cluster.list("pods")) == ["p"]
    cluster.advance(1)
    assert cluster.list("pods") == []
    assert event_messages(cluster, "Killing") == [
        f"Stopping container {n}" for n in ("main", "two", "one")
    ]
