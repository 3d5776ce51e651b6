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
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from kubeling.assembly.assembly import Assembly
from kubeling.assembly.auditing import AUDIT_LOG, chosen_audit_log
from kubeling.assembly.endpoint import ApiEndpoint
from kubeling.assembly.kubeconfig import administrators_kubeconfig
from kubeling.control.operations import Operations
from kubeling.control.snapshots import ClusterSnapshot, Recipe, copy_of, first_snapshot
from kubeling.control.spinning import Spinning, unless_spinning

P = ParamSpec("P")
T = TypeVar("T")
Operation = Callable[Concatenate[Operations, P], Coroutine[Any, Any, T]]
"""A method of `Operations`."""


class RunningCluster:
    """Its methods must be awaited on the event loop on which it was started."""

    def __init__(self, recipe: Recipe, assembly: Assembly, endpoint: ApiEndpoint) -> None:
        """The assembly is one that the recipe describes. It may have been started already."""
        self.recipe, self.assembly, self.endpoint = recipe, assembly, endpoint
        self.operations = Operations(assembly)
        if recipe.is_repeatable:
            assembly.server.hooks.before_write = self._finish_earlier_work

    @classmethod
    async def start(cls, origin: Recipe | ClusterSnapshot, kubeconfig: Path) -> Self:
        """Starts a new cluster from a recipe, or a fork from a snapshot, and lets it settle.

        It serves HTTPS on a free port, and writes the administrator's kubeconfig to the given path.
        An audit log goes beside that, unless this is a new cluster that has a path for it.
        """
        snapshot = origin if isinstance(origin, ClusterSnapshot) else await first_snapshot(origin)
        endpoint, authority = ApiEndpoint(), snapshot.state.keys.authority
        kubeconfig.touch(0o600)
        kubeconfig.write_text(administrators_kubeconfig(endpoint.url, authority))
        configuration = snapshot.state.configuration
        chosen = chosen_audit_log(configuration) if isinstance(origin, Recipe) else None
        audit_log = chosen or kubeconfig.with_name(AUDIT_LOG)
        return await cls._start_at(endpoint, snapshot, configuration.ranges.services, audit_log)

    async def fork_beside(self, folder: Path) -> Self:
        """Starts a fork on this event loop, at the same address but on another port."""
        snapshot, services = await self.snapshot(), self.assembly.registry.addresses.service_range
        endpoint = self.endpoint.on_another_port()
        return await self._start_at(endpoint, snapshot, services, folder / AUDIT_LOG)

    @classmethod
    async def _start_at(
        cls,
        endpoint: ApiEndpoint,
        snapshot: ClusterSnapshot,
        services: IPv4Network,
        audit_log: Path,
    ) -> Self:
        """Takes the endpoint over, and closes it if the start fails."""
        recipe, state, settled = snapshot
        async with contextlib.AsyncExitStack() as on_failure:
            on_failure.callback(endpoint.socket.close)
            assembly = recipe.assemble(state, endpoint.addresses(services), audit_log)
            cluster = cls(recipe, assembly, endpoint)
            on_failure.push_async_callback(assembly.stop)
            await assembly.start(endpoint, settled=settled)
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
        A write that comes over HTTPS waits in the same way. A diagnosis and a wait in real time go
        ahead at once, since that work may never finish.
        """
        is_urgent = operation is Operations.diagnose or options.get("advance") is False
        if self.recipe.is_repeatable and not is_urgent:
            await self._finish_earlier_work()
        return await operation(self.operations, *args, **options)

    async def _finish_earlier_work(self) -> None:
        state = self.assembly.cluster_state
        with contextlib.suppress(Spinning):  # the caller may be the one that ends the loop
            async with unless_spinning(state.store.cache, state.clock):
                await state.clock.turns.run_dry()
