"""A whole cluster inside a Python program."""

import builtins
import copy
import shutil
import tempfile
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random
from typing import Literal, Self

from kubeling.clock import Clock, RealClock, VirtualClock
from kubeling.cluster.assembly import Assembly, Foundation
from kubeling.cluster.configuration import read_configuration
from kubeling.cluster.endpoint import Endpoint
from kubeling.cluster.kubeconfig import write_kubeconfig
from kubeling.cluster.loops import LoopThread
from kubeling.cluster.machines import check_node_count, simulated_kubelet
from kubeling.cluster.manifests import Manifest, read_manifest
from kubeling.cluster.objects import apply_all, resource_named
from kubeling.cluster.parts import Parts
from kubeling.model.errors import not_found
from kubeling.model.objects import Key, Object, deep_copy
from kubeling.model.resources import NODES, Resource
from kubeling.model.setup_error import SetupError
from kubeling.pki.keys import Keys
from kubeling.store import MemoryStore

_SEEDED_START = datetime(2030, 1, 1, tzinfo=UTC).timestamp()


class Cluster:
    """Kubernetes in memory, with simulated nodes, on a thread of its own. It serves HTTPS too.

    With `clock="virtual"` time stands still until `advance` moves it. A `seed` fixes generated
    names, the scheduler's draws and the virtual clock's first instant. `disable` takes the names
    of parts, as `kubeling up --disable` does. `config` takes the documents of `--config`, in any
    form that `apply` takes.
    """

    def __init__(
        self,
        *,
        nodes: int = 1,
        clock: Literal["real", "virtual"] = "real",
        seed: int | None = None,
        disable: Iterable[str] = (),
        config: Manifest | None = None,
    ) -> None:
        check_node_count(nodes)
        if clock not in ("real", "virtual"):
            raise SetupError(f'there is no clock {clock!r}; choose "real" or "virtual"')
        start = RealClock().now() // 1 if seed is None else _SEEDED_START
        time: Clock = VirtualClock(start) if clock == "virtual" else RealClock()
        parts = Parts.without(disable.split(",") if isinstance(disable, str) else disable)
        configuration = read_configuration(config)
        foundation = Foundation(MemoryStore(), time, Keys.create(), configuration, Random(seed))
        self._open(foundation, parts, nodes)

    @property
    def kubeconfig(self) -> Path:
        """The administrator's, for any client. It is removed when the cluster closes."""
        return self._folder / "kubeconfig"

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self._assembly.foundation.clock.now(), UTC)

    def apply(self, manifest: Manifest, *, namespace: str = "default") -> builtins.list[Object]:
        """Creates or updates the objects of a dict, a list, YAML text, a file or a folder."""
        work = apply_all(self._assembly.registry, read_manifest(manifest), namespace)
        return deep_copy(self._thread.call(work))

    def get(self, resource: str, name: str, *, namespace: str = "default") -> Object:
        found, key = self._locate(resource, name, namespace)
        return deep_copy(self._thread.call(self._assembly.client.get(found, key)))

    def list(
        self,
        resource: str,
        *,
        namespace: str | None = "default",
        labels: str = "",
        fields: str = "",
    ) -> builtins.list[Object]:
        """`namespace=None` lists all namespaces. Selectors are written as for kubectl."""
        found, (space, _) = self._locate(resource, "", namespace or "")
        work = self._assembly.client.list(found, space, labels=labels, fields=fields)
        return deep_copy(self._thread.call(work))

    def delete(self, resource: str, name: str, *, namespace: str = "default") -> None:
        self._thread.call(self._assembly.client.delete(*self._locate(resource, name, namespace)))

    def fail_node(self, name: str) -> None:
        """Cuts a simulated node off, as if its cable were pulled."""
        self._thread.call(self._on_node(self._assembly.kubelet.fail_node, name))

    def recover_node(self, name: str) -> None:
        self._thread.call(self._on_node(self._assembly.kubelet.recover_node, name))

    def settle(self) -> None:
        """Returns when nothing is left to do at this instant."""
        self._thread.call(self._assembly.foundation.clock.settle())

    def advance(
        self, seconds: float = 0, *, minutes: float = 0, hours: float = 0, days: float = 0
    ) -> None:
        """Moves a virtual clock on, and runs every timer on the way, in order."""
        clock = self._assembly.foundation.clock
        if not isinstance(clock, VirtualClock):
            raise SetupError(
                'real time cannot be advanced; create the Cluster with clock="virtual"'
            )
        span = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds).total_seconds()
        if span < 0:
            raise ValueError("time cannot be advanced by a negative amount")
        self._thread.call(clock.advance(span))

    def fork(self) -> "Cluster":
        """Settles, and returns an independent cluster in the same state, timers included."""
        twin = object.__new__(Cluster)
        foundation = self._thread.call(self._copy())
        # Real timers are not copied. Each part sets them anew as it looks at every object.
        virtual = isinstance(foundation.clock, VirtualClock)
        twin._open(foundation, self._parts, self._nodes, settled=virtual)
        return twin

    def close(self) -> None:
        if not self._thread.closed:
            self._thread.call(self._assembly.stop())
            self._thread.close()
            shutil.rmtree(self._folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(
        self, foundation: Foundation, parts: Parts, nodes: int, settled: bool = False
    ) -> None:
        self._parts, self._nodes = parts, nodes
        self._assembly = Assembly(foundation, parts, partial(simulated_kubelet, count=nodes))
        endpoint = Endpoint()
        self._thread, self._folder = LoopThread(), Path(tempfile.mkdtemp(prefix="kubeling-"))
        try:
            self._thread.call(self._assembly.start(endpoint, settled=settled))
            write_kubeconfig(self.kubeconfig, endpoint.url, foundation.keys.authority)
            self.settle()
        except BaseException:
            self.close()
            endpoint.socket.close()
            raise

    async def _on_node(self, act: Callable[[str], None], name: str) -> None:
        if name not in self._assembly.kubelet.machines:
            raise not_found(NODES, name)
        act(name)

    async def _copy(self) -> Foundation:
        ours = self._assembly.foundation
        await ours.clock.settle()
        return Foundation(
            MemoryStore(ours.store.mirror.copy()),
            ours.clock.copy() if isinstance(ours.clock, VirtualClock) else RealClock(),
            ours.keys,
            ours.configuration,
            copy.copy(ours.random),
            copy.deepcopy(ours.memories),
        )

    def _locate(self, resource: str, name: str, namespace: str) -> tuple[Resource, Key]:
        found = resource_named(self._assembly.registry.kinds, resource)
        return found, (namespace if found.namespaced else "", name)
