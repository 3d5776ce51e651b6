"""`Cluster` and `AsyncCluster`: the blocking and the awaitable face of a cluster.

The cluster itself is a `RunningCluster`, or a `ConnectedCluster` if it runs elsewhere, whose event
loop has a thread of its own. Most methods here are made from a coroutine of `Operations`, whose
signature and docstring they keep, and only carry the call over to that thread.
"""

import asyncio
import atexit
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Literal, Self

from msgspec.structs import replace

from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.configuration import read_configuration
from kubeling.assembly.kubeconfig import add_namespace
from kubeling.assembly.loops import LoopThread
from kubeling.assembly.manifests import Manifest
from kubeling.assembly.node_groups import NodeGroup, simulated_nodes
from kubeling.assembly.private_files import write_private
from kubeling.control.local_api import LocalApi
from kubeling.control.needs_simulation import NeedsSimulation
from kubeling.control.operations import Namespace, Operations
from kubeling.control.running import Operation, P, RunningCluster, T
from kubeling.control.snapshots import ClusterSnapshot, Recipe
from kubeling.machinery.errors import ApiError
from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.process.settings import local_commands
from kubeling.web.offering import offer_simulation

if TYPE_CHECKING:
    from kubeling.control.connected.cluster import ConnectedCluster

_CALLERS_ERRORS = (ApiError, NeedsSimulation, SetupError, TimeoutError)
"""They say all that there is to say, so the frames inside Kubeling are left out of them."""


def _blocking(operation: Operation[P, T]) -> Callable[Concatenate["Cluster", P], T]:
    @wraps(operation)
    def method(self: "Cluster", /, *arguments: P.args, **options: P.kwargs) -> T:
        __tracebackhide__ = True
        try:
            return self._thread.call(self._running.perform(operation, *arguments, **options))
        except _CALLERS_ERRORS as error:
            raise error.with_traceback(None) from None

    return method


def _awaitable(
    operation: Operation[P, T],
) -> Callable[Concatenate["AsyncCluster", P], Coroutine[Any, Any, T]]:
    @wraps(operation)
    async def method(self: "AsyncCluster", /, *arguments: P.args, **options: P.kwargs) -> T:
        __tracebackhide__ = True
        work = self._cluster._running.perform(operation, *arguments, **options)
        try:
            return await asyncio.wrap_future(self._cluster._thread.submit(work))
        except _CALLERS_ERRORS as error:
            raise error.with_traceback(None) from None

    return method


