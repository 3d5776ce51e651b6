"""System calls that `os` may lack, though the machine has them.

A Python from conda-forge is built for old systems, and leaves out what those do not have. So these
go to the C library of the machine that Kubeling runs on.

Upstream: none.
"""

import os

_PIDFD_OPEN = 434
"""Its number on every architecture. The C library has had a function for it only since 2.36."""
_CLOSE_ON_EXEC = 1


def memory_file() -> int:
    """A descriptor of a new file that is on no disk, and so can be written when all are full."""
    return _call("memfd_create", b"kubeling", _CLOSE_ON_EXEC)


def end_of_process(pid: int) -> int:
    """A descriptor that becomes readable when the process ends, which need not be a child."""
    return _call("syscall", _PIDFD_OPEN, pid, 0)


def join_namespace(pid: int, kind: str) -> None:
    with open(f"/proc/{pid}/ns/{kind}", "rb") as namespace:
        _call("setns", namespace.fileno(), 0)


def _call(function: str, *arguments: int | bytes) -> int:
    import ctypes

    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
