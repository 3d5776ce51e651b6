"""`python hide_folder.py FOLDER [COMMAND...]` runs a command to which the folder looks empty.

It is a program of its own since a process with threads cannot enter a user namespace. The command
replaces it, and so keeps its process ID. With no command, it only tries whether hiding works.
"""

import ctypes
import os
import signal
import sys
from pathlib import Path

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_RDONLY, _MS_REC, _MS_SLAVE = 0x1, 0x4000, 0x80000
_NOT_RUNNABLE, _NOT_FOUND = 126, 127  # as a shell has them


def hide(folder: str) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    user, group = os.geteuid(), os.getegid()
    if libc.unshare(_CLONE_NEWNS) != 0:  # without privileges, it takes a user namespace
        _check(libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    # First, or the empty folder would show in the outer pod too.
    _check(libc.mount(None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_SLAVE), None))
    _check(libc.mount(b"none", os.fsencode(folder), b"tmpfs", ctypes.c_ulong(_MS_RDONLY), None))


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _become(command: list[str]) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that is inherited
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.stderr.write(f"Error: cannot run {command[0]} ({error.strerror}).\n")
        sys.exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE)


if __name__ == "__main__":
    hide(sys.argv[1])
    if sys.argv[2:]:
        _become(sys.argv[2:])
