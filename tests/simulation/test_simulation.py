import os
import re
import sys

import pytest

from kubeling.control.faulty_link import FaultChances
from kubeling.controllers import disruption, garbage_collector, replica_set
from kubeling.controllers.daemon_set.controller import DaemonSetController
from kubeling.controllers.deployment import revisions, sizing
from kubeling.controllers.job.tally import Tally
from kubeling.controllers.shared import history
from kubeling.controllers.shared.controller_ref import claim
from kubeling.controllers.stateful_set import members
from kubeling.machinery import resources as r
from kubeling.machinery.objects import updated
from kubeling.reconcile.expectations import Expectations
from kubeling.reconcile.plan import Delete, SlowStartBatch
from tests.simulation.run import failure_of, transcript_of
from tests.support.programs import ROOT, run

SEEDS, BATCH = 200, 20
STORM = FaultChances(lost_reply=0.2, lag=0.4, overtaking=0.5)


def by_force(resource, pod, report):
    return Delete(resource, pod, {"gracePeriodSeconds": 0}, report)


def by_revision(sets, deployment):
    twins = (each for each in sets if revisions.has_template(each, deployment))
    return min(twins, key=revisions.by_age, default=None)


PLANTED = {
    "a lost reply is taken for a refusal": (
        (Expectations, "doubt", lambda *_: None),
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
        (garbage_collector, "_confirm_absent", lambda *_: SlowStartBatch([])),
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
SHOWN_BY_A_RESTORE = {
    "a Deployment chooses among twins by the revision that it gives them": (
        (revisions, "current_among", by_revision),
        r.DEPLOYMENTS,
        "default/web.*(without getting anywhere|far more than were asked for)",
    ),
    "a revision is compared as it is spelled": (
        (history, "_respelled", lambda template: updated(template, {"$patch": None})),
        r.STATEFUL_SETS,
        "the restored pod .* is replaced",
    ),
    "a ReplicaSet adopts finished pods": (
        (replica_set, "claim", lambda *arguments, adoptable: claim(*arguments)),
        r.REPLICA_SETS,
        "large-done is adopted",
    ),
}


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(BATCH, SEEDS, BATCH))]
)
def test_invariants_hold_and_the_cluster_converges(first):
    assert [*filter(None, map(failure_of, range(first, first + BATCH)))] == []


@pytest.mark.slow
@pytest.mark.parametrize("bug", PLANTED | SHOWN_BY_A_RESTORE)
def test_a_planted_bug_is_caught(bug, monkeypatch):
    change, kind, symptom = (PLANTED | SHOWN_BY_A_RESTORE)[bug]
    monkeypatch.setattr(*change)
    restores = bug in SHOWN_BY_A_RESTORE
    faults = FaultChances() if restores else STORM
    failures = (failure_of(seed, [kind], faults, restores) for seed in range(SEEDS))
    # A bug may do other harm too, and which shows first changes with every draw that is added.
    assert any(re.match(rf"seed \d+: .*({symptom})", failure) for failure in failures)


def test_a_seed_replays_exactly_in_another_process():
    command = (sys.executable, "-m", "tests.simulation.run", "--replay", 7)
    replayed = run(*command, cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": "1"})
    assert replayed.stdout.splitlines() == transcript_of(7) != transcript_of(8)
