"""Clusters at rest, as data. A fork starts from a snapshot, and so does a new cluster.

Even an empty cluster has over a hundred objects, such as its ClusterRoles, and making them for each
test would be slow. So the process bootstraps one cluster for each `Recipe`, keeps its state, and
gives every new cluster a copy. Copying is cheap, because stored objects never change and can be
shared.

The trap is time: a copy's objects bear the timestamps of the bootstrap. One that was made at the
real time is therefore used for five seconds only.
"""

import copy
import time
from collections import OrderedDict
from functools import partial
from pathlib import Path
from random import Random
from threading import Lock
from typing import NamedTuple

from msgspec.structs import replace

from kubeling.assembly.assembly import Assembly, ClusterState
from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.configuration import Configuration
from kubeling.assembly.machines import simulated_kubelet
from kubeling.assembly.node_groups import SimulatedNodes
from kubeling.clock import Clock, RealClock, VirtualClock, first_instant
from kubeling.pki.keys import Keys
from kubeling.registry.rest.registry import ServerAddresses
from kubeling.store import MemoryStore

_FRESH_SECONDS = 5
"""How long a bootstrap that was made at the real time passes for one made just now."""
_BOOTSTRAPS_KEPT, _MOST_NODES_KEPT = 8, 100


class Recipe(NamedTuple):
    """The arguments of a `Cluster`, checked. Equal recipes can share a bootstrap."""

    nodes: SimulatedNodes
    disabled: DisabledComponents
    configuration: Configuration
    disabled_plugins: tuple[str, ...] = ()
    virtual: bool = False
    seed: int | None = None

    @property
    def is_repeatable(self) -> bool:
        """Whether every run is the same, whenever it takes place."""
        return self.virtual and self.seed is not None

    def empty_cluster_state(self) -> ClusterState:
        clock: Clock = VirtualClock(first_instant(self.seed)) if self.virtual else RealClock()
        random = Random(self.seed)
        return ClusterState(MemoryStore(), clock, Keys.create(), self.configuration, random)

    def assemble(
        self, state: ClusterState, addresses: ServerAddresses, audit_log: Path | None = None
    ) -> Assembly:
        """Builds the components on the state, with simulated nodes. They do not run yet."""
        nodes, config, url = self.nodes, self.configuration, addresses.public_url
        kubelet = partial(simulated_kubelet, nodes=nodes, configuration=config, api_url=url)
        return Assembly(state, self.disabled, kubelet, addresses, self.disabled_plugins, audit_log)


class ClusterSnapshot(NamedTuple):
    """All that a cluster starts from. The cluster takes the state over, so it serves only once."""

    recipe: Recipe
    state: ClusterState
    settled: bool
    """False for an empty state, whose system objects have yet to be made."""


_bootstraps: OrderedDict[str, tuple[ClusterState, float]] = OrderedDict()
_bootstraps_lock = Lock()


def copy_of(settled: ClusterState) -> ClusterState:
    """A copy that shares nothing changeable with the original, which must be settled."""
    return replace(
        settled,
        store=MemoryStore(settled.store.cache.copy()),
        clock=settled.clock.copy(),
        random=copy.copy(settled.random),
        memories=copy.deepcopy(settled.memories),
    )


async def first_snapshot(recipe: Recipe) -> ClusterSnapshot:
    """What a new cluster starts from: a copy of a bootstrap, unless that is too large to keep."""
    if recipe.nodes.count > _MOST_NODES_KEPT:
        return ClusterSnapshot(recipe, recipe.empty_cluster_state(), settled=False)
    key = repr(recipe)  # settings hold lists and dicts, which have no hash
    with _bootstraps_lock:
        kept, made_at = _bootstraps.get(key, (None, 0))
    if kept is None or not (recipe.is_repeatable or abs(time.time() - made_at) < _FRESH_SECONDS):
        kept, made_at = await _bootstrap(recipe), time.time()
    with _bootstraps_lock:
        _bootstraps[key] = kept, made_at
        _bootstraps.move_to_end(key)
        if len(_bootstraps) > _BOOTSTRAPS_KEPT:
            _bootstraps.popitem(last=False)
    cluster_state = copy_of(kept)
    if recipe.seed is None:
        cluster_state.random.seed()
    return ClusterSnapshot(recipe, cluster_state, settled=True)


async def _bootstrap(recipe: Recipe) -> ClusterState:
    """The first cluster is a copy too, so that no run depends on which tests came before it."""
    addresses = ServerAddresses(recipe.configuration.ranges.services)
    assembly = recipe.assemble(recipe.empty_cluster_state(), addresses)
    try:
        await assembly.ensure_system_objects()
        await assembly.manager.start()
        await assembly.cluster_state.clock.settle()
        return copy_of(assembly.cluster_state)
    finally:
        await assembly.stop()
