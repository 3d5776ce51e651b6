import pytest

from tests.support.objects import condition, container, pod
from tests.support.pods import outcome


def bound(name, cpu="0", ports=(), **spec):
    main = container(resources={"requests": {"cpu": cpu}}, ports=list(ports))
    return pod(name, containers=[main], nodeName="node-1", **spec)


def sysctl(name):
    return {"securityContext": {"sysctls": [{"name": name, "value": "1"}]}}


def on_host(port, **fields):
    return [{"containerPort": 80, "hostPort": port, **fields}]


@pytest.mark.parametrize(
    ("fields", "reason", "message"),
    [
        ({"cpu": "3"}, "OutOfcpu", "cpu, requested: 3000, used: 6000, capacity: 8000"),
        ({"nodeSelector": {"a": "b"}}, "NodeAffinity", "didn't match Pod's node affinity/selector"),
        ({"ports": on_host(80, hostIP="10.0.0.1")}, "NodePorts", "for the requested pod ports"),
        (sysctl("kernel.msgmax"), "SysctlForbidden", '"kernel.msgmax" not allowlisted'),
        (sysctl("vm/swappiness"), "SysctlForbidden", '"vm.swappiness" not allowlisted'),
        ({"os": {"name": "windows"}}, "PodOSNotSupported", "doesn't match node OS"),
    ],
)
def test_a_pod_that_does_not_suit_its_node_fails(cluster, fields, reason, message):
    cluster.apply(bound("first", "6", on_host(80)))
    cluster.settle()
    cluster.apply(bound("p", **fields))
    assert outcome(cluster) == ("Failed", reason)
    status = cluster.get("pod", "p")["status"]
    assert status["message"].startswith("Pod was rejected: ")
    assert status["message"].endswith(message)
    assert "containerStatuses" not in status


def test_what_a_pod_held_is_free_once_it_has_gone_even_in_a_fork(cluster):
    cluster.apply(
        [bound("first", "6", on_host(80)), bound("udp", "0", on_host(80, protocol="UDP"))]
    )
    assert outcome(cluster, "udp") == ("Running", None)
    with cluster.fork() as copy:
        copy.apply(bound("early", "3"))
        assert outcome(copy, "early") == ("Failed", "OutOfcpu")
        copy.delete("pod", "first")
        copy.settle()
        copy.apply(bound("p", "8", on_host(80), **sysctl("kernel/shm_rmid_forced")))
        assert outcome(copy) == ("Running", None)


def test_a_critical_pod_takes_the_room_of_as_few_others_as_it_needs(cluster):
    cluster.apply([bound("small", "1"), bound("large", "6"), bound("free")])
    cluster.settle()
    cluster.apply(bound("p", "4", priorityClassName="system-node-critical"))
    assert [outcome(cluster, name)[0] for name in ("p", "small", "free")] == ["Running"] * 3
    assert outcome(cluster, "large") == ("Failed", "Preempting")
    disruption = condition(cluster.get("pod", "large"), "DisruptionTarget")
    assert disruption["reason"] == "TerminationByKubelet"


def test_nobody_makes_room_for_a_critical_pod_that_could_never_fit(cluster):
    cluster.apply([bound("other", "1"), bound("p", "9", priorityClassName="system-node-critical")])
    assert (outcome(cluster), outcome(cluster, "other")[0]) == (("Failed", "OutOfcpu"), "Running")


def test_an_extended_resource_is_advertised_through_the_capacity(cluster):
    dongle = "example.com/dongle"
    cluster.apply(pod("user", containers=[container(resources={"limits": {dongle: "1"}})]))
    cluster.patch("nodes/status", "node-2", {"status": {"capacity": {dongle: "4"}}})
    cluster.advance(seconds=11)
    user = cluster.get("pods", "user")
    assert (user["spec"]["nodeName"], user["status"]["phase"]) == ("node-2", "Running")
    cluster.patch("nodes/status", "node-2", {"status": {"capacity": {dongle: None}}})
    cluster.advance(seconds=11)
    assert dongle not in cluster.get("nodes", "node-2")["status"]["allocatable"]
