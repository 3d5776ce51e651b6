"""Answers what the API server asks of a node: its containers' logs, and what they use."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterable

from kubeling.client.node_agent import LogOptions
from kubeling.client.runner import Runner
from kubeling.kubelet.kubelet import Kubelet
from kubeling.model.errors import BadRequest, ServiceUnavailable
from kubeling.model.objects import Object, dig, name_of
from kubeling.model.pods import by_node
from kubeling.model.resources import PODS
from kubeling.model.times import micro_timestamp
from kubeling.model.usage import Statistics
from kubeling.runtime.protocol import LogLine, LogReader, RuntimeFailure
from kubeling.runtime.state import Container

_FOLLOW_SECONDS = 0.1  # a log file tells nobody that it has grown


class LocalAgent:
    def __init__(self, runner: Runner, kubelet: Kubelet, node: str) -> None:
        self._kubelet = kubelet
        self._node = node
        self._pods = runner.informer(PODS)

    async def statistics(self) -> Statistics:
        try:
            return await self._kubelet.runtime.measure(self._pods.find(by_node, self._node))
        except RuntimeFailure as failure:
            raise ServiceUnavailable(f'cannot measure node "{self._node}": {failure}') from None

    async def logs(self, pod: Object, options: LogOptions) -> AsyncGenerator[bytes, None]:
        status = _status_of(pod, options.container)
        runs = (await self._kubelet.observe(pod)).runs_of(options.container)
        subject = f'container "{options.container}" in pod "{name_of(pod)}"'
        # Between two runs, the one that has ended is both the latest and the previous.
        index = int(options.previous and "waiting" not in status.get("state", {}))
        if options.previous and len(runs) <= index:
            raise BadRequest(f"previous terminated {subject} not found")
        if not runs:
            reason = dig(status, "state", "waiting", "reason", default="ContainerCreating")
            raise BadRequest(f"{subject} is waiting to start: {reason}")
        return self._chunks(pod, runs[index], options)

    async def _chunks(
        self, pod: Object, run: Container, options: LogOptions
    ) -> AsyncGenerator[bytes, None]:
        read, printer = self._kubelet.runtime.open_log(pod, run), _Printer(options)
        if options.tail_lines is not None:
            yield printer.text(await _last_lines(read, options.tail_lines))
        while True:
            more_may_come = options.follow and await self._is_running(pod, run)
            while lines := read():
                yield printer.text(lines)
                await asyncio.sleep(0)
            if not more_may_come:
                return
            await asyncio.sleep(_FOLLOW_SECONDS)

    async def _is_running(self, pod: Object, run: Container) -> bool:
        runs = (await self._kubelet.observe(pod)).containers
        return any(each.id == run.id and each.state == "running" for each in runs)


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
    def __init__(self, options: LogOptions) -> None:
        self._options = options
        self._mid_line = False

    def text(self, lines: Iterable[LogLine]) -> bytes:
        parts = []
        for time, text in lines:
            if time >= (self._options.since or 0):
                if self._options.timestamps and not self._mid_line:
                    parts.append(f"{micro_timestamp(time)[:-1]}000Z ".encode())
                parts.append(text)
                self._mid_line = not text.endswith(b"\n")
        return b"".join(parts)


def _status_of(pod: Object, container: str) -> Object:
    fields = ("initContainerStatuses", "containerStatuses")
    statuses = (status for field in fields for status in pod["status"].get(field, ()))
    return next((status for status in statuses if status["name"] == container), {})
