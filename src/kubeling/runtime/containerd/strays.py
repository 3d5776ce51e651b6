"""Ends the processes that containerd has lost track of, as it does if it dies in mid-start."""

import asyncio
import contextlib
import hashlib
import itertools
import os
import signal
from collections.abc import Iterator
from pathlib import Path

from kubeling.runtime.containerd.cgroups import kill_members
from kubeling.runtime.containerd.layout import Layout

_TIMEOUT_SECONDS, _POLL_SECONDS = 10, 0.02
_SHIM_SOCKETS = Path("/run/containerd/s")


async def end_strays(layout: Layout) -> None:
    """Kills all containers and shims of this cluster, for when no pod is to run any more."""
    for _ in range(int(_TIMEOUT_SECONDS / _POLL_SECONDS)):
        # The containers first, while their shims are there to reap them.
        if not sum(map(kill_members, layout.cgroups)) and not _kill_shims(layout):
            return
        await asyncio.sleep(_POLL_SECONDS)


def shim_pids(layout: Layout) -> list[int]:
    return [pid for pid, _ in _shims(layout)]


def _kill_shims(layout: Layout) -> bool:
    shims = dict(_shims(layout))
    for pid, socket in shims.items():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        socket.unlink(missing_ok=True)
    return bool(shims)


def _shims(layout: Layout) -> Iterator[tuple[int, Path]]:
    """Those that serve this cluster's containerd, each with the socket on which it listens."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            program, *words = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
        except OSError:
            continue
        flags = dict(itertools.pairwise(words))
        is_shim = Path(program).name.startswith("containerd-shim")
        if is_shim and flags.get("-address") == str(layout.socket):
            name = f"{layout.socket}/{flags.get('-namespace')}/{flags.get('-id')}"
            yield int(process.name), _SHIM_SOCKETS / hashlib.sha256(name.encode()).hexdigest()
