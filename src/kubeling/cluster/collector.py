"""Keeps the pauses of Python's garbage collector short, in a process that is ours alone.

Stored objects form no cycles, and a collection that walks all of them takes seconds.
"""

import asyncio
import gc
from collections.abc import Callable

_MOST_SURVIVORS = 20_000
_THRESHOLDS = (3000, 2, 2)
_LOOK_SECONDS, _WRITES_A_COLLECTION = 0.2, 500


def calm_the_collector(revision: Callable[[], int] = lambda: 0) -> None:
    """What survives a full collection is set aside, and no later one looks at it again."""
    gc.freeze()
    gc.callbacks.append(_set_survivors_aside)
    gc.set_threshold(*_THRESHOLDS)
    gc.enable()
    _keep_pace(revision, revision())


def _set_survivors_aside(phase: str, info: dict[str, int]) -> None:
    if phase == "stop" and info["generation"] == 2 and len(gc.get_objects(2)) > _MOST_SURVIVORS:
        gc.freeze()


def _keep_pace(revision: Callable[[], int], last: int) -> None:
    """Python counts growth alone, so under steady churn new objects would pile up unvisited."""
    if revision() - last >= _WRITES_A_COLLECTION:
        last = revision()
        gc.collect(2 if gc.get_count()[2] >= _THRESHOLDS[2] else 1)
    asyncio.get_running_loop().call_later(_LOOK_SECONDS, _keep_pace, revision, last)
