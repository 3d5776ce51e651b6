"""Clusters at rest, as data. A fork starts from one, and so does a fresh cluster."""

import copy
import time
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from random import Random
from threading import Lock

from msgspec.structs import replace

from kubeling.assembly.assembly import Assembly, ClusterState
from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.configuration import Configuration
from kubeling.assembly.machines import simulated_kubelet
from kubeling.assembly.node_groups import SimulatedNodes
from kubeling.clock import Clock, RealClock, VirtualClock
from kubeling.pki.keys import Keys
from kubeling.registry.controllers.bootstrap import ensure_system_objects
from kubeling.registry.rest.registry import ServerAddresses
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
    nodes: SimulatedNodes
    disabled: DisabledComponents
    configuration: Configuration

    def empty_cluster_state(self) -> ClusterState:
        clock: Clock = RealClock()
        if self.virtual:
            clock = VirtualClock(clock.now() // 1 if self.seed is None else _SEEDED_START)
        return ClusterState(
            MemoryStore(), clock, Keys.create(), self.configuration, Random(self.seed)
        )

    def assemble(
        self,
        cluster_state: ClusterState,
        addresses: ServerAddresses,
        disabled_plugins: Collection[str] = (),
    ) -> Assembly:
        kubelet = partial(
            simulated_kubelet,
            nodes=self.nodes,
            configuration=self.configuration,
            api_url=addresses.public_url,
        )
        return Assembly(cluster_state, self.disabled, kubelet, addresses, disabled_plugins)


_bootstraps: OrderedDict[str, tuple[ClusterState, float]] = OrderedDict()
_bootstraps_lock = Lock()


def copy_of(settled: ClusterState) -> ClusterState:
    return replace(
        settled,
        store=MemoryStore(settled.store.cache.copy()),
        clock=settled.clock.copy(),
        random=copy.copy(settled.random),
        memories=copy.deepcopy(settled.memories),
    )


async def fresh_cluster_state(recipe: Recipe) -> tuple[ClusterState, bool]:
    """Also says whether it is settled, which it is if it is a copy of a bootstrap."""
    if recipe.nodes.count > _MOST_NODES_KEPT:
        return recipe.empty_cluster_state(), False
    key = repr(recipe)  # settings hold lists and dicts, which have no hash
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
    cluster_state = copy_of(kept)
    if recipe.seed is None:
        cluster_state.random.seed()
    return cluster_state, True


async def _bootstrap(recipe: Recipe) -> ClusterState:
    """The first cluster is a copy too, so that no run depends on which tests came before it."""
    addresses = ServerAddresses(recipe.configuration.ranges.services)
    assembly = recipe.assemble(recipe.empty_cluster_state(), addresses)
    try:
        await ensure_system_objects(assembly.registry)
        await assembly.manager.start()
        await assembly.cluster_state.clock.settle()
        return copy_of(assembly.cluster_state)
    finally:
        await assembly.stop()
