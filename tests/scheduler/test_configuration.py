import contextlib
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from kubeling import Cluster, SetupError
from tests.support.api import Api
from tests.support.objects import deployment, named, pod
from tests.support.programs import program
from tests.support.random_clusters import scheduler_configuration
from tests.support.scheduling import complaint, placements, put_node, wanting
from tests.support.waiting import eventually


def with_args(plugin, **args):
    return {"profiles": [{"pluginConfig": [{"name": plugin, "args": args}]}]}


def enabling(point, *plugins, **profile):
    return {
        "profiles": [{"plugins": {point: {"enabled": [{"name": p} for p in plugins]}}} | profile]
    }


ARGS = "profiles[0].pluginConfig[0].args"
EXTENDER = {"urlPrefix": "https://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"parallelism": "many"}, "parallelism"),
        ({"profile": []}, "profile"),
        ({"profiles": [{}, {}]}, "profiles[1].schedulerName"),
        ({"podInitialBackoffSeconds": 20}, "podMaxBackoffSeconds"),
        (with_args("InterPodAffinity", hardPodAffinityWeight=101), f"{ARGS}.hardPodAffinityWeight"),
        (
            with_args("NodeResourcesFit", scoringStrategy={"type": "Full"}),
            f"{ARGS}.scoringStrategy.type",
        ),
        (with_args("NodeResourcesFit", kind="NodeAffinityArgs"), f"{ARGS}.kind"),
        (with_args("NodePorts", ports=1), f"{ARGS}.ports"),
        (with_args("DynamicResources", filterTimeout="soon"), f"{ARGS}.filterTimeout"),
        (with_args("Unheard"), "profiles[0].pluginConfig[0].name"),
        (with_args(f"{__name__}:Limit", most="two"), f"{ARGS}.most"),
        (with_args(f"{__name__}:Limit", most=-1), ARGS),
        (enabling("score", "NodePorts"), "profiles[0].plugins.score.enabled[0].name"),
        (enabling("filter", "no_such_module:Plugin"), "profiles[0].plugins.filter.enabled[0].name"),
        (
            {"profiles": [{"plugins": {"bind": {"disabled": [{"name": "*"}]}}}]},
            "profiles[0].plugins.bind",
        ),
        ({"extenders": [{"filterVerb": "f"}]}, "extenders[0].urlPrefix"),
        ({"extenders": [EXTENDER | {"httpTimeout": "-1s"}]}, "extenders[0].httpTimeout"),
        ({"extenders": [EXTENDER | {"prioritizeVerb": "p"}]}, "extenders[0].weight"),
        ({"extenders": [EXTENDER | {"tlsConfig": {"caFile": "absent"}}]}, "extenders[0].tlsConfig"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_path(fields, path):
    with pytest.raises(SetupError, match=re.escape(f": {path}: ")):
        Cluster(config=scheduler_configuration(**fields))


@pytest.mark.reference
def test_the_file_that_the_real_scheduler_writes_loads(cluster, tmp_path):
    flags = [
        f"--kubeconfig={cluster.kubeconfig}",
        "--secure-port=0",
        f"--write-config-to={tmp_path}/c",
    ]
    subprocess.run([program("kube-scheduler"), *flags], check=True, capture_output=True)
    with Cluster(config=tmp_path / "c") as loaded:
        loaded.apply(pod("p"))
        assert placements(loaded) == {"p": "node-1"}


def test_each_profile_places_its_own_pods_and_a_fork_keeps_them(configured):
    (packing,) = with_args("NodeResourcesFit", scoringStrategy={"type": "MostAllocated"})[
        "profiles"
    ]
    packing["plugins"] = {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}}
    with configured(profiles=[{}, packing | {"schedulerName": "packing"}]).fork() as cluster:
        for name in ("default-scheduler", "packing", "other"):
            cluster.apply(
                [wanting(f"{name}-{i}", "1", {"by": name}, schedulerName=name) for i in "abc"]
            )
        assert len(set(placements(cluster, labels="by=default-scheduler").values())) == 3
        assert len(set(placements(cluster, labels="by=packing").values())) == 1
        assert set(placements(cluster, labels="by=other").values()) == {None}


class Limit:
    def __init__(self, most: int):
        if most < 0:
            raise ValueError("negative")
        self.most = most

    def filter(self, pod, node, pods):
        pod.clear()  # it is a copy
        return "node(s) were at their limit" if len(list(pods)) >= self.most else None


class Polite:
    def filter(self, pod, node, pods):
        if any("busy" in each["metadata"].get("annotations", {}) for each in pods):
            return "node(s) had a busy pod"
        return "node(s) had no address" if "addresses" not in node["status"] else None


class Indifferent:
    def score(self, pod, node, pods):
        return None


class Moody:
    def score(self, pod, node, pods):
        return int(pod["metadata"]["labels"]["score"])


def test_a_user_s_filter_is_retried_and_takes_part_in_preemption(configured):
    name = f"{__name__}:Limit"
    config = [{"name": name, "args": {"most": 1}}]
    cluster = configured(nodes=1, **enabling("multiPoint", name, pluginConfig=config))
    cluster.apply([pod("a"), pod("b")])
    assert complaint(cluster, "b").startswith(
        "0/1 nodes are available: 1 node(s) were at their limit."
    )
    cluster.delete("pods", "a")
    cluster.advance(minutes=1)
    assert placements(cluster) == {"b": "node-1"}
    cluster.apply(pod("c", priorityClassName="system-node-critical"))
    cluster.advance(minutes=1)
    assert placements(cluster) == {"c": "node-1"}


def test_a_user_s_filter_is_retried_whatever_part_of_a_pod_or_node_changes(configured):
    cluster = configured(nodes=0, **enabling("filter", f"{__name__}:Polite"))
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        put_node(api, named("n") | {"spec": {}, "status": {"capacity": {"pods": "9"}}})
    cluster.apply(pod("first", annotations={"busy": "yes"}))
    assert "had no address" in complaint(cluster, "first")
    addresses = [{"type": "Hostname", "address": "n"}]
    cluster.patch("nodes/status", "n", {"status": {"addresses": addresses}})
    assert placements(cluster) == {"first": "n"}
    cluster.apply(pod("second"))
    assert "had a busy pod" in complaint(cluster, "second")
    cluster.patch("pods", "first", {"metadata": {"annotations": None}})
    assert placements(cluster) == {"first": "n", "second": "n"}


def test_a_plugin_that_skips_scoring_leaves_the_other_scores_intact(configured):
    cluster = configured(**enabling("score", f"{__name__}:Indifferent"))
    cluster.apply(deployment("web", replicas=9))
    assert set(Counter(placements(cluster).values()).values()) == {3}


def test_a_plugin_that_fails_holds_up_only_its_pod_and_says_why(configured):
    cluster = configured(**enabling("score", f"{__name__}:Moody"))
    cluster.apply(
        [pod("raises"), pod("high", labels={"score": "101"}), pod("ok", labels={"score": "1"})]
    )
    assert "KeyError" in complaint(cluster, "raises")
    assert "invalid score 101" in complaint(cluster, "high")
    assert [name for name, node in placements(cluster).items() if node] == ["ok"]


def test_the_example_in_the_manual_works(service, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "scheduling.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\w+\.(?:py|yaml))\n(.*?)```", manual, re.DOTALL):
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    service.up("--runtime=simulated", "--nodes=3", f"--config={tmp_path}/tenants.yaml")
    service.kubectl("label", "node", "node-2", "price=10")
    for index in range(4):
        service.kubectl("run", f"p{index}", "--image=app:1", f"--labels=tenant=t{index}")

    def nodes():
        return [each["spec"].get("nodeName") for each in service.get("pods")["items"]]

    eventually(lambda: all(nodes()))
    assert nodes()[:2] == ["node-2", "node-2"]
    assert "node-2" not in nodes()[2:]
