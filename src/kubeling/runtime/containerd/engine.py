"""Brings up and takes down all that real containers need: the daemon and the sandbox image.

There are two ways down. `leave_engine` lets the pods run on, for a restart or an upgrade of
Kubeling. `remove_engine` leaves no process, mount or cgroup behind, even if containerd no longer
starts.

Upstream: none; `kubeadm reset` does part of the removal, in cmd/kubeadm/app/cmd/phases/reset.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.cgroups import remove_cgroup
from kubeling.runtime.containerd.cri import Cri
from kubeling.runtime.containerd.daemon import start_daemon, stop_daemon
from kubeling.runtime.containerd.freezer import thaw_pods
from kubeling.runtime.containerd.host import outlast_pods
from kubeling.runtime.containerd.images import load_archive
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.pause import PAUSE_IMAGE, pause_archive
from kubeling.runtime.containerd.runtime import remove_sandbox
from kubeling.runtime.containerd.scope import remove_scope
from kubeling.runtime.containerd.settings import ContainerdConfiguration
from kubeling.runtime.containerd.strays import end_strays
from kubeling.runtime.mounts import abort_hung, remove_mounted, unmount_below
from kubeling.transport.rpc import RpcError

_ANSWER_SECONDS = 5
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ContainerdEngine:
    layout: Layout
    cri: Cri
    version: str


async def start_engine(layout: Layout, settings: ContainerdConfiguration) -> ContainerdEngine:
    layout.run.mkdir(mode=0o700, parents=True, exist_ok=True)
    outlast_pods()
    cri = await start_daemon(layout, settings)
    if not await cri.image(PAUSE_IMAGE):
        archive = layout.run / "pause.tar"
        archive.write_bytes(pause_archive())
        await load_archive(layout, cri, archive)
    return ContainerdEngine(layout, cri, (await cri.call("Version")).runtime_version)


async def leave_engine(engine: ContainerdEngine) -> None:
    """Leaves the containers running, for the next start to adopt.

    containerd runs on too if there are any: without it, one that writes to its log soon blocks.
    """
    async with contextlib.aclosing(engine.cri):
        with contextlib.suppress(RpcError):
            if (await engine.cri.call("ListPodSandbox", _ANSWER_SECONDS)).items:
                return
    await stop_daemon(engine.layout)


async def remove_engine(
    layout: Layout, stop_pods: Callable[[Cri], Awaitable[None]] | None = None
) -> None:
    """Removes all but data: images, logs and volumes stay. What `stop_pods` leaves is killed."""
    if not layout.run.exists():
        return
    thaw_pods(layout)
    await abort_hung(layout.kubelet / "pods")
    if (layout.run / "state").exists():
        try:
            async with contextlib.aclosing(await start_daemon(layout)) as cri:
                if stop_pods:
                    await stop_pods(cri)
                await _remove_pods(cri)
        except (RpcError, SetupError) as error:
            _log.warning("killing the containers, since containerd could not stop them: %s", error)
    await stop_daemon(layout)
    await end_strays(layout)
    for top in layout.cgroups:
        remove_cgroup(top)
    await remove_scope(layout)
    await unmount_below(layout.kubelet)
    await remove_mounted(layout.run)
    with contextlib.suppress(OSError):  # other clusters may still use it
        layout.run.parent.rmdir()


async def _remove_pods(cri: Cri) -> None:
    sandboxes = (await cri.call("ListPodSandbox")).items
    removals = (remove_sandbox(cri, sandbox.id) for sandbox in sandboxes)
    for outcome in await asyncio.gather(*removals, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
