"""What makes a cluster of `kubeling up` a simulation: its clock, its seed and its JSON API.

Upstream: none.
"""

import gc
from functools import cache
from random import Random
from typing import TYPE_CHECKING

from kubeling.assembly.assembly import Assembly
from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.endpoint import ApiEndpoint
from kubeling.assembly.node_groups import simulated_nodes
from kubeling.clock import Clock, RealClock
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.facts import ClusterFacts
from kubeling.daemon.virtual_time import SavedClock
from kubeling.store import Store
from kubeling.web.offering import offer_simulation

if TYPE_CHECKING:
    from kubeling.control.running import RunningCluster


def clock_for(state: StateDir, facts: ClusterFacts, store: Store) -> Clock:
    return RealClock() if facts.virtual_time is None else SavedClock(state, facts, store.cache)


def random_for(seed: int | None, store: Store) -> Random:
    """The seed alone would make every start draw the names and UIDs that the first has used."""
    return Random() if seed is None else Random(f"{seed}/{store.cache.revision}")


def open_to_control(
    state: StateDir,
    assembly: Assembly,
    endpoint: ApiEndpoint,
    facts: ClusterFacts,
    disabled: DisabledComponents,
    seed: int | None,
) -> None:
    """Serves the simulation's API. Only a seed needs any of its code before the first request."""

    @cache
    def cluster() -> "RunningCluster":
        from kubeling.control.running import RunningCluster
        from kubeling.control.snapshots import Recipe

        configuration = assembly.cluster_state.configuration
        nodes = configuration.nodes or simulated_nodes(facts.nodes)
        is_virtual = facts.virtual_time is not None
        recipe = Recipe(nodes, disabled, configuration, virtual=is_virtual, seed=seed)
        return RunningCluster(recipe, assembly, endpoint)

    def remind_next_start(operation: str) -> None:
        """These change only what the process remembers, which a test may be counting on."""
        if operation in ("script", "fail-node"):
            with state.changing_inventory() as inventory:
                inventory.flags[f"kubeling sim {operation}"] = ""

    # A fork is full of reference cycles, which `python_gc` may have set aside for good.
    offer_simulation(assembly.server, cluster, remind_next_start, after_fork_ends=gc.unfreeze)
    if seed is not None:
        cluster()
