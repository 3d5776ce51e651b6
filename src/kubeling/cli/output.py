"""Lets a command go on when nobody reads what it prints.

`kubeling up | head -1`, or a terminal that goes away during `kubeling down`, must not end the work
half-way. So output for a reader that is gone is dropped.
"""

import errno
import io
import sys
from typing import TYPE_CHECKING, TextIO

from kubeling.assembly.standard_streams import fill_closed_streams

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_READER_IS_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EIO, errno.EBADF)
_ERROR = 2


def protect_output() -> None:
    """Streams that a caller has put in place of the process's own are left alone."""
    fill_closed_streams()
    if sys.stdout is sys.__stdout__:
        sys.stdout = _forgiving(1, sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _forgiving(_ERROR, sys.stderr)


def _forgiving(descriptor: int, before: TextIO | None) -> TextIO:
    encoding, errors = (before.encoding, before.errors) if before else ("utf-8", "replace")
    file = io.BufferedWriter(_ForgivingFile(descriptor, "w", closefd=False))
    return io.TextIOWrapper(file, encoding, errors, line_buffering=True)


class _ForgivingFile(io.FileIO):
    def write(self, data: "ReadableBuffer", /) -> int:
        """A result that a full disk does not take is still an error. A line of the log is not."""
        try:
            return super().write(data)
        except OSError as error:
            if self.fileno() != _ERROR and error.errno not in _READER_IS_GONE:
                raise
            return memoryview(data).nbytes
