"""Notices a containerd that has stopped answering, and kills it, so that it is started again.

A dead containerd breaks its connections, but one that hangs keeps them, and every call just waits.
So this keeps asking for its status. After 30 seconds without an answer the node is not ready, as in
Kubernetes. After a minute containerd is killed. Containers do not need it, and run on.

The trap is that silence alone proves little:

- A laptop that slept, or a Kubeling that was itself held up, has heard nothing for hours. So what
  is counted is turns of this loop, of which such a gap is only one.
- On a busy machine an answer may take minutes. So a question is never withdrawn, and turns count
  towards the kill only while containerd neither works nor waits for a CPU or a disk. One that is
  busy and silent for ten minutes is killed too, since it may be spinning.

Upstream: `updateRuntimeUp`, in pkg/kubelet/kubelet.go, and pkg/kubelet/runtime.go.
Differs: Kubernetes only reports, and leaves the restart to the machine's administrator.
"""

import asyncio
import contextlib
import logging
import os
import signal
from pathlib import Path
from typing import Any, NamedTuple

from kubeling.runtime.containerd.cri import LONGEST_WAIT, Cri
from kubeling.runtime.containerd.daemon import running_pid
from kubeling.runtime.containerd.layout import Layout
from kubeling.transport.rpc import RpcError

_TURN_SECONDS = 5.0
_TURNS_UNTIL_DOWN, _TURNS_UNTIL_KILL, _BUSY_TURNS_UNTIL_KILL = 6, 12, 120
_IDLE_TICKS = 5
"""The CPU time, in hundredths of a second, that Go's own timers may take in a turn."""
_DOWN = "container runtime is down"
_WORDINGS = {
    "RuntimeReady": "container runtime not ready",
    "NetworkReady": "container runtime network not ready",
}
_log = logging.getLogger(__name__)


class Activity(NamedTuple):
    """What the kernel says of a process at one moment."""

    pid: int
    ticks: int
    """The CPU time that it has used."""
    wants_to_run: bool
    """Whether a thread runs, or waits for a CPU or a disk."""


class Silence:
    """Judges one process by the turns that have passed since its last answer."""

    def __init__(self) -> None:
        self._last: Activity | None = None
        self._turns = self._idle_turns = 0

    def proves_a_hang(self, now: Activity) -> bool:
        """Counts one more turn."""
        last, self._last = self._last, now
        if last is None or last.pid != now.pid:
            last, self._turns, self._idle_turns = now, 0, 0
        is_busy = now.wants_to_run or now.ticks - last.ticks > _IDLE_TICKS
        self._turns += 1
        self._idle_turns = 0 if is_busy else self._idle_turns + 1
        return self._idle_turns >= _TURNS_UNTIL_KILL or self._turns >= _BUSY_TURNS_UNTIL_KILL


class Health:
    def __init__(self, layout: Layout, cri: Cri) -> None:
        self._layout = layout
        self._cri = cri
        self.fault = ""
        """Why no pod can be started, in the words of a Node's condition. Empty if all is well."""
        self._silent_turns = 0
        self._silence = Silence()

    @property
    def is_silent(self) -> bool:
        return self._silent_turns >= _TURNS_UNTIL_DOWN

    async def watch(self) -> None:
        """Runs until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_asking())
            while True:
                await asyncio.sleep(_TURN_SECONDS)
                self._count_a_turn()

    async def _keep_asking(self) -> None:
        while True:
            with contextlib.suppress(RpcError):
                status = await self._cri.call("Status", LONGEST_WAIT)
                await self._cri.call("ListPodSandbox", LONGEST_WAIT)  # Status takes no lock
                self.fault, self._silent_turns, self._silence = fault_in(status), 0, Silence()
            await asyncio.sleep(_TURN_SECONDS)

    def _count_a_turn(self) -> None:
        self._silent_turns += 1
        if self.is_silent:
            self.fault = _DOWN
        if self._silent_turns == 1:  # it has answered in this turn
            return
        with contextlib.suppress(OSError):  # it has just ended, or file descriptors are short
            if (pid := running_pid(self._layout)) and self._silence.proves_a_hang(activity_of(pid)):
                _log.warning("containerd (process %d) does not answer, and is killed", pid)
                os.kill(pid, signal.SIGKILL)


def fault_in(status: Any) -> str:
    """What CRI's status says is wrong, if anything."""
    return "; ".join(
        f"{_WORDINGS[each.type]}: {each.type}=false reason:{each.reason} message:{each.message}"
        for each in status.status.conditions
        if each.type in _WORDINGS and not each.status
    )


def activity_of(pid: int) -> Activity:
    """Raises OSError if the process has gone. proc(5) describes the fields."""
    process, states = Path(f"/proc/{pid}"), set()
    for thread in (process / "task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            states.add(_fields_after_name(thread)[0])
    user, system = _fields_after_name(process)[11:13]
    return Activity(pid, int(user) + int(system), bool(states & {b"R", b"D"}))


def _fields_after_name(folder: Path) -> list[bytes]:
    return (folder / "stat").read_bytes().rpartition(b")")[2].split()
