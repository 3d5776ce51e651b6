"""Lets a command go on when nobody reads what it prints.

`kubeling up | head -1`, or a terminal that goes away during `kubeling down`, must not end the work
half-way. So output for a reader that is gone is dropped.
"""

import errno
import io
import os
import sys
from typing import TYPE_CHECKING, TextIO

import click

from kubeling.assembly.standard_streams import fill_closed_streams

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_READER_IS_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EIO, errno.EBADF)
_STDOUT, _STDERR = 1, 2


def protect_output() -> None:
    """Streams that a caller has put in place of the process's own are left alone."""
    fill_closed_streams()
    if sys.stdout is sys.__stdout__:
        sys.stdout = _forgiving(_STDOUT, sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _forgiving(_STDERR, sys.stderr)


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
            if self.fileno() == _STDERR or error.errno in _READER_IS_GONE:
                return memoryview(data).nbytes
            # The text stays in the buffer, and Python would fail on it again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT)
            why = f"cannot write to standard output ({error.strerror})."
            raise click.ClickException(why) from None
