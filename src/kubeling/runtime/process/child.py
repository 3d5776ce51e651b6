"""One process, with its output. Neither it nor what it starts outlives Kubeling.

A container's processes all end with it. Here a process group does that job, led by a small shell
that kills the group if Kubeling dies.
"""

import asyncio
import contextlib
import math
import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from kubeling.runtime.protocol import LogLine, LogReader

_SIGNALLED = 128
_MOST_LINES, _LONGEST_LINE = 50_000, 16 * 1024
_GUARD = ("/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -KILL 0")
"""Leads the process group, and kills it when its input closes, as that does even if we crash."""


class Child:
    """A thread waits for it, since asyncio's own ways to do that take over SIGCHLD."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        folder: Path,
        now: Callable[[], float],
    ) -> None:
        self._loop, self._now = asyncio.get_running_loop(), now
        self.exit_code: asyncio.Future[int] = self._loop.create_future()
        self.kill_at = math.inf
        self._lines: deque[LogLine] = deque(maxlen=_MOST_LINES)
        self._line_count, self._unfinished = 0, b""
        quiet = subprocess.DEVNULL
        self._guard = subprocess.Popen(
            _GUARD, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0
        )
        try:
            self._process = subprocess.Popen(
                command,
                stdin=quiet,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=folder,
                env=environment,
                process_group=self._guard.pid,
            )
        except BaseException:
            self._guard.communicate()
            raise
        assert self._process.stdout
        self._output = self._process.stdout
        os.set_blocking(self._output.fileno(), False)
        self._loop.add_reader(self._output.fileno(), self._read)
        self._waiter = threading.Thread(target=self._wait, name="kubeling-child", daemon=True)
        self._waiter.start()

    def terminate(self, kill_at: float) -> None:
        """Sends SIGTERM, once. The caller must `kill` it when its clock reaches `kill_at`."""
        if self.kill_at == math.inf:
            self._process.terminate()
        self.kill_at = min(self.kill_at, kill_at)

    async def kill(self) -> None:
        self._process.kill()
        await asyncio.shield(self.exit_code)

    def open_log(self) -> LogReader:
        seen = 0

        def read() -> list[LogLine]:
            nonlocal seen
            fresh, seen = self._line_count - seen, self._line_count
            return list(islice(reversed(self._lines), fresh))[::-1]

        return read

    def _wait(self) -> None:
        code = self._process.wait()
        # The guard is not reaped yet, so the group's number is still ours.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        self._guard.communicate()
        self._loop.call_soon_threadsafe(self._end, code if code >= 0 else _SIGNALLED - code)

    def _end(self, code: int) -> None:
        self._waiter.join()
        self._read()
        self._loop.remove_reader(self._output.fileno())
        self._output.close()
        self._append([self._unfinished] if self._unfinished else [])
        self.exit_code.set_result(code)

    def _read(self) -> None:
        try:
            data = os.read(self._output.fileno(), 1 << 20)  # as much as a pipe can hold
        except BlockingIOError:
            return
        if not data:
            self._loop.remove_reader(self._output.fileno())
        *whole, self._unfinished = (self._unfinished + data).split(b"\n")
        self._append([line + b"\n" for line in whole])
        if len(self._unfinished) > _LONGEST_LINE:
            self._append([self._unfinished])
            self._unfinished = b""

    def _append(self, texts: list[bytes]) -> None:
        now = self._now()
        self._lines.extend(LogLine(now, text) for text in texts)
        self._line_count += len(texts)
