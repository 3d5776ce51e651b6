"""The forks that a cluster keeps on behalf of programs outside its process.

A Python test owns its forks, and closes them. A shell script or a Go test may die without a word.
So their forks belong to the cluster that they were made from, end with it, and are limited in
number. They run on its event loop, which costs no thread: each has a clock and a count of work of
its own, so one can settle while another is busy.

A fork has its parent's keys, roles and serving certificate. So whoever asked for it needs no new
credentials, and gains no rights by it.

Upstream: none.
"""

import asyncio
import itertools
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from kubeling.control.running import RunningCluster
from kubeling.machinery.errors import Conflict, NotFound
from kubeling.machinery.setup_error import SetupError

MOST_FORKS = 64
"""Of one cluster, with the forks of its forks."""


class Fork(NamedTuple):
    name: str
    forks: "Forks"
    """Its own forks. Their `cluster` is the fork itself."""
    folder: Path
    """It lasts as long as the fork, for a kubeconfig and an audit log."""


class Forks:
    """The forks of one `cluster`, which is itself a fork if there is a `parent`."""

    def __init__(
        self,
        cluster: RunningCluster,
        after_end: Callable[[], None],
        parent: "Forks | None" = None,
    ) -> None:
        self.cluster, self.parent = cluster, parent
        self.running: dict[str, Fork] = {}
        self._after_end = after_end
        self._root: Forks = parent._root if parent else self
        self._count = 0
        """Only the root counts. A fork counts from before its start until after its end."""
        self._numbers = itertools.count(1)
        self._ending: set[asyncio.Task[None]] = set()
        cluster.assembly.manager.after_stop(self._end_all)

    async def add(self) -> Fork:
        root = self._root
        if self.cluster.assembly.cluster_state.store.is_shared:
            raise SetupError("a cluster on etcd cannot be forked; fork one on SQLite or in memory")
        if root._count >= MOST_FORKS:
            fix = "end one with `kubeling sim end-fork`"
            raise Conflict(f"this cluster has {MOST_FORKS} forks, which is the limit; {fix}")
        folder = Path(tempfile.mkdtemp(prefix="kubeling-"))
        root._count += 1
        try:
            twin = await self.cluster.fork_beside(folder)
        except BaseException:
            self._release(folder)
            raise
        twin.assembly.registry.pretence.parent = self.cluster.assembly.registry.pretence
        fork = Fork(f"fork-{next(root._numbers)}", Forks(twin, self._after_end, self), folder)
        self.running[fork.name] = fork
        return fork

    async def end(self, name: str) -> None:
        """Ends the fork and its own forks. That goes on even if the caller is cancelled."""
        if name not in self.running:
            raise NotFound(f"this cluster has no fork {name!r}")
        ending = asyncio.create_task(self._stop(self.running.pop(name)))
        self._ending.add(ending)
        ending.add_done_callback(self._ending.discard)
        await asyncio.shield(ending)

    async def _stop(self, fork: Fork) -> None:
        try:
            await fork.forks.cluster.assembly.stop()
        finally:
            self._release(fork.folder)

    def _release(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        self._root._count -= 1
        self._after_end()

    async def _end_all(self) -> None:
        await asyncio.gather(*self._ending, *map(self.end, list(self.running)))
