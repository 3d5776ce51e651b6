"""Goes on in a second process that outlives its terminal, while the first waits for one message.

Unix forks. Windows cannot, so there the same command line is run again, with a variable by which
it knows that it is the second. The message is one line of JSON, and the first process does not wait
for the pipe to close: a virtual environment's `python.exe` is a launcher, which holds it open too.
"""

import contextlib
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, NoReturn

from kubeling.system.files import open_private

Work = Callable[[Callable[[str], None]], int]
"""Gets a function that sends the message, of which only the first call counts. Returns the code."""

_STDIN, _STDOUT, _STDERR = 0, 1, 2

if sys.platform == "win32":
    import subprocess

    _IS_SECOND = "KUBELING_IN_BACKGROUND"

    def run_in_background(work: Work, log: Path) -> str:
        output = open_private(log, os.O_APPEND)
        if os.environ.pop(_IS_SECOND, None):
            _be_second(work, output, os.dup(_STDOUT))
        os.lseek(output, 0, os.SEEK_END)
        # It gets a console without a window. With none, each program that it runs would open one.
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        try:  # some terminals, and SSH, end all the processes of their job as they close
            pipe = _start_again(output, flags | subprocess.CREATE_BREAKAWAY_FROM_JOB)
        except PermissionError:  # this job lets none leave
            pipe = _start_again(output, flags)
        return _message_from(pipe)

    def _start_again(output: int, flags: int) -> IO[bytes]:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "kubeling", *sys.argv[1:]],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
            env=os.environ | {_IS_SECOND: "1"},
            creationflags=flags,
        )
        assert process.stdout
        return process.stdout

else:

    def run_in_background(work: Work, log: Path) -> str:
        """Returns the work's message, or "" if it ended without one. All else goes to the log."""
        output = open_private(log, os.O_APPEND)
        reading, writing = os.pipe()
        if os.fork() == 0:
            os.close(reading)
            os.setsid()
            _be_second(work, output, writing)
        os.close(writing)
        return _message_from(os.fdopen(reading, "rb"))


def _be_second(work: Work, output: int, pipe: int) -> NoReturn:
    os.dup2(output, _STDOUT)
    os.dup2(output, _STDERR)
    with open(pipe, "wb") as first:

        def send(message: str) -> None:
            if not first.closed:
                os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)  # not sooner: it may be --config
                with contextlib.suppress(OSError), first:  # the user has not waited
                    first.write(json.dumps(message).encode() + b"\n")

        code = work(send)
    os._exit(code)


def _message_from(pipe: IO[bytes]) -> str:
    with pipe:
        return str(json.loads(pipe.readline() or '""'))
