"""`kubeling images`: asks the containerd of a running cluster, from outside that process."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from kubeling.daemon.advice import way_to_containers
from kubeling.daemon.node.rootless import enter_running_node
from kubeling.daemon.state.directory import StateDir
from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.cri import Cri
from kubeling.runtime.containerd.images import load_archive
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.requirements import lacks


class ListedImage(NamedTuple):
    name: str
    id: str
    size: int


async def load_images(state: StateDir, archive: Path) -> list[str]:
    """Returns the names of the images that the archive held."""
    async with _containerd(state) as cri:
        return await load_archive(Layout(state.path), cri, archive)


async def list_images(state: StateDir) -> list[ListedImage]:
    """An image with several tags is listed once for each."""
    async with _containerd(state) as cri:
        found = (await cri.call("ListImages")).images
    return sorted(
        ListedImage(name, i.id, i.size) for i in found for name in i.repo_tags or ["<none>"]
    )


def _containerd(state: StateDir) -> contextlib.aclosing[Cri]:
    state.running()
    if (facts := state.facts()) and facts.runtime != "containerd":
        way = f"for real containers, {way_to_containers(state, lacks())}"
        raise SetupError(f"this cluster simulates its pods and needs no images; {way}")
    enter_running_node(state)
    return contextlib.aclosing(Cri(Layout(state.path).socket))
