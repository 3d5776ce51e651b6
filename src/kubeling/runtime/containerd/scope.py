"""Keeps containerd and the pods in a systemd scope of their own, which systemd leaves to us.

systemd takes every cgroup for its own unless it has delegated it, and may switch off a controller
that none of its units asks for. And containerd's shims would end with the terminal or the service
that started Kubeling. So both go into a scope that lasts as long as any of them runs:

    kubeling-TAG.scope/runtime   containerd and its shims
    kubeling-TAG.scope/pods      the tree of `cgroups.py`

The processes need a cgroup of their own, since one that hands controllers down may hold none. The
trap is that systemd removes a scope as soon as it is empty, and only systemd may make it again.

Upstream: the systemd cgroup driver, in pkg/kubelet/cm.
Differs: that asks systemd for a slice for each pod. With cgroup v1 there is no scope here.
"""

import asyncio
import contextlib
from pathlib import Path

from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.cgroups import weight_of_node
from kubeling.runtime.containerd.host import CGROUPS
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.strays import shim_pids
from kubeling.system import systemd, user_namespace

_RUNTIME = "runtime"
_FOR_ROOT: systemd.Properties = {
    # Beside the services and the users, whose limits are not meant for the pods.
    "Slice": "-.slice",
    # Units stop in reverse order, and a pod that ends may still have to write to an NFS volume.
    "After": ["network.target"],
}
_STOP_MICROSECONDS = 30_000_000
"""How long the pods may hold up a shutdown of the machine: the default grace period."""


async def move_into_scope(layout: Layout, pid: int) -> None:
    """Moves a new containerd there, and any shims that were started without a scope."""
    if not layout.scope:
        return
    if user_namespace.entered():
        await asyncio.to_thread(systemd.attach, layout.unit, _RUNTIME, pid)
        return
    if not _is_populated(layout.scope):
        await asyncio.to_thread(_start, layout.unit, pid, _FOR_ROOT)
    runtime = CGROUPS / layout.scope / _RUNTIME
    with contextlib.suppress(FileNotFoundError):  # containerd has ended, and the scope with it
        runtime.mkdir(exist_ok=True)
        for each in (pid, *_members(runtime.parent), *shim_pids(layout)):
            _move(each, runtime)


def start_users_scope(layout: Layout, holder: int) -> None:
    """For a rootless node, whose holder keeps the scope from ever being empty."""
    _start(layout.unit, holder, {})
    if scope := systemd.cgroup_of(holder):
        runtime = CGROUPS / scope.relative_to("/") / _RUNTIME
        runtime.mkdir()
        _move(holder, runtime)


async def remove_scope(layout: Layout) -> None:
    """A rootless node's goes with its holder."""
    if layout.scope and not user_namespace.entered():
        await asyncio.to_thread(systemd.stop_unit, layout.unit)


def _start(scope: str, pid: int, more: systemd.Properties) -> None:
    systemd.stop_unit(scope)  # one that has just become empty may still hold the name
    properties: systemd.Properties = {
        "Description": "Kubeling's containers",
        "Delegate": True,
        "CPUWeight": weight_of_node(),
        "TimeoutStopUSec": _STOP_MICROSECONDS,
    }
    systemd.start_scope(scope, pid, {**properties, **more})


def _move(pid: int, cgroup: Path) -> None:
    try:
        (cgroup / "cgroup.procs").write_text(str(pid))
    except (ProcessLookupError, FileNotFoundError):
        pass
    except OSError as error:
        raise SetupError(f"cannot move containerd into {cgroup}: {error.strerror}") from None


def _members(cgroup: Path) -> list[int]:
    return [int(each) for each in (cgroup / "cgroup.procs").read_text().split()]


def _is_populated(scope: str) -> bool:
    try:
        return "populated 1" in (CGROUPS / scope / "cgroup.events").read_text()
    except OSError:
        return False
