import os
import re
import sys

import pytest

from kubeling.client.own_writes import OwnWrites
from kubeling.client.plan import Delete, Together
from kubeling.controllers import disruption, garbage_collector
from kubeling.controllers.batch.tally import Tally
from kubeling.controllers.deployment import sizing
from kubeling.controllers.workloads.daemon_set.controller import DaemonSetController
from kubeling.controllers.workloads.stateful_set import members
from kubeling.model import resources as r
from tests.simulation.link import Faults
from tests.simulation.run import failure_of, transcript_of
from tests.support.programs import ROOT, run

SEEDS, BATCH = 200, 20
STORM = Faults(lost_reply=0.2, lag=0.4, overtaking=0.5)


def by_force(resource, pod, report):
    return Delete(resource, pod, {"gracePeriodSeconds": 0}, report)


PLANTED = {
    "a lost reply is taken for a refusal": (
        (OwnWrites, "doubt", lambda *_: None),
        r.JOBS,
        "more pods than|index twice",
    ),
    "a Deployment trusts pods that are only ready": (
        (sizing, "available_in", lambda replica_set: replica_set["status"].get("readyReplicas", 0)),
        r.DEPLOYMENTS,
        "web removes a pod .* below",
    ),
    "a StatefulSet does not wait for the kubelet": (
        (members, "Delete", by_force),
        r.STATEFUL_SETS,
        "two pods live",
    ),
    "the garbage collector trusts its cache": (
        (garbage_collector, "_confirm_absent", lambda *_: Together([])),
        r.DEPLOYMENTS,
        "though no owner let it go",
    ),
    "a Job forgets the pods that it has listed": (
        (Tally, "uncounted", lambda *_: []),
        r.JOBS,
        "work (has|counts)",
    ),
    "a budget forgets its evictions": (
        (disruption, "_DELETION_SECONDS", 0),
        r.REPLICATION_CONTROLLERS,
        "overdrawn",
    ),
    "a DaemonSet misses changes to nodes": (
        (DaemonSetController, "_on_node_change", lambda *_: None),
        r.DAEMON_SETS,
        "no convergence",
    ),
}


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(BATCH, SEEDS, BATCH))]
)
def test_invariants_hold_and_the_cluster_converges(first):
    assert [*filter(None, map(failure_of, range(first, first + BATCH)))] == []


@pytest.mark.slow
@pytest.mark.parametrize("bug", PLANTED)
def test_a_planted_bug_is_caught(bug, monkeypatch):
    change, kind, symptom = PLANTED[bug]
    monkeypatch.setattr(*change)
    failures = (failure_of(seed, [kind], STORM) for seed in range(60))
    caught = next(filter(None, failures), "nothing")
    assert re.match(rf"seed \d+: .*({symptom})", caught)


def test_a_seed_replays_exactly_in_another_process():
    command = (sys.executable, "-m", "tests.simulation.run", "--replay", 7)
    replayed = run(*command, cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": "1"})
    assert replayed.stdout.splitlines() == transcript_of(7) != transcript_of(8)
