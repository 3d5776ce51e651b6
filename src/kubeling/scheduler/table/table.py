"""The nodes together with the pods that count against them.

Some columns, such as a score, are no sums and cannot be updated by adding. For those the table logs
each row that changes, and `track` computes only the rows logged since it was last asked.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kubeling.machinery.objects import Key, Object, key_of
from kubeling.scheduler.table.columns import Column, LruCache
from kubeling.scheduler.table.nodes import Nodes
from kubeling.scheduler.table.shapes import PodShape
from kubeling.scheduler.table.tallies import Tallies

_LONGEST_LOG = 16_384
_FEW_ROWS = 8


@dataclass(slots=True, eq=False)
class PlacedPod:
    """A pod that is bound to the node of this row, or is assumed to be."""

    pod: Object
    shape: PodShape
    row: int


@dataclass(slots=True)
class _Tracked:
    column: Column
    seen: int
    """How much of the log it reflects."""


class NodeTable:
    def __init__(self) -> None:
        self.nodes = Nodes()
        self.tallies = Tallies()
        self.pods: dict[Key, PlacedPod] = {}
        self.on_row: list[dict[Key, PlacedPod]] = []
        self._log: list[int] = []
        self._tracked: LruCache[_Tracked] = LruCache()

    def put_node(self, name: str, node: Object | None) -> None:
        row = self._claim_row(name)
        self.nodes.put(row, node)
        self._touch(row)

    def place(self, pod: Object, shape: PodShape, node: str) -> None:
        key = key_of(pod)
        self.remove(key)
        row = self._claim_row(node)
        self.pods[key] = self.on_row[row][key] = PlacedPod(pod, shape, row)
        self.tallies.add(shape, row, 1)
        self._touch(row)

    def remove(self, key: Key) -> None:
        if placed := self.pods.pop(key, None):
            del self.on_row[placed.row][key]
            self.tallies.add(placed.shape, placed.row, -1)
            self._touch(placed.row)

    def touch(self, node: str) -> None:
        """Marks a node's row as changed, for a cause that the table does not see."""
        if (row := self.nodes.rows.get(node)) is not None:
            self._touch(row)

    def track(self, key: Hashable, compute: Callable[[Any], Any]) -> Column:
        """A column in which each entry depends on its own row alone, kept under this key.

        `compute` takes an array of rows or, since NumPy is slow on a few, one row as an int.
        """
        tracked = self._tracked.fetch(
            key, lambda: _Tracked(compute(np.arange(len(self.nodes))), len(self._log))
        )
        changed = self._log[tracked.seen :]
        for rows in changed if len(changed) <= _FEW_ROWS else [np.array(list(set(changed)))]:
            tracked.column[rows] = compute(rows)
        tracked.seen = len(self._log)
        return tracked.column

    def track_each(self, key: Hashable, value_at: Callable[[int], int]) -> Column:
        """As `track`, for a function that can take only one row at a time."""
        return self.track(key, np.vectorize(value_at, otypes=[np.int64]))

    def _claim_row(self, name: str) -> int:
        row = self.nodes.claim_row(name)
        if extra := len(self.nodes) - len(self.on_row):
            self.on_row += ({} for _ in range(extra))
            self.tallies.resize(len(self.nodes))
            self._tracked.clear()
        return row

    def _touch(self, row: int) -> None:
        if len(self._log) >= _LONGEST_LOG:
            self._log.clear()
            self._tracked.clear()
        self._log.append(row)
        if self.nodes.objects[row] is None and not self.on_row[row]:
            self.nodes.free_row(row)
