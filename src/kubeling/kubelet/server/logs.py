"""A container's log as a client asks for it: which run, which lines, and in what form.

The runtime only gives the lines of one run. The options of `kubectl logs` are applied here, alike
for all runtimes. `--follow` polls, and reads once more after it has seen the exit, so that a
container's last lines are not lost.

Upstream: `GetKubeletContainerLogs`, in pkg/kubelet/kubelet_pods.go, and `ReadLogs`, in
staging/src/k8s.io/cri-client/pkg/logs/logs.go.
"""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncGenerator, Iterable

from kubeling.client.node_agent import LogOptions
from kubeling.kubelet.kubelet import Kubelet
from kubeling.machinery.errors import BadRequest
from kubeling.machinery.objects import Object, dig, name_of
from kubeling.machinery.times import micro_timestamp
from kubeling.runtime.protocol import LogLine, LogReader
from kubeling.runtime.state import Container, reported_status

_FOLLOW_SECONDS = 0.1  # a log file tells nobody that it has grown
_READS_PER_INSPECTION = 5  # asking the runtime costs far more than looking at a file
_WHY_WAITING = {
    "ErrImagePull": "image can't be pulled",
    "ImagePullBackOff": "trying and failing to pull image",
}


async def open_log(
    kubelet: Kubelet, pod: Object, options: LogOptions
) -> AsyncGenerator[bytes, None]:
    """Raises BadRequest before the first byte if there is no such run."""
    name = options.container
    status = reported_status(pod, name)
    runs = (await kubelet.observe(pod)).runs_of(name)
    subject = f'container "{name}" in pod "{name_of(pod)}"'
    # Between two runs, the one that has ended is both the latest and the previous.
    awaits_restart = runs and runs[0].state == "exited" and "waiting" in status.get("state", ())
    index = int(options.previous and not awaits_restart)
    if options.previous and len(runs) <= index:
        raise BadRequest(f"previous terminated {subject} not found")
    if not runs:
        reason = dig(status, "state", "waiting", "reason", default="ContainerCreating")
        raise BadRequest(f"{subject} is waiting to start: {_WHY_WAITING.get(reason, reason)}")
    return _chunks(kubelet, pod, runs[index], options)


async def _chunks(
    kubelet: Kubelet, pod: Object, run: Container, options: LogOptions
) -> AsyncGenerator[bytes, None]:
    read = kubelet.runtime.open_log(pod, run, options.tail_lines)
    printer = _Printer(options)
    if options.tail_lines is not None:
        yield printer.text(await _last_lines(read, options.tail_lines))
    more_may_come = options.follow
    for turn in itertools.count():
        if more_may_come and turn % _READS_PER_INSPECTION == 0:
            runs = (await kubelet.observe(pod)).containers
            more_may_come = any(each.id == run.id and each.state != "exited" for each in runs)
        while not printer.is_full and (lines := read()):
            yield printer.text(lines)
            await asyncio.sleep(0)
        if printer.is_full or not more_may_come:
            return
        await asyncio.sleep(_FOLLOW_SECONDS)


async def _last_lines(read: LogReader, count: int) -> list[LogLine]:
    """A long line comes in several parts, and counts once."""
    tail: deque[list[LogLine]] = deque(maxlen=count)
    while parts := read():
        for part in parts:
            if tail and not tail[-1][-1].text.endswith(b"\n"):
                tail[-1].append(part)
            else:
                tail.append([part])
        await asyncio.sleep(0)
    return [part for line in tail for part in line]


class _Printer:
    """Applies `--since`, `--timestamps` and `--limit-bytes`."""

    def __init__(self, options: LogOptions) -> None:
        self._options = options
        self._mid_line = False
        self._room = options.limit_bytes

    @property
    def is_full(self) -> bool:
        return self._room == 0

    def text(self, lines: Iterable[LogLine]) -> bytes:
        parts = []
        for time, text in lines:
            if time >= (self._options.since or 0):
                if self._options.timestamps and not self._mid_line:
                    parts.append(f"{micro_timestamp(time)[:-1]}000Z ".encode())
                parts.append(text)
                self._mid_line = not text.endswith(b"\n")
        text = b"".join(parts)[: self._room]
        if self._room is not None:
            self._room -= len(text)
        return text
