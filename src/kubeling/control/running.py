"""A cluster in memory that is running: how it starts, takes calls, and forks.

A fork has two halves. `snapshot` settles the parent and copies its state, on the parent's event
loop. `start` assembles new components on that copy, on whichever loop the child is to have. No
task or connection is copied, and none needs to be: in a settled cluster, all that a component
still means to do is a timer or a remembered value, and both are data.

Upstream: `StartTestServer`, in cmd/kube-apiserver/app/testing, starts an API server inside a test.
Differs: this one has controllers, a scheduler and nodes too, needs no etcd, and can be forked.
"""

import contextlib
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

from kubeling.assembly.assembly import Assembly
from kubeling.assembly.endpoint import ApiEndpoint
from kubeling.assembly.kubeconfig import administrators_kubeconfig
from kubeling.control.operations import Operations
from kubeling.control.snapshots import ClusterSnapshot, Recipe, copy_of, first_snapshot
from kubeling.control.spinning import Spinning, unless_spinning

P = ParamSpec("P")
T = TypeVar("T")
Operation = Callable[Concatenate[Operations, P], Coroutine[Any, Any, T]]
"""A method of `Operations`."""


class RunningCluster(NamedTuple):
    """Its methods must be awaited on the event loop on which it was started."""

    recipe: Recipe
    assembly: Assembly
    operations: Operations

    @classmethod
    async def start(cls, origin: Recipe | ClusterSnapshot, kubeconfig: Path) -> Self:
        """Starts a new cluster from a recipe, or a fork from a snapshot, and lets it settle.

        It serves HTTPS on a free port, and writes the administrator's kubeconfig to the given path.
        """
        snapshot = origin if isinstance(origin, ClusterSnapshot) else await first_snapshot(origin)
        recipe, state, settled = snapshot
        endpoint = ApiEndpoint()
        async with contextlib.AsyncExitStack() as on_failure:
            on_failure.callback(endpoint.socket.close)
            addresses = endpoint.addresses(state.configuration.ranges.services)
            assembly = recipe.assemble(state, addresses)
            cluster = cls(recipe, assembly, Operations(assembly))
            on_failure.push_async_callback(assembly.stop)
            await assembly.start(endpoint, settled=settled)
            kubeconfig.touch(0o600)
            kubeconfig.write_text(administrators_kubeconfig(endpoint.url, state.keys.authority))
            await cluster.operations.settle()
            on_failure.pop_all()
        return cluster

    async def snapshot(self) -> ClusterSnapshot:
        """Settles, and copies the state. One fork can be started from the result."""
        await self.operations.settle()
        return ClusterSnapshot(self.recipe, copy_of(self.assembly.cluster_state), settled=True)

    async def perform(self, operation: Operation[P, T], /, *args: P.args, **options: P.kwargs) -> T:
        """Runs an operation. With a seed, it first lets the work of the one before finish.

        Otherwise the timing of the caller's thread would decide the order, and the seed would not.
        A diagnosis and a wait in real time go ahead at once, since that work may never finish.
        """
        is_urgent = operation is Operations.diagnose or options.get("advance") is False
        if self.recipe.is_repeatable and not is_urgent:
            state = self.assembly.cluster_state
            with contextlib.suppress(Spinning):  # this call may be the one that ends the loop
                async with unless_spinning(state.store.cache, state.clock):
                    await state.clock.turns.run_dry()
        return await operation(self.operations, *args, **options)
