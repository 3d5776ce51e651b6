"""What is done to a cluster from outside its process: stopping it, and asking after it."""

import contextlib
import os
import signal
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kubeling.cluster import loops
from kubeling.cluster.state_dir import Holder, StateDir
from kubeling.model.setup_error import SetupError
from kubeling.runtime.containerd.host import obstacle
from kubeling.runtime.containerd.layout import Layout

if TYPE_CHECKING:
    from kubeling.runtime.containerd.cri import Cri

_PATIENCE_SECONDS = 120


class Image(NamedTuple):
    name: str
    id: str
    size: int


def take_down(state: StateDir, *, delete: bool) -> str:
    """Returns what came of it, for a person to read."""
    if holder := state.holder():
        _interrupt(state, holder)
    if not holder and not state.facts_file.exists() and not state.database.exists():
        return f"there is no cluster in {state.path}"
    with state.locked():
        loops.run(remove_containers(state))
        if not delete:
            return f"stopped; the data stays in {state.path}"
        remark = loops.run(_leave_cluster(state))
        state.delete()
    return f"stopped and deleted; {remark}" if remark else "stopped and deleted"


async def _leave_cluster(state: StateDir) -> str:
    with contextlib.suppress(SetupError, OSError):  # a damaged directory must still be removable
        if (facts := state.facts()) and facts.joined:
            return f"remove its Node with `kubectl delete node {facts.node_name}`"
        if facts and facts.etcd:
            from kubeling.cluster.shared_store import leave

            return await leave(facts.etcd, state.read_keys())
    return ""


async def remove_containers(state: StateDir) -> None:
    layout = Layout(state.path)
    if (layout.home.exists() and layout.run.exists()) or layout.network.exists():
        from kubeling.network.removal import remove_network
        from kubeling.runtime.containerd.engine import remove_engine

        if why := obstacle():
            raise SetupError(why)
        await remove_engine(layout)
        await remove_network(layout)


def running(state: StateDir) -> Holder:
    holder = state.holder()
    if holder is None or not holder.url:
        raise SetupError(f"no cluster is running in {state.path}; start one with `kubeling up`")
    return holder


async def load_images(state: StateDir, archive: Path) -> list[str]:
    from kubeling.runtime.containerd.images import load_archive

    async with _containerd(state) as cri:
        return await load_archive(Layout(state.path), cri, archive)


async def list_images(state: StateDir) -> list[Image]:
    async with _containerd(state) as cri:
        found = (await cri.call("ListImages")).images
    return sorted(Image(name, i.id, i.size) for i in found for name in i.repo_tags or ["<none>"])


@contextlib.asynccontextmanager
async def _containerd(state: StateDir) -> AsyncIterator["Cri"]:
    from kubeling.runtime.containerd.cri import Cri

    running(state)
    if (facts := state.facts()) and facts.runtime != "containerd":
        raise SetupError(
            "this cluster simulates its pods and needs no images; for real containers, "
            "start one with `kubeling up --runtime containerd`"
        )
    async with contextlib.aclosing(Cri(Layout(state.path).socket)) as cri:
        yield cri


def _interrupt(state: StateDir, holder: Holder) -> None:
    for number in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.kill(holder.pid, number)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if (now := state.holder()) is None or now.pid != holder.pid:
                return
            time.sleep(0.01)
