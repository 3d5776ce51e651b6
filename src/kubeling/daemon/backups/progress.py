"""How long work on files tells the command that started it how far it has come."""

import contextlib
from collections.abc import Callable, Iterator

Progress = Callable[[str, int, int], None]
"""Is called with a task's name, its bytes so far and its total, which are equal only at its end."""
OnCopied = Callable[[int], None]
"""Is called with the size of each piece of data that has been copied."""


def unreported(task: str, done: int, total: int) -> None:
    """The `Progress` for work that nobody watches."""


@contextlib.contextmanager
def counting(progress: Progress, task: str, estimate: int) -> Iterator[OnCopied]:
    """Adds up the pieces of one task, and reports the sum. The estimate may be too low."""
    done = 0

    def add(size: int) -> None:
        nonlocal done
        done += size
        progress(task, done, max(estimate, done + 1))

    add(0)
    yield add
    progress(task, done, done)
