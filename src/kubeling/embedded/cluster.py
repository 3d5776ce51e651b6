"""A whole cluster inside a Python program. Each operation has a blocking and an awaitable form."""

import asyncio
import atexit
import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, Literal, ParamSpec, Self, TypeVar

from msgspec.structs import replace

from kubeling.assembly.assembly import Assembly, ClusterState
from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.configuration import read_configuration
from kubeling.assembly.endpoint import ApiEndpoint
from kubeling.assembly.kubeconfig import administrators_kubeconfig
from kubeling.assembly.loops import LoopThread
from kubeling.assembly.manifests import Manifest
from kubeling.assembly.node_groups import NodeGroup, simulated_nodes
from kubeling.control.operations import Operations
from kubeling.control.snapshots import Recipe, copy_of, fresh_cluster_state
from kubeling.control.spinning import Spinning, unless_spinning
from kubeling.machinery.errors import ApiError
from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.process.settings import local_commands

P = ParamSpec("P")
T = TypeVar("T")
_Operation = Callable[Concatenate[Operations, P], Coroutine[Any, Any, T]]

_CALLERS_ERRORS = (ApiError, SetupError, TimeoutError)
"""They say all that there is to say, so the frames inside Kubeling are left out of them."""


def _blocking(operation: _Operation[P, T]) -> Callable[Concatenate["Cluster", P], T]:
    @wraps(operation)
    def method(self: "Cluster", /, *arguments: P.args, **options: P.kwargs) -> T:
        __tracebackhide__ = True
        try:
            return self._thread.call(self._perform(operation, *arguments, **options))
        except _CALLERS_ERRORS as error:
            raise error.with_traceback(None) from None

    return method


def _awaitable(
    operation: _Operation[P, T],
) -> Callable[Concatenate["AsyncCluster", P], Coroutine[Any, Any, T]]:
    @wraps(operation)
    async def method(self: "AsyncCluster", /, *arguments: P.args, **options: P.kwargs) -> T:
        __tracebackhide__ = True
        work = self._cluster._perform(operation, *arguments, **options)
        try:
            return await asyncio.wrap_future(self._cluster._thread.submit(work))
        except _CALLERS_ERRORS as error:
            raise error.with_traceback(None) from None

    return method


