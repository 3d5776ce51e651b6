"""What a small spec may stand for. The sizes are past the limits, yet harmless without them."""

import sys

import pytest

from kubeling import Cluster
from kubeling.kubelet.containers.expansion import expand, names_in, program_budget
from tests.support.objects import config_map, container, pod

MEGABYTE = config_map("large", {"k": "x" * 1_000_000})
TOO_MUCH = "expand to more than 6 MiB"


def doubling(times):
    doubled = [{"name": f"E{n + 1}", "value": f"$(E{n})$(E{n})"} for n in range(times)]
    return [{"name": "E0", "value": "x"}, *doubled]


def from_large(name):
    return {"name": name, "valueFrom": {"configMapKeyRef": {"name": "large", "key": "k"}}}


def state(cluster):
    cluster.settle()
    return cluster.get("pod", "p")["status"]["containerStatuses"][0]["state"]


def warnings(cluster):
    cluster.settle()
    return " ".join(e["message"] for e in cluster.list("events") if e["type"] == "Warning")


@pytest.mark.parametrize(
    "fields",
    [
        {"env": doubling(24)},
        {"env": doubling(20), "args": ["$(E20)" * 20]},
        {"env": doubling(20), "command": ["$(E20)"] * 20},
        {"env": [from_large(f"V{n}") for n in range(20)]},
        {"envFrom": [{"prefix": f"P{n}", "configMapRef": {"name": "large"}} for n in range(20)]},
        {
            "env": doubling(20),
            "volumeMounts": [{"name": "v", "mountPath": "/v", "subPathExpr": "$(E20)" * 20}],
        },
    ],
)
def test_a_container_that_no_kernel_could_start_waits_and_says_why(cluster, fields):
    volumes = [{"name": "v", "emptyDir": {}}]
    cluster.apply([MEGABYTE, pod("p", containers=[container(**fields)], volumes=volumes)])
    waiting = state(cluster)["waiting"]
    assert waiting["reason"] == "CreateContainerConfigError"
    assert TOO_MUCH in waiting["message"]


def test_a_large_environment_within_the_limit_runs(cluster):
    env = [*doubling(16), from_large("A"), from_large("B")]
    cluster.apply([MEGABYTE, pod("p", containers=[container(env=env)])])
    assert "running" in state(cluster)


def test_a_probe_that_expands_too_far_is_not_run(cluster):
    env = [{"name": "A", "value": "x" * 100_000}]
    probe = {"exec": {"command": ["$(A)" * 200]}}
    cluster.apply(pod("p", containers=[container(env=env, readinessProbe=probe)]))
    assert TOO_MUCH in warnings(cluster)


def test_volumes_that_repeat_one_key_are_bounded():
    items = [{"key": "k", "path": f"copy-{n}"} for n in range(120)]
    volumes = [{"name": "v", "configMap": {"name": "large", "items": items}}]
    with Cluster(clock="virtual", commands={"app": [sys.executable, "-c", ""]}) as cluster:
        cluster.apply([MEGABYTE, pod("p", volumes=volumes)])
        assert "files from the API expand to more than 100 MiB" in warnings(cluster)


@pytest.mark.parametrize(
    ("text", "expanded", "names"),
    [
        ("$(A)-$(B)", "1-$(B)", {"A", "B"}),
        ("$$(A) $$$(A)", "$(A) $1", {"A"}),
        ("$(A) $(A $$ $", "1 $(A $ $", {"A"}),
        ("$(" * 500_000, "$(" * 500_000, set()),
    ],
    ids=["known and unknown", "escaped", "unclosed", "many unclosed"],
)
def test_references_are_read_as_kubernetes_reads_them(text, expanded, names):
    assert expand(text, {"A": "1"}, program_budget()) == expanded
    assert names_in(text) == names
