"""Pauses pods with the cgroup freezer, so that a backup reads their volumes at one instant.

A frozen pod stays so until somebody thaws it, and a backup can be killed at any moment. So there
are three who do. The backup does when it has finished. A small process of its own does when the
backup has died. And if that has died too, the kubelet finds a marker file in `paused/` whose lock
nobody holds. A marker is named for its pod. It holds the path of the pod's cgroup while that may be
frozen, and is empty afterwards.

Upstream: none; Kubernetes leaves consistent copies of volumes to the snapshots of CSI drivers.
"""

import asyncio
import contextlib
import fcntl
import os
import signal
import subprocess
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.host import CGROUPS
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.mounts import MountSource, sources_in

_TIMEOUT_SECONDS, _POLL_SECONDS = 30, 0.005
_THAW_SECONDS = 0.5
_THAW_AT_END_OF_INPUT = 'read -r nothing; echo "$1" >"$0"'


class _Freezer(NamedTuple):
    """The files of one version of cgroups, and the words in them."""

    control: str
    freeze: str
    thaw: str
    report: str
    frozen: str

    @classmethod
    def of(cls, cgroup: Path) -> "_Freezer":
        if (cgroup / "cgroup.freeze").exists():
            return cls("cgroup.freeze", "1", "0", "cgroup.events", "frozen 1")
        return cls("freezer.state", "FROZEN", "THAWED", "freezer.state", "FROZEN")


def mounts_of_pods(layout: Layout) -> dict[Path, set[MountSource]]:
    """What each pod has mounted, by its cgroup.

    The kernel is asked and not the API, since a deleted pod may still be writing.
    """
    is_unified = (CGROUPS / "cgroup.controllers").exists()
    tops = [(CGROUPS if is_unified else CGROUPS / "freezer") / each for each in layout.cgroups]
    found = {}
    for cgroup in (each for top in tops for each in (*top.glob("pod*"), *top.glob("*/pod*"))):
        with contextlib.suppress(OSError):  # the pod has ended
            containers = [each.read_text().split() for each in cgroup.glob("*/cgroup.procs")]
            if not any(str(os.getpid()) in pids for pids in containers):
                found[cgroup] = {each for pids in containers for each in _first_mounts(pids)}
    return found


@contextlib.contextmanager
def paused(layout: Layout, cgroups: Iterable[Path]) -> Iterator[None]:
    """Freezes the pods, after any other backup of them. Sorting them rules out a deadlock."""
    with contextlib.ExitStack() as stack:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])  # Ctrl-Z can wait
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        for cgroup in sorted(cgroups):
            stack.enter_context(_pod_paused(layout, cgroup))
        yield


def was_paused(layout: Layout, pod_uid: str, since: float) -> bool:
    """Whether the pod is paused, or has been at any moment since that time."""
    try:
        marker = (_markers(layout) / pod_uid).stat()
    except FileNotFoundError:
        return False
    return marker.st_size > 0 or marker.st_mtime >= since


def resume_abandoned_pods(layout: Layout) -> None:
    """Thaws the pods whose backup has died."""
    for path in _markers(layout).glob("*"):
        with contextlib.suppress(OSError), path.open("rb") as marker:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _resume(path)


def thaw_pods(layout: Layout) -> None:
    """Thaws all pods before they are killed: in version 1, SIGKILL ends no frozen process."""
    for path in _markers(layout).glob("*"):
        _thaw(path)


@contextlib.asynccontextmanager
async def kept_running(layout: Layout, pod_uid: str) -> AsyncIterator[None]:
    """Keeps the pod thawed, for a hook or a grace period. A backup notices, and reads again."""
    marker = _markers(layout) / pod_uid

    async def thaw_again() -> None:
        while True:
            await asyncio.sleep(_THAW_SECONDS)
            _thaw(marker)

    _thaw(marker)
    thawing = asyncio.create_task(thaw_again())
    try:
        yield
    finally:
        thawing.cancel()


def _markers(layout: Layout) -> Path:
    return layout.run / "paused"


def _first_mounts(pids: list[str]) -> list[MountSource]:
    """The processes of a container share their mounts, so any one that still lives will do."""
    for pid in pids:
        with contextlib.suppress(OSError):
            return sources_in(pid)
    return []


@contextlib.contextmanager
def _pod_paused(layout: Layout, cgroup: Path) -> Iterator[None]:
    freezer, path = _Freezer.of(cgroup), _markers(layout) / cgroup.name.removeprefix("pod")
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        with subprocess.Popen(
            ["/bin/sh", "-c", _THAW_AT_END_OF_INPUT, cgroup / freezer.control, freezer.thaw],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[marker.fileno()],
            start_new_session=True,
        ):
            try:
                path.write_bytes(bytes(cgroup))
                with contextlib.suppress(FileNotFoundError):  # the pod has ended
                    _freeze(cgroup, freezer)
                yield
            finally:
                _resume(path)


def _freeze(cgroup: Path, freezer: _Freezer) -> None:
    """Version 1 has to be told again if a process was busy."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        (cgroup / freezer.control).write_text(freezer.freeze)
        if freezer.frozen in (cgroup / freezer.report).read_text().splitlines():
            return
        time.sleep(_POLL_SECONDS)
    raise SetupError(
        f"the pod with UID {cgroup.name.removeprefix('pod')} cannot be paused, since one of its "
        "processes is stuck; delete the pod, or use --no-volumes"
    )


def _resume(marker: Path) -> None:
    """Thaws the pod and empties its marker, whose lock the caller must hold."""
    with contextlib.suppress(FileNotFoundError):  # `down` has removed it
        if marker.stat().st_size:
            _thaw(marker)
            marker.write_bytes(b"")


def _thaw(marker: Path) -> None:
    with contextlib.suppress(FileNotFoundError):  # it was never paused, or the pod has ended
        if named := marker.read_bytes():
            freezer = _Freezer.of(cgroup := Path(os.fsdecode(named)))
            (cgroup / freezer.control).write_text(freezer.thaw)