class Cluster:
    """Kubernetes in memory, with simulated nodes, on a thread of its own. It serves HTTPS too.

    `nodes` is a number, one by default, or some `NodeGroup`s. With `clock="virtual"` time stands
    still until `advance` or `wait_for` moves it. A `seed` fixes generated names, the scheduler's
    draws and the virtual clock's first instant. `disable` takes the names of disabled, as `kubeling
    up --disable` does. `config` takes the documents of `--config`, in any form that `apply` takes.
    `commands` maps images to commands, which run as processes of this machine, with no isolation.
    """

    _assembly: Assembly
    _operations: Operations

    def __init__(
        self,
        *,
        nodes: int | NodeGroup | Iterable[NodeGroup] | None = None,
        clock: Literal["real", "virtual"] = "real",
        seed: int | None = None,
        disable: Iterable[str] = (),
        config: Manifest | None = None,
        commands: Mapping[str, Sequence[str | os.PathLike[str]]] | None = None,
    ) -> None:
        if clock not in ("real", "virtual"):
            raise SetupError(f'there is no clock {clock!r}; choose "real" or "virtual"')
        names = filter(None, disable.split(",")) if isinstance(disable, str) else disable
        disabled = DisabledComponents.without(names)
        configuration = read_configuration(config)
        if commands:
            local = local_commands(commands, configuration.commands)
            configuration = replace(configuration, commands=local)
        groups = simulated_nodes(nodes, configuration.nodes)
        self._open(Recipe(clock == "virtual", seed, groups, disabled, configuration))

    apply = _blocking(Operations.apply)
    get = _blocking(Operations.get)
    list = _blocking(Operations.list)
    patch = _blocking(Operations.patch)
    delete = _blocking(Operations.delete)
    logs = _blocking(Operations.logs)
    address = _blocking(Operations.address)
    script = _blocking(Operations.script)
    settle = _blocking(Operations.settle)
    advance = _blocking(Operations.advance)
    wait_for = _blocking(Operations.wait_for)
    wait_for_list = _blocking(Operations.wait_for_list)
    fail_node = _blocking(Operations.fail_node)
    recover_node = _blocking(Operations.recover_node)
    fail_requests = _blocking(Operations.fail_requests)
    stall_requests = _blocking(Operations.stall_requests)
    expire_watches = _blocking(Operations.expire_watches)
    diagnose = _blocking(Operations.diagnose)

    @property
    def aio(self) -> "AsyncCluster":
        """The same methods as coroutines, which leave the caller's event loop free."""
        return AsyncCluster(self)

    @property
    def kubeconfig(self) -> Path:
        """The administrator's, for any client. It is removed when the cluster closes."""
        return self._folder / "kubeconfig"

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self._assembly.cluster_state.clock.now(), UTC)

    @property
    def closed(self) -> bool:
        return self not in _open_clusters

    def fork(self) -> "Cluster":
        """Settles, and returns an independent cluster in the same state, timers included."""
        twin = object.__new__(Cluster)
        twin._open(self._recipe, self._thread.call(self._snapshot()))
        return twin

    def close(self) -> None:
        if not self.closed:
            _open_clusters.remove(self)
            try:
                self._thread.call(self._assembly.stop())
            finally:
                self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """A test that fails inside the block leaves no cluster for its report to ask."""
        try:
            if isinstance(error, AssertionError | TimeoutError) and not self.closed:
                error.add_note(self.diagnose())
        finally:
            self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *failure: Any) -> None:
        await asyncio.to_thread(self.__exit__, *failure)

    async def _perform(
        self, operation: _Operation[P, T], /, *arguments: P.args, **options: P.kwargs
    ) -> T:
        """With a seed, no call may overtake the work of the one before, as threads would let it.

        A diagnosis and a wait in real time do, so that they end even if that work does not.
        """
        is_urgent = operation is Operations.diagnose or options.get("advance") is False
        if self._recipe.virtual and self._recipe.seed is not None and not is_urgent:
            cache, clock = self._assembly.registry.store.cache, self._assembly.cluster_state.clock
            with contextlib.suppress(Spinning):  # this call may be the one that ends the loop
                async with unless_spinning(cache, clock):
                    await clock.turns.run_dry()
        return await operation(self._operations, *arguments, **options)

    def _open(self, recipe: Recipe, snapshot: ClusterState | None = None) -> None:
        self._recipe = recipe
        self._folder = Path(tempfile.mkdtemp(prefix="kubeling-"))
        self._thread = LoopThread()
        try:
            self._thread.call(self._start(snapshot))
        except BaseException:
            self._release()
            raise
        _open_clusters.add(self)

    async def _start(self, snapshot: ClusterState | None) -> None:
        cluster_state, settled = (
            (snapshot, True) if snapshot else await fresh_cluster_state(self._recipe)
        )
        endpoint = ApiEndpoint()
        async with contextlib.AsyncExitStack() as on_failure:
            on_failure.callback(endpoint.socket.close)
            addresses = endpoint.addresses(cluster_state.configuration.ranges.services)
            self._assembly = self._recipe.assemble(cluster_state, addresses)
            self._operations = Operations(self._assembly)
            on_failure.push_async_callback(self._assembly.stop)
            await self._assembly.start(endpoint, settled=settled)
            self.kubeconfig.touch(0o600)
            authority = cluster_state.keys.authority
            self.kubeconfig.write_text(administrators_kubeconfig(endpoint.url, authority))
            await self._operations.settle()
            on_failure.pop_all()

    def _release(self) -> None:
        self._thread.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    async def _snapshot(self) -> ClusterState:
        await self._operations.settle()
        return copy_of(self._assembly.cluster_state)


class AsyncCluster:
    """What `Cluster.aio` gives. A webhook or an operator on the caller's loop runs meanwhile."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    apply = _awaitable(Operations.apply)
    get = _awaitable(Operations.get)
    list = _awaitable(Operations.list)
    patch = _awaitable(Operations.patch)
    delete = _awaitable(Operations.delete)
    logs = _awaitable(Operations.logs)
    address = _awaitable(Operations.address)
    script = _awaitable(Operations.script)
    settle = _awaitable(Operations.settle)
    advance = _awaitable(Operations.advance)
    wait_for = _awaitable(Operations.wait_for)
    wait_for_list = _awaitable(Operations.wait_for_list)
    fail_node = _awaitable(Operations.fail_node)
    recover_node = _awaitable(Operations.recover_node)
    fail_requests = _awaitable(Operations.fail_requests)
    stall_requests = _awaitable(Operations.stall_requests)
    expire_watches = _awaitable(Operations.expire_watches)
    diagnose = _awaitable(Operations.diagnose)

    async def fork(self) -> Cluster:
        """Settles, and returns an independent cluster in the same state, timers included."""
        return await asyncio.to_thread(self._cluster.fork)


_open_clusters: set[Cluster] = set()


@atexit.register
def _close_forgotten() -> None:
    for cluster in list(_open_clusters):
        cluster.close()
