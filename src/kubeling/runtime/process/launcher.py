"""`python launcher.py STEPS [COMMAND...]` prepares its own process on Linux, and runs a command.

STEPS is a JSON object, whose keys are both optional:

- `cover: [FOLDER, FILES]` makes the folder hold just these files, for this process alone.
- `channel: FD` makes each `bind` and `connect` wait for whoever is at the other end of that socket.

It is a program of its own since a process with threads cannot enter a user namespace. The command
replaces it, and so keeps its process ID. With no command, it only tries whether the steps work, and
waits until its input closes.
"""

import ctypes
import json
import os
import signal
import socket
import struct
import sys
from pathlib import Path

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_NOT_RUNNABLE, _NOT_FOUND = 126, 127  # as a shell has them

_PR_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_NUMBERS = {
    # The architecture as seccomp names it, and then the calls seccomp, bind and connect.
    "x86_64": (0xC000003E, 317, 49, 42),
    "aarch64": (0xC00000B7, 277, 200, 203),
}


def cover(libc: ctypes.CDLL, folder: Path, files: dict[str, str]) -> None:
    user, group = os.geteuid(), os.getegid()
    if libc.unshare(_CLONE_NEWNS) != 0:  # without privileges, it takes a user namespace
        _check(libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _mount(libc, "none", Path("/"), _MS_REC | _MS_SLAVE)  # first, or the rest would show outside
    if not folder.is_dir():
        _make_private(libc, next(each for each in folder.parents[:-1] if each.is_dir()))
        folder.mkdir(parents=True)
    _mount(libc, "none", folder)
    for name, text in files.items():
        (folder / name).write_text(text)


def _make_private(libc: ctypes.CDLL, folder: Path) -> None:
    """Replaces the folder by one with the same entries, to which we may add without a trace."""
    hidden = Path(f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}")
    _mount(libc, "none", folder)
    for entry in hidden.iterdir():
        place = folder / entry.name
        if entry.is_symlink():
            place.symlink_to(entry.readlink())
            continue
        if entry.is_dir():
            place.mkdir()
        else:
            place.touch()
        _mount(libc, str(entry), place, _MS_BIND | _MS_REC)


def _mount(libc: ctypes.CDLL, source: str, target: Path, flags: int = 0) -> None:
    """With no flags, it mounts an empty file system in memory."""
    _check(libc.mount(os.fsencode(source), bytes(target), b"tmpfs", ctypes.c_ulong(flags), None))


def report_socket_calls(libc: ctypes.CDLL, channel: socket.socket) -> None:
    """Installs a seccomp filter, and sends the descriptor from which its reports are read."""
    architecture, seccomp, bind, connect = _NUMBERS[os.uname().machine]
    # Each is an operation, how many to skip if a test holds and if it does not, and an operand.
    steps = [
        (_LOAD, 0, 0, 4),  # the architecture
        (_JUMP_IF_EQUAL, 0, 3, architecture),
        (_LOAD, 0, 0, 0),  # the number of the call
        (_JUMP_IF_EQUAL, 2, 0, bind),
        (_JUMP_IF_EQUAL, 1, 0, connect),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _NOTIFY),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    if (reports := libc.syscall(seccomp, _SET_MODE_FILTER, _NEW_LISTENER, program)) < 0:
        # Without privileges, a process may have a filter only if it can never gain any.
        _check(libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
        reports = _check(libc.syscall(seccomp, _SET_MODE_FILTER, _NEW_LISTENER, program))
    with channel:
        socket.send_fds(channel, [str(bind).encode()], [reports])
    os.close(reports)


def _check(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _become(command: list[str]) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that is inherited
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.stderr.write(f"Error: cannot run {command[0]} ({error.strerror}).\n")
        sys.exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE)


def main(steps_as_json: str, *command: str) -> None:
    libc, steps = ctypes.CDLL(None, use_errno=True), json.loads(steps_as_json)
    if "cover" in steps:
        folder, files = steps["cover"]
        cover(libc, Path(folder), files)
    if "channel" in steps:
        report_socket_calls(libc, socket.socket(fileno=steps["channel"]))
    if command:
        _become(list(command))
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
