"""How long work on files tells the command that started it how far it has come."""

import contextlib
from collections.abc import Callable, Iterator

Progress = Callable[[str, int, int], None]
"""Takes the name of a task, the bytes that are done, and all of them. They are equal at the end."""


def unreported(task: str, done: int, total: int) -> None:
    pass


@contextlib.contextmanager
def counting(progress: Progress, task: str, estimate: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the size of each piece that is done."""
    done = 0

    def add(size: int) -> None:
        nonlocal done
        done += size
        progress(task, done, max(estimate, done + 1))

    add(0)
    yield add
    progress(task, done, done)
