"""Pods that follow their twin skip most plugins, and must still go where they would have gone."""

import pytest

from kubeling import Cluster
from kubeling.machinery.objects import key_of
from kubeling.scheduler.cycle import SchedulingCycle
from tests.support.objects import condition
from tests.support.random_clusters import PROFILES, Dice, fixtures, scheduler_configuration

NODES = [f"n{index}" for index in range(8)]


@pytest.fixture(scope="module")
def empty():
    configuration = scheduler_configuration(profiles=PROFILES)
    with Cluster(nodes=0, clock="virtual", seed=1, config=configuration) as cluster:
        cluster.apply(list(fixtures()))
        cluster.settle()
        yield cluster


def outcomes(empty, seed):
    dice = Dice(seed)
    with empty.fork() as cluster:
        for node in map(dice.node, NODES):
            cluster.apply(node)
            cluster.patch("nodes", node["metadata"]["name"], {"spec": node["spec"]})
        for number in range(8):
            body = dice.pod(f"p{number}", NODES)
            body["spec"]["schedulerName"] = dice.choice(PROFILES)["schedulerName"]
            names = (f"p{number}-{index}" for index in range(dice.randint(2, 7)))
            cluster.apply([body | {"metadata": body["metadata"] | {"name": n}} for n in names])
            cluster.settle()
        pods = cluster.list("pods", namespace=None)
    return {key_of(p): (p["spec"].get("nodeName"), condition(p, "PodScheduled")) for p in pods}


def test_twins_go_where_they_would_go_alone(empty, monkeypatch):
    place_twin, rows = SchedulingCycle.place_twin, []

    def noted(cycle, pod):
        rows.append(place_twin(cycle, pod))
        return rows[-1]

    for seed in range(15):
        monkeypatch.setattr(SchedulingCycle, "place_twin", noted)
        together = outcomes(empty, seed)
        monkeypatch.setattr(SchedulingCycle, "place_twin", lambda *_: None)
        assert together == outcomes(empty, seed), seed
    assert sum(row is not None for row in rows) > 50
