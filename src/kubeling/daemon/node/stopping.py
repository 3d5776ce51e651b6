"""Stopping a state directory's pods, with word to the user of which ones are awaited.

The process that stops them is usually not the one at which the user is looking: `kubeling down`
only signals it. So that process writes its progress into the lock, where `down` reads it.
"""

import asyncio
import contextlib
import math
import os
import shlex
import time
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from kubeling.daemon.state.directory import LockHolder, StateDir
from kubeling.daemon.state.moved_directory import check_not_moved
from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.layout import Layout
from kubeling.system import user_namespace

if TYPE_CHECKING:
    from kubeling.kubelet.pods.shutdown import Deadlines, Shutdown

Notify = Callable[[str], None]
"""Shows the user a line of progress."""

_MOST_NAMES = 5
_SHORTEST_SILENCE, _LONGEST_SILENCE = 1, 10


class PodStopper:
    """Reports the progress of a stop. Setting `hurried` cuts the pods' grace periods short."""

    def __init__(self, state: StateDir, notify: Notify = lambda _: None) -> None:
        self.hurried = asyncio.Event()
        self._state = state
        self.notify = notify
        self._told_at = -math.inf
        self._told_of: set[object] = set()

    @cached_property
    def shutdown(self) -> "Shutdown":
        from kubeling.kubelet.pods.shutdown import Shutdown

        return Shutdown(self.hurried, self._report)

    def for_restart(self) -> "Shutdown":
        """A shutdown that reports nothing, since the lock must not say that the process ends."""
        from kubeling.kubelet.pods.shutdown import Shutdown

        return Shutdown(self.hurried, lambda _: None)

    def mark_stopping(self, progress: str = "") -> None:
        """Notes in the lock, which the caller holds, that this process is stopping.

        A second `down` then only waits. Otherwise it would send a second SIGINT, which means
        "hurry".
        """
        with contextlib.suppress(OSError):  # a full disk must not keep the pods from stopping
            holder = self._state.last_holder() or LockHolder(os.getpid())
            holder.stopping, holder.progress = True, progress
            self._state.write_holder(holder)

    def _report(self, awaited: "Deadlines") -> None:
        silence = _LONGEST_SILENCE if awaited.keys() == self._told_of else _SHORTEST_SILENCE
        if time.monotonic() >= self._told_at + silence:
            self._told_at, self._told_of = time.monotonic(), set(awaited)
            self.mark_stopping(progress := _progress(awaited, self._state))
            self.notify(progress)


async def remove_containers(state: StateDir, stopper: PodStopper | None = None) -> None:
    """Removes containerd, its containers and the node's network, without a kubelet's help.

    Pods that still run get their grace periods first.
    """
    check_not_moved(state)
    layout, stopper = Layout(state.path), stopper or PodStopper(state)
    if user_namespace.entered():
        from kubeling.runtime.containerd.rootless.holder import end_holder

        try:
            await _remove_engine(state, layout, stopper)
        finally:
            await asyncio.to_thread(end_holder, layout)  # the network goes with it
    elif (layout.home.exists() and layout.run.exists()) or layout.network.exists():
        from kubeling.network.removal import remove_network
        from kubeling.runtime.containerd.requirements import FOR_REMOVAL, obstacle

        if why := obstacle(f"down --state-dir {shlex.quote(str(state.path))}", FOR_REMOVAL):
            raise SetupError(why)
        await _remove_engine(state, layout, stopper)
        await remove_network(layout)


async def _remove_engine(state: StateDir, layout: Layout, stopper: PodStopper) -> None:
    from kubeling.daemon.node.abandoned_pods import stop_abandoned_pods
    from kubeling.runtime.containerd.engine import remove_engine

    await remove_engine(layout, partial(stop_abandoned_pods, state, stopper.shutdown))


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
