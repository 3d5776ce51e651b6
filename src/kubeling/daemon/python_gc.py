"""Keeps the pauses of Python's garbage collector short, in a process that is ours alone.

In a large cluster, a collection that walks all stored objects takes seconds, and finds nothing,
since they form no cycles. So what survives a full collection is frozen, and no later one looks at
it. The price is that anything long-lived, such as a connection, must break its own cycles.

Upstream: none; Go's collector runs alongside the program.
"""

import asyncio
import contextlib
import gc
from collections.abc import Callable, Iterator

_MOST_SURVIVORS = 10_000
_THRESHOLDS = (2000, 2, 2)
_LOOK_SECONDS, _WRITES_A_COLLECTION = 0.1, 200


@contextlib.contextmanager
def short_gc_pauses(revision: Callable[[], int] = lambda: 0) -> Iterator[None]:
    """Turns the collector on, tuned. `revision` gives the store's, by which writes are counted."""
    if _set_survivors_aside in gc.callbacks:
        gc.unfreeze()  # what an earlier start has left is garbage now
    else:
        gc.freeze()
        gc.callbacks.append(_set_survivors_aside)
    gc.set_threshold(*_THRESHOLDS)
    gc.enable()
    pacing = asyncio.create_task(_keep_pace(revision))
    try:
        yield
    finally:
        pacing.cancel()


def _set_survivors_aside(phase: str, info: dict[str, int]) -> None:
    if phase == "stop" and info["generation"] == 2 and len(gc.get_objects(2)) > _MOST_SURVIVORS:
        gc.freeze()


async def _keep_pace(revision: Callable[[], int]) -> None:
    """Python counts growth alone, so under steady churn new objects would pile up unvisited."""
    last = revision()
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        if revision() - last >= _WRITES_A_COLLECTION:
            last = revision()
            gc.collect(2 if gc.get_count()[2] >= _THRESHOLDS[2] else 1)
