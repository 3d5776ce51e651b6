"""One process with its log. As in a container, all that it starts ends with it."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from kubeling.runtime.protocol import LogLine, LogReader
from kubeling.system.process_groups import ProcessGroup

_MOST_LINES, _LONGEST_LINE = 50_000, 16 * 1024


class Child:
    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        folder: Path,
        now: Callable[[], float],
        inherited: Sequence[int] = (),
    ) -> None:
        self._now = now
        self.exit_code: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self.kill_at = math.inf
        self._lines: deque[LogLine] = deque(maxlen=_MOST_LINES)
        self._line_count, self._unfinished = 0, b""
        self._process = ProcessGroup(
            command, environment, folder, self._take_output, self._end, inherited
        )
        self.pid = self._process.pid
        self.was_stopped = False

    def terminate(self, kill_at: float) -> None:
        """Sends SIGTERM, once. The caller must `kill` it when its clock reaches `kill_at`."""
        self.was_stopped = True
        if self.kill_at == math.inf:
            self._process.terminate()
        self.kill_at = min(self.kill_at, kill_at)

    async def kill(self) -> None:
        self.was_stopped = True
        self._process.kill()
        await asyncio.shield(self.exit_code)

    def open_log(self) -> LogReader:
        seen = 0

        def read() -> list[LogLine]:
            nonlocal seen
            fresh, seen = self._line_count - seen, self._line_count
            return list(islice(reversed(self._lines), fresh))[::-1]

        return read

    def _end(self, code: int) -> None:
        self._append([self._unfinished] if self._unfinished else [])
        self.exit_code.set_result(code)

    def _take_output(self, data: bytes) -> None:
        *whole, self._unfinished = (self._unfinished + data).split(b"\n")
        self._append([line + b"\n" for line in whole])
        if len(self._unfinished) > _LONGEST_LINE:
            self._append([self._unfinished])
            self._unfinished = b""

    def _append(self, texts: list[bytes]) -> None:
        now = self._now()
        self._lines.extend(LogLine(now, text) for text in texts)
        self._line_count += len(texts)
