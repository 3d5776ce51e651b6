"""What is done to a cluster from outside its process: finding it, its images and its containers."""

import contextlib
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kubeling.daemon.node.stopping import PodStopper
from kubeling.daemon.state.directory import LockHolder, StateDir
from kubeling.daemon.state.moved_directory import check_not_moved
from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.host import obstacle
from kubeling.runtime.containerd.layout import Layout

if TYPE_CHECKING:
    from kubeling.runtime.containerd.cri import Cri


class ListedImage(NamedTuple):
    name: str
    id: str
    size: int


async def remove_containers(state: StateDir, stopping: PodStopper | None = None) -> None:
    """Pods that still run get their grace periods first."""
    check_not_moved(state)
    layout = Layout(state.path)
    if (layout.home.exists() and layout.run.exists()) or layout.network.exists():
        from kubeling.daemon.node.abandoned_pods import stop_abandoned_pods
        from kubeling.network.removal import remove_network
        from kubeling.runtime.containerd.engine import remove_engine

        if why := obstacle():
            raise SetupError(why)
        shutdown = (stopping or PodStopper(state)).shutdown
        await remove_engine(layout, partial(stop_abandoned_pods, state, shutdown))
        await remove_network(layout)


def running(state: StateDir) -> LockHolder:
    holder = state.holder()
    if holder is None or not holder.url:
        raise SetupError(
            f"no cluster is running in {state.path}; start one with {state.command('up')}"
        )
    return holder


async def load_images(state: StateDir, archive: Path) -> list[str]:
    from kubeling.runtime.containerd.images import load_archive

    async with _containerd(state) as cri:
        return await load_archive(Layout(state.path), cri, archive)


async def list_images(state: StateDir) -> list[ListedImage]:
    async with _containerd(state) as cri:
        found = (await cri.call("ListImages")).images
    return sorted(
        ListedImage(name, i.id, i.size) for i in found for name in i.repo_tags or ["<none>"]
    )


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