class Cluster:
    """Kubernetes in memory, with simulated nodes, on a thread of its own. It serves HTTPS too.

    Use it in a `with` block, or call `close`. Give other programs its `kubeconfig`. To run the same
    test on a cluster elsewhere, see `Cluster.connect`.

    - `nodes` is a number, one by default, or some `NodeGroup`s.
    - With `clock="virtual"`, time stands still until `advance` or `wait_for` moves it.
    - `seed` fixes generated names, the scheduler's draws and the virtual clock's first instant.
    - `disable` names the components that are not to run, as `kubeling up --disable` does.
    - `config` takes the documents of `kubeling up --config`, in any form that `apply` takes.
    - `commands` maps images to commands, which run as processes of this machine, with no isolation.
    - `pretend=True` stands in for the webhooks, APIServices and Secrets of simulated programs.
    """

    _running: "RunningCluster | ConnectedCluster"

    def __init__(
        self,
        *,
        nodes: int | NodeGroup | Iterable[NodeGroup] | None = None,
        clock: Literal["real", "virtual"] = "real",
        seed: int | None = None,
        disable: Iterable[str] = (),
        config: Manifest | None = None,
        commands: Mapping[str, Sequence[str | os.PathLike[str]]] | None = None,
        pretend: bool = False,
    ) -> None:
        if clock not in ("real", "virtual"):
            raise SetupError(f'there is no clock {clock!r}; choose "real" or "virtual"')
        names = filter(None, disable.split(",")) if isinstance(disable, str) else disable
        disabled = DisabledComponents.without(names)
        configuration = replace(read_configuration(config), pretend=pretend)
        if commands:
            local = local_commands(commands, configuration.commands)
            configuration = replace(configuration, commands=local)
        groups = simulated_nodes(nodes, configuration.nodes)
        self._open(Recipe(groups, disabled, configuration, virtual=clock == "virtual", seed=seed))

    @classmethod
    def connect(
        cls, kubeconfig: str | os.PathLike[str], *, nodes: int = 0, cleanup_timeout: float = 60
    ) -> Self:
        """Uses the cluster of a kubeconfig's current context, in a new namespace of its own.

        `close` removes that `namespace`, and what `apply` has created elsewhere. It waits up to
        `cleanup_timeout` seconds for them to go, and warns of what is left. Methods such as
        `advance` and `fork` raise `NeedsSimulation`, as does this one if there are fewer `nodes`.
        """
        from kubeling.client.kubeconfig import read_kubeconfig
        from kubeling.control.connected.cluster import ConnectedCluster

        __tracebackhide__ = True
        if not os.fspath(kubeconfig):
            raise SetupError("the path of the kubeconfig is empty; no cluster is chosen by default")
        access = read_kubeconfig(Path(kubeconfig).expanduser())
        access.headers()  # a credential plugin may take longer than any request is given
        self = object.__new__(cls)
        self._running = connected = ConnectedCluster(access, cleanup_timeout)
        self._folder = Path(tempfile.mkdtemp(prefix="kubeling-"))
        self._thread = LoopThread()
        _open_clusters.add(self)
        try:
            self._thread.call(connected.start(self.kubeconfig, nodes))
        except BaseException:
            self.close()
            raise
        return self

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
    auto_advance = _blocking(Operations.auto_advance)
    wait_for = _blocking(Operations.wait_for)
    wait_for_list = _blocking(Operations.wait_for_list)
    add_nodes = _blocking(Operations.add_nodes)
    kill = _blocking(Operations.kill)
    fail_node = _blocking(Operations.fail_node)
    recover_node = _blocking(Operations.recover_node)
    fail_requests = _blocking(Operations.fail_requests)
    stall_requests = _blocking(Operations.stall_requests)
    lose_replies = _blocking(Operations.lose_replies)
    delay_watches = _blocking(Operations.delay_watches)
    expire_watches = _blocking(Operations.expire_watches)
    pretended = _blocking(Operations.pretended)
    diagnose = _blocking(Operations.diagnose)
    _create_token = _blocking(Operations.create_token)

    @property
    def aio(self) -> "AsyncCluster":
        """The same methods as coroutines, which leave the caller's event loop free."""
        return AsyncCluster(self)

    @property
    def kubeconfig(self) -> Path:
        """The path of a kubeconfig that leads to `namespace`. It goes when the cluster closes.

        Its user is an administrator, or the one who was given to `connect`.
        """
        return self._folder / "kubeconfig"

    @property
    def audit_log(self) -> Path:
        """The path of the audit log, for which `config` must have an `audit.k8s.io/v1` Policy."""
        is_own = isinstance(self._running, RunningCluster)
        if not is_own or not self._assembly.auditor:
            raise SetupError("this cluster has no audit log; give `Cluster(config=...)` a Policy")
        return self._assembly.auditor.log.path

    @property
    def namespace(self) -> str:
        """What `namespace=` is wherever it is left out: `default`, or the one `connect` made."""
        if isinstance(self._running, RunningCluster):
            return LocalApi.namespace
        return self._running.namespace

    @property
    def now(self) -> datetime:
        """The time on the cluster's clock, real or virtual, in UTC."""
        if not isinstance(self._running, RunningCluster):
            return datetime.now(UTC)
        return datetime.fromtimestamp(self._assembly.cluster_state.clock.now(), UTC)

    @property
    def closed(self) -> bool:
        """Whether `close` has been called, after which operations raise RuntimeError."""
        return self not in _open_clusters

    def kubeconfig_for(self, service_account: str, *, namespace: Namespace = ...) -> Path:
        """Returns the path of a kubeconfig with a ServiceAccount's rights, and its namespace.

        Raises `NotFound` if there is no such account. The file goes when the cluster closes.
        """
        from kubeling.client.kubeconfig import read_kubeconfig

        __tracebackhide__ = True
        chosen = namespace if isinstance(namespace, str) else self.namespace
        token = self._create_token(service_account, chosen)
        own = read_kubeconfig(self.kubeconfig)
        if not own.is_encrypted:  # the proxy's own rights would count, unnoticed
            raise SetupError(f"clients send no token to {own.url}; connect over HTTPS instead")
        path = self._folder / f"kubeconfig-{os.urandom(6).hex()}"
        write_private(path, own.as_text(chosen, token).encode())
        return path

    def fork(self) -> "Cluster":
        """Settles, and returns an independent cluster in the same state, timers included.

        The fork has a port and a kubeconfig of its own, and must be closed too.
        """
        __tracebackhide__ = True
        twin = object.__new__(Cluster)
        twin._open(self._thread.call(self._running.snapshot()))
        return twin

    def close(self) -> None:
        """Stops the cluster and its local processes, and discards its objects. May be repeated.

        Of a connected cluster, it removes only what was made through this object.
        """
        if not self.closed:
            _open_clusters.remove(self)
            if not isinstance(self._running, RunningCluster):
                self._disconnect(self._running)
                return
            try:
                self._thread.call(self._assembly.stop())
            finally:
                self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """Closes the cluster. A failed assertion or a timeout first gets a diagnosis as a note."""
        try:
            if isinstance(error, AssertionError | TimeoutError) and not self.closed:
                error.add_note(self.diagnose())
        finally:
            self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *failure: Any) -> None:
        await asyncio.to_thread(self.__exit__, *failure)

    def _open(self, origin: Recipe | ClusterSnapshot) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="kubeling-"))
        self._thread = LoopThread()
        try:
            self._running = self._thread.call(RunningCluster.start(origin, self.kubeconfig))
        except BaseException:
            self._release()
            raise
        running = self._running
        self._assembly = running.assembly
        offer_simulation(self._assembly.server, lambda: running)
        add_namespace(self.kubeconfig, self.namespace)
        _open_clusters.add(self)

    def _disconnect(self, connected: "ConnectedCluster") -> None:
        try:
            self._thread.call(connected.stop())
        finally:
            self._release()
            if leftovers := connected.leftovers():
                warnings.warn(leftovers, RuntimeWarning, stacklevel=3)

    def _release(self) -> None:
        self._thread.close()
        shutil.rmtree(self._folder, ignore_errors=True)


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
    auto_advance = _awaitable(Operations.auto_advance)
    wait_for = _awaitable(Operations.wait_for)
    wait_for_list = _awaitable(Operations.wait_for_list)
    add_nodes = _awaitable(Operations.add_nodes)
    kill = _awaitable(Operations.kill)
    fail_node = _awaitable(Operations.fail_node)
    recover_node = _awaitable(Operations.recover_node)
    fail_requests = _awaitable(Operations.fail_requests)
    stall_requests = _awaitable(Operations.stall_requests)
    lose_replies = _awaitable(Operations.lose_replies)
    delay_watches = _awaitable(Operations.delay_watches)
    expire_watches = _awaitable(Operations.expire_watches)
    pretended = _awaitable(Operations.pretended)
    diagnose = _awaitable(Operations.diagnose)

    async def kubeconfig_for(self, service_account: str, *, namespace: Namespace = ...) -> Path:
        """Returns the path of a kubeconfig with a ServiceAccount's rights, and its namespace."""
        write = self._cluster.kubeconfig_for
        return await asyncio.to_thread(write, service_account, namespace=namespace)

    async def fork(self) -> Cluster:
        """Settles, and returns an independent cluster in the same state, timers included."""
        return await asyncio.to_thread(self._cluster.fork)


_open_clusters: set[Cluster] = set()


@atexit.register
def _close_forgotten() -> None:
    for cluster in list(_open_clusters):
        cluster.close()
