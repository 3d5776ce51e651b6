"""A process and all that it starts, none of which outlives it, or Kubeling.

On Unix they are a process group, led by a small shell that kills the group when its input closes.
On Windows they are a job object, which the system kills when its last handle closes. Either
happens even if Kubeling crashes.

A thread waits for the process, since asyncio's own ways to do that take over SIGCHLD.
"""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kubeling.system.programs import SIGNALLED, exit_code, located

OnOutput = Callable[[bytes], None]
"""Is called on the event loop with each piece of standard output and error."""

_PIPE_BYTES = 1 << 20
_STREAMS: dict[str, Any] = {
    "stdin": subprocess.DEVNULL,
    "stdout": subprocess.PIPE,
    "stderr": subprocess.STDOUT,
}

if sys.platform == "win32":
    import psutil
    import win32api
    import win32con
    import win32job

    from kubeling.system.windows_calls import os_errors

    _KILLED = SIGNALLED + 9

    class _Members:
        def __init__(self, command: list[str], **options: Any) -> None:
            with os_errors():
                self._job = _job_that_ends_with_us()
            # Suspended, so that it starts nothing before it is in the job.
            flags = win32con.CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP
            self.first = subprocess.Popen(command, creationflags=flags, **options)
            try:
                with os_errors():
                    rights = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
                    handle = win32api.OpenProcess(rights, False, self.first.pid)
                    win32job.AssignProcessToJobObject(self._job, handle)
                psutil.Process(self.first.pid).resume()
            except BaseException:
                self.first.kill()
                self.first.communicate()
                raise

        def terminate(self) -> None:
            """Ctrl-Break is the nearest to SIGTERM. Without a console there is only the kill."""
            try:
                self.first.send_signal(signal.CTRL_BREAK_EVENT)
            except OSError:
                self.kill()

        def kill(self) -> None:
            win32job.TerminateJobObject(self._job, _KILLED)

        def end_the_rest(self) -> None:
            self.kill()

    def _job_that_ends_with_us() -> Any:
        job: Any = win32job.CreateJobObject(None, "")  # type: ignore[func-returns-value]
        kind = win32job.JobObjectExtendedLimitInformation
        limits = win32job.QueryInformationJobObject(job, kind)
        limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        win32job.SetInformationJobObject(job, kind, limits)
        return job

    class _Output:
        """The loop cannot watch a pipe here, so a thread reads it, a piece ahead at most."""

        def __init__(self, pipe: int, on_output: OnOutput) -> None:
            self._loop, self._pipe, self._on_output = asyncio.get_running_loop(), pipe, on_output
            self._turn = threading.Semaphore()
            self._reader = threading.Thread(target=self._read, name="kubeling-output", daemon=True)
            self._reader.start()

        def wait(self) -> None:
            self._reader.join()

        def close(self) -> None:
            """All has been handed to the loop by now."""

        def _read(self) -> None:
            while data := os.read(self._pipe, _PIPE_BYTES):
                self._turn.acquire()
                self._loop.call_soon_threadsafe(self._pass_on, data)

        def _pass_on(self, data: bytes) -> None:
            self._turn.release()
            self._on_output(data)

else:
    _GUARD = ("/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -KILL 0")

    class _Members:
        def __init__(self, command: list[str], **options: Any) -> None:
            quiet = subprocess.DEVNULL
            self._guard = subprocess.Popen(
                _GUARD, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0
            )
            try:
                self.first = subprocess.Popen(command, process_group=self._guard.pid, **options)
            except BaseException:
                self._guard.communicate()
                raise

        def terminate(self) -> None:
            self.first.terminate()

        def kill(self) -> None:
            self.first.kill()

        def end_the_rest(self) -> None:
            # The guard is not reaped yet, so the group's number is still ours.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()

    class _Output:
        def __init__(self, pipe: int, on_output: OnOutput) -> None:
            self._loop, self._pipe, self._on_output = asyncio.get_running_loop(), pipe, on_output
            os.set_blocking(pipe, False)
            self._loop.add_reader(pipe, self._read)

        def wait(self) -> None:
            """There may be no end to wait for: a process that has left the group has the pipe."""

        def close(self) -> None:
            self._read()
            self._loop.remove_reader(self._pipe)

        def _read(self) -> None:
            with contextlib.suppress(BlockingIOError):
                if data := os.read(self._pipe, _PIPE_BYTES):
                    self._on_output(data)
                else:
                    self._loop.remove_reader(self._pipe)


class ProcessGroup:
    """Starts the command. `on_exit` gets its code on the event loop, after the last output.

    On Unix, it also gets the `inherited` file descriptors.
    """

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        folder: Path,
        on_output: OnOutput,
        on_exit: Callable[[int], None],
        inherited: Sequence[int] = (),
    ) -> None:
        self._loop, self._on_exit = asyncio.get_running_loop(), on_exit
        words = located(command, environment, folder)
        self._members = _Members(words, cwd=folder, env=environment, pass_fds=inherited, **_STREAMS)
        self.pid = self._members.first.pid
        assert self._members.first.stdout
        self._pipe = self._members.first.stdout
        self._output = _Output(self._pipe.fileno(), on_output)
        self._waiter = threading.Thread(target=self._wait, name="kubeling-child", daemon=True)
        self._waiter.start()

    def terminate(self) -> None:
        """Asks the first process to end."""
        self._members.terminate()

    def kill(self) -> None:
        self._members.kill()

    def _wait(self) -> None:
        code = exit_code(self._members.first.wait())
        self._members.end_the_rest()
        self._output.wait()
        self._loop.call_soon_threadsafe(self._end, code)

    def _end(self, code: int) -> None:
        self._waiter.join()
        self._output.close()
        self._pipe.close()
        self._on_exit(code)
