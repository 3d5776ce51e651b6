"""Ends the processes that containerd has lost track of, as it does if it dies in mid-start."""

import asyncio
import contextlib
import hashlib
import itertools
import os
import signal
from collections.abc import Iterator
from pathlib import Path

from kubeling.runtime.containerd.host import CGROUPS
from kubeling.runtime.containerd.layout import Layout

_PATIENCE_SECONDS, _POLL_SECONDS = 10, 0.02
_SHIM_SOCKETS = Path("/run/containerd/s")


async def end_strays(layout: Layout) -> None:
    """For when no pod is to run any more."""
    for _ in range(int(_PATIENCE_SECONDS / _POLL_SECONDS)):
        shims = dict(_shims(layout))
        # The containers first, while their shims are there to reap them.
        if not (pids := set(_in_cgroups(layout)) or set(shims)):
            return
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            if pid in shims:
                shims[pid].unlink(missing_ok=True)
        await asyncio.sleep(_POLL_SECONDS)


def _in_cgroups(layout: Layout) -> Iterator[int]:
    for top in (CGROUPS / layout.cgroup, CGROUPS / "memory" / layout.cgroup):
        for folder, _, _ in os.walk(top):
            with contextlib.suppress(OSError):
                listed = Path(folder, "cgroup.procs").read_text().split()
                yield from filter(None, map(int, listed))  # 0 is one of another PID namespace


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
