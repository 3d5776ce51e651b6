"""Stopping a state directory's pods, with word to the user of which ones are awaited.

The process that stops them is usually not the one at which the user is looking: `kubeling down`
only signals it. So that process writes its progress into the lock, where `down` reads it.
"""

import asyncio
import contextlib
import math
import os
import signal
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from kubeling.daemon.state.directory import LockHolder, StateDir

if TYPE_CHECKING:
    from kubeling.kubelet.pods.shutdown import Deadlines, Shutdown

HURRY = signal.SIGUSR1
"""What `down --now` sends, since two SIGINTs in quick succession may arrive as one."""

Tell = Callable[[str], None]

_MOST_NAMES = 5
_SHORTEST_SILENCE, _LONGEST_SILENCE = 1, 10


class PodStopper:
    def __init__(self, state: StateDir, tell: Tell = lambda _: None) -> None:
        self.hurried = asyncio.Event()
        self._state = state
        self._tell = tell
        self._told_at = -math.inf
        self._told_of: set[object] = set()

    @cached_property
    def shutdown(self) -> "Shutdown":
        from kubeling.kubelet.pods.shutdown import Shutdown

        return Shutdown(self.hurried, self._report)

    def for_restart(self) -> "Shutdown":
        """The process goes on, so the lock must not say that it stops."""
        from kubeling.kubelet.pods.shutdown import Shutdown

        return Shutdown(self.hurried, lambda _: None)

    def announce(self, progress: str = "") -> None:
        """The caller has the lock. A second `down` then waits, and is not taken for a hurry."""
        with contextlib.suppress(OSError):  # a full disk must not keep the pods from stopping
            holder = self._state.last_holder() or LockHolder(os.getpid())
            holder.stopping, holder.progress = True, progress
            self._state.announce(holder)

    def _report(self, awaited: "Deadlines") -> None:
        silence = _LONGEST_SILENCE if awaited.keys() == self._told_of else _SHORTEST_SILENCE
        if time.monotonic() >= self._told_at + silence:
            self._told_at, self._told_of = time.monotonic(), set(awaited)
            self.announce(progress := _progress(awaited, self._state))
            self._tell(progress)


def _progress(awaited: "Deadlines", state: StateDir) -> str:
    longest_first = sorted(awaited, key=lambda pod: -awaited[pod])
    names = [
        f"{pod.namespace}/{pod.name} (up to {max(0, math.ceil(awaited[pod] - time.time()))}s)"
        for pod in longest_first[:_MOST_NAMES]
    ]
    if len(awaited) > _MOST_NAMES:
        names.append(f"and {len(awaited) - _MOST_NAMES} more")
    hurry = f"Ctrl-C or {state.command('down --now')} hurries"
    return f"waiting for pods to stop: {', '.join(names)}; {hurry}"
