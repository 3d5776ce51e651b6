"""Clusters at rest, as data. A fork starts from one, and so does a fresh cluster."""

import copy
import time
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from random import Random
from threading import Lock

from kubeling.clock import Clock, RealClock, VirtualClock
from kubeling.cluster.assembly import Assembly, Foundation
from kubeling.cluster.configuration import Configuration
from kubeling.cluster.machines import simulated_kubelet
from kubeling.cluster.parts import Parts
from kubeling.pki.keys import Keys
from kubeling.registry.bootstrap import ensure_system_objects
from kubeling.store import MemoryStore

_SEEDED_START = datetime(2030, 1, 1, tzinfo=UTC).timestamp()
_FRESH_SECONDS = 5
"""How long a bootstrap that was made at the real time passes for one made just now."""
_BOOTSTRAPS_KEPT, _MOST_NODES_KEPT = 8, 100


@dataclass(frozen=True)
class Recipe:
    """All that is asked of a new cluster."""

    virtual: bool
    seed: int | None
    parts: Parts
    configuration: Configuration

    def assemble(self, foundation: Foundation) -> Assembly:
        nodes = self.configuration.nodes
        make_kubelet = partial(simulated_kubelet, count=nodes.count if nodes else 0)
        return Assembly(foundation, self.parts, make_kubelet)


_bootstraps: OrderedDict[Hashable, tuple[Foundation, float]] = OrderedDict()
_bootstraps_lock = Lock()


def copy_of(settled: Foundation) -> Foundation:
    return replace(
        settled,
        store=MemoryStore(settled.store.mirror.copy()),
        clock=settled.clock.copy(),
        random=copy.copy(settled.random),
        memories=copy.deepcopy(settled.memories),
    )


async def fresh_foundation(recipe: Recipe) -> tuple[Foundation, bool]:
    """Also says whether it is settled, which it is if it is a copy of a bootstrap."""
    nodes = recipe.configuration.nodes
    if nodes and nodes.count > _MOST_NODES_KEPT:
        return _empty(recipe), False
    key = recipe.virtual, recipe.seed, recipe.parts, repr(recipe.configuration)
    with _bootstraps_lock:
        kept, made_at = _bootstraps.get(key, (None, 0))
    timeless = recipe.virtual and recipe.seed is not None
    if kept is None or not (timeless or abs(time.time() - made_at) < _FRESH_SECONDS):
        kept, made_at = await _bootstrap(recipe), time.time()
    with _bootstraps_lock:
        _bootstraps[key] = kept, made_at
        _bootstraps.move_to_end(key)
        if len(_bootstraps) > _BOOTSTRAPS_KEPT:
            _bootstraps.popitem(last=False)
    foundation = copy_of(kept)
    if recipe.seed is None:
        foundation.random.seed()
    return foundation, True


def _empty(recipe: Recipe) -> Foundation:
    clock: Clock = RealClock()
    if recipe.virtual:
        clock = VirtualClock(clock.now() // 1 if recipe.seed is None else _SEEDED_START)
    random = Random(recipe.seed)
    return Foundation(MemoryStore(), clock, Keys.create(), recipe.configuration, random)


async def _bootstrap(recipe: Recipe) -> Foundation:
    """The first cluster is a copy too, so that no run depends on which tests came before it."""
    assembly = recipe.assemble(_empty(recipe))
    try:
        await ensure_system_objects(assembly.registry)
        await assembly.runner.start()
        await assembly.foundation.clock.settle()
        return copy_of(assembly.foundation)
    finally:
        await assembly.stop()
