"""Standard input, output and error, which may be closed, or lead to a console or a pipe.

A new file gets the lowest free descriptor. Where that is 1 or 2, messages end up in the file, be it
the lock or a socket. And libuv aborts the process rather than close a descriptor below 3.
"""

import errno
import io
import os
import sys
from typing import TextIO

READER_IS_GONE = {errno.EPIPE, errno.ECONNRESET, errno.EIO, errno.EBADF}
"""The errors of a write to a pipe or a terminal whose other end has closed."""
if sys.platform == "win32":
    READER_IS_GONE.add(errno.EINVAL)

_STANDARD_STREAMS = 3


def fill_closed_streams() -> None:
    """Opens the null device on each that is closed, for child processes too."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) < _STANDARD_STREAMS:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def is_windows_console(stream: TextIO | None) -> bool:
    """It takes text, not bytes, so only Python's own stream can write to it."""
    if stream is None or sys.platform != "win32":
        return False
    return not isinstance(getattr(stream.buffer, "raw", stream.buffer), io.FileIO)


def encoding_of(stream: TextIO | None) -> tuple[str, str | None]:
    """With its error handler. Windows' code page cannot spell every path, so there it is UTF-8."""
    if stream is None or sys.platform == "win32":
        return "utf-8", "backslashreplace"
    return stream.encoding, stream.errors
