"""Lets a command go on when nobody reads what it prints.

`kubeling up | head -1`, or a terminal that goes away during `kubeling down`, must not end the work
half-way. So output for a reader that is gone is dropped.
"""

import io
import os
import sys
from typing import TYPE_CHECKING, TextIO

import click

from kubeling.system.standard_streams import (
    READER_IS_GONE,
    encoding_of,
    fill_closed_streams,
    is_windows_console,
)

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_STDOUT, _STDERR = 1, 2


def protect_output() -> None:
    """Streams that a caller has put in place of the process's own are left alone."""
    fill_closed_streams()
    if sys.stdout is sys.__stdout__ and not is_windows_console(sys.stdout):
        sys.stdout = _forgiving(_STDOUT, sys.stdout)
    if sys.stderr is sys.__stderr__ and not is_windows_console(sys.stderr):
        sys.stderr = _forgiving(_STDERR, sys.stderr)


def printable(line: str) -> str:
    """Escapes control characters, so that an object's text cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in line)


def _forgiving(descriptor: int, before: TextIO | None) -> TextIO:
    file = io.BufferedWriter(_ForgivingFile(descriptor, "w", closefd=False))
    return io.TextIOWrapper(file, *encoding_of(before), newline="\n", line_buffering=True)


class _ForgivingFile(io.FileIO):
    def write(self, data: "ReadableBuffer", /) -> int:
        """A result that a full disk does not take is still an error. A line of the log is not."""
        try:
            return super().write(data)
        except OSError as error:
            if self.fileno() == _STDERR or error.errno in READER_IS_GONE:
                return memoryview(data).nbytes
            # The text stays in the buffer, and Python would fail on it again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT)
            why = f"cannot write to standard output ({error.strerror})."
            raise click.ClickException(why) from None
