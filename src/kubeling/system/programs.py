"""Finds a command's program as a shell would, and gives its exit code as a container has it.

Windows looks for a program beside the running one before it looks in PATH, so `python` would not
be the virtual environment's. It also finds no `npm`, which is `npm.cmd`. And it runs such a batch
file through cmd, which takes `&` in an argument for the start of another command.
"""

import errno
import os
import re
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

SIGNALLED = 128
"""A process that a signal has ended has this code, plus the signal's number."""

_ENDED_BY_CONSOLE = 0xC000013A
_SPECIAL_TO_CMD = re.compile(r'["%^&|<>\r\n]')


def located(command: Sequence[str], environment: Mapping[str, str], folder: Path) -> list[str]:
    """The words for `Popen`, for a command that is to run in the folder."""
    program, *arguments = command
    if sys.platform != "win32":
        return [program, *arguments]
    wanted = os.path.join(folder, program) if os.path.dirname(program) else program
    if (found := shutil.which(wanted, path=environment.get("PATH"))) is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), program)
    if found.lower().endswith((".bat", ".cmd")):
        for word in filter(_SPECIAL_TO_CMD.search, arguments):
            why = f"cmd would misread {word!r}; name the program that this batch file runs"
            raise OSError(errno.EINVAL, why, program)
    return [os.path.abspath(found), *arguments]


def exit_code(returned: int) -> int:
    """From `Popen`'s, which is negative for a signal, and on Windows is too large for an int32."""
    if sys.platform != "win32":
        return returned if returned >= 0 else SIGNALLED - returned
    if returned == _ENDED_BY_CONSOLE:
        return SIGNALLED + signal.SIGTERM
    return returned - 2**32 if returned >= 2**31 else returned
