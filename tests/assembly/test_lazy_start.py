"""A cluster whose components start late ends up just as one in which they all run from the start.

A need that is too narrow raises no error: the component merely never starts. So each scenario is
played on both clusters, and all their objects are compared. It is then played once more with its
own need taken away, which shows that nothing else starts the component and that the comparison
would notice.
"""

import json
import re
from collections import Counter, OrderedDict

import pytest

from kubeling import Cluster
from kubeling.assembly.components import ALL_CONTROLLERS
from kubeling.control import snapshots
from kubeling.machinery.objects import updated
from kubeling.machinery.resources import PODS
from kubeling.reconcile.lazy_start import LazyStart
from kubeling.registry.kinds.built_in import BUILT_IN
from kubeling.scheduler import scheduler
from tests.assembly.lazy_scenarios import SCENARIOS, SCHEDULER_ENGINE

UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
DERIVED = re.compile(r'("(?:ca\.crt|[a-z-]*ca-file|token|certificate|containerID)": )"[^"]*"')
"""Made from a key or a uid."""
VERSION = re.compile(r'("resourceVersion": )"\d+"')
RANDOM_LETTERS = 5
EAGER_BOOTSTRAPS = OrderedDict()
"""A new cluster copies a bootstrap that the process keeps. No other test may be given these."""
ADD = LazyStart.add


def final_objects(cluster):
    """As JSON, without what depends only on the order of writes and of random draws."""
    stored = (listing.resource.qualified for listing in BUILT_IN if listing.owns_table)
    objects = [obj for resource in stored for obj in cluster.list(resource, namespace=None)]
    generated = {
        meta["name"]: meta["generateName"]
        for meta in (obj["metadata"] for obj in objects)
        if "generateName" in meta
        and len(meta["name"]) == len(meta["generateName"]) + RANDOM_LETTERS
    }
    texts = []
    for obj in objects:
        metadata = updated(obj["metadata"], managedFields=None)
        if obj["kind"] == "Event":
            metadata["name"] = ""
        text = json.dumps(obj | {"metadata": metadata}, sort_keys=True)
        for name, prefix in generated.items():
            text = text.replace(name, prefix)
        texts.append(VERSION.sub(r'\1""', DERIVED.sub(r'\1""', UID.sub("", text))))
    return Counter(texts)


def outcome(scenario):
    with Cluster(clock="virtual", seed=1, **scenario.options) as cluster:
        scenario.play(cluster)
        cluster.advance(minutes=3)
        return final_objects(cluster)


def eager_outcome(scenario):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(snapshots, "_bootstraps", EAGER_BOOTSTRAPS)
        patch.setattr(LazyStart, "add", lambda self, name, attach, needs: attach())
        patch.setattr(scheduler, "_MOST_UNTRACKED", -1)
        return outcome(scenario)


def lazy_outcome(scenario, *, too_narrow=False):
    """Also returns whether the scenario's component was started."""
    started = []

    def add(self, name, attach, needs):
        if name != scenario.component:
            return ADD(self, name, attach, needs)
        if too_narrow:
            needs = needs | {scenario.resource: lambda _: False}
        return ADD(self, name, lambda: started.append(attach()), needs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LazyStart, "add", add)
        if scenario.component == SCHEDULER_ENGINE:
            watch_engine(patch, started, too_narrow)
        return outcome(scenario), bool(started)


def watch_engine(patch, started, too_narrow):
    """The scheduler loads its engine by itself, when it sees a pending pod."""
    from kubeling.scheduler.engine import Engine

    construct = Engine.__init__
    patch.setattr(Engine, "__init__", lambda *arguments: started.append(construct(*arguments)))
    if too_narrow:
        patch.setattr(scheduler, "is_pending", lambda _: False)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda s: f"{s.component}-{s.play.__name__}")
def test_a_late_start_changes_no_outcome_and_a_missed_one_does(scenario):
    eager = eager_outcome(scenario)
    lazy, started = lazy_outcome(scenario)
    assert sorted(lazy - eager) == sorted(eager - lazy), "the objects that only one of them has"
    assert started
    missed, started = lazy_outcome(scenario, too_narrow=True)
    assert not started, "another of its needs starts the component, so this one is not tested"
    assert (missed != eager) == scenario.has_work


def test_every_need_of_every_component_has_a_scenario(monkeypatch):
    declared = {(SCHEDULER_ENGINE, PODS)}

    def add(self, name, attach, needs):
        declared.update((name, resource) for resource in needs)
        ADD(self, name, attach, needs)

    monkeypatch.setattr(LazyStart, "add", add)
    Cluster(clock="virtual", seed=1).close()
    assert declared >= {(entry.name, need) for entry in ALL_CONTROLLERS for need in entry.needs}
    assert {(each.component, each.resource) for each in SCENARIOS} == declared
    assert {each.component for each in SCENARIOS if each.has_work} == {name for name, _ in declared}
