"""Shows on standard error how far a backup or a restore has come."""

import sys
import time
from typing import Self

import click

_REDRAW_SECONDS, _LOG_SECONDS = 0.1, 2
_MEBIBYTE = 1 << 20


class ProgressLines:
    """A terminal gets one line for each task, which is redrawn. A log gets one now and then."""

    def __init__(self) -> None:
        self._redraws = bool(sys.stderr and sys.stderr.isatty())
        self._is_in_line = False
        self._due = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_in_line:
            click.echo(err=True)

    def __call__(self, task: str, done: int, total: int) -> None:
        is_over = done == total
        if done and not is_over and time.monotonic() < self._due:
            return
        self._due = time.monotonic() + (_REDRAW_SECONDS if self._redraws else _LOG_SECONDS)
        percent = 100 if is_over else 100 * done // total
        line = f"{task}: {percent}%, {done / _MEBIBYTE:,.1f} of {total / _MEBIBYTE:,.1f} MiB"
        if self._redraws:
            click.echo(f"\r{line}\x1b[K", nl=is_over, err=True)
            self._is_in_line = not is_over
        else:
            click.echo(line, err=True)
