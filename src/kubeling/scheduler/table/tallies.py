"""Columns that sum something up over the pods of each node, such as the CPU that they request.

Pods are grouped by shape, and each group knows the columns that it feeds. So placing a pod adds to
one entry of each of those. A new column visits only the shapes that count in it, and a new shape
only the columns in which it counts, so neither costs more as the cluster fills.

Upstream: `NodeInfo.AddPod`, in pkg/scheduler/framework/types.go, for requests and ports.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from kubeling.scheduler.table.columns import Column, LruCache
from kubeling.scheduler.table.selections import InvertedIndex, PodSelection
from kubeling.scheduler.table.shapes import PodShape
from kubeling.scheduler.table.terms import Term

Tally = Hashable
"""What a column counts: the pods of a PodSelection, or a key of `PodShape.amounts`."""


def amount_in(tally: Tally, shape: PodShape) -> int:
    """How much one pod of this shape adds to a tally."""
    if isinstance(tally, PodSelection):
        counted = tally.with_terminating or not shape.terminating
        return counted and tally.has(shape.namespace, shape.labels)
    return shape.amounts.get(tally, 0)


class _ShapeGroup:
    """The pods of one shape: how many are on each row, and what each adds to which column."""

    __slots__ = ("feeds", "rows", "shape")

    def __init__(self, shape: PodShape) -> None:
        self.shape = shape
        self.rows: dict[int, int] = {}
        self.feeds: dict[Tally, tuple[Column, int]] = {}


class Tallies:
    def __init__(self) -> None:
        self.priorities: Counter[int] = Counter()
        self._width = 0
        self._groups: dict[bytes, _ShapeGroup] = {}
        self._by_label: InvertedIndex[_ShapeGroup] = InvertedIndex()
        self._by_tally: InvertedIndex[_ShapeGroup] = InvertedIndex()
        self._selections: InvertedIndex[PodSelection] = InvertedIndex()
        self._terms: InvertedIndex[Term] = InvertedIndex()
        self._columns: LruCache[Column] = LruCache(self._stop_feeding)

    def column(self, tally: Tally) -> Column:
        return self._columns.fetch(tally, lambda: self._start_feeding(tally))

    def is_held(self, tally: Tally) -> bool:
        """Whether any placed pod has this key in its `amounts`."""
        return self._by_tally.count(tally) > 0

    def terms_near(self, shape: PodShape) -> Iterator[Term]:
        """The affinity terms of placed pods that may select a pod of this shape."""
        return self._terms.under(shape.index_keys)

    def resize(self, width: int) -> None:
        self._width = width
        self._columns.clear()

    def add(self, shape: PodShape, row: int, count: int) -> None:
        """Counts more pods of a shape on a row, or fewer if `count` is negative."""
        group = self._groups.get(shape.key) or self._add_group(shape)
        for column, amount in group.feeds.values():
            column[row] += count * amount
        if left := group.rows.pop(row, 0) + count:
            group.rows[row] = left
        elif not group.rows:
            self._remove_group(group)

    def _add_group(self, shape: PodShape) -> _ShapeGroup:
        group = self._groups[shape.key] = _ShapeGroup(shape)
        for term in shape.terms:
            if not self.is_held(term):
                self._terms.add(term, term.widest.rarest_keys(self._by_label.count))
        self._by_label.add(group, shape.index_keys)
        self._by_tally.add(group, shape.amounts)
        self.priorities[shape.priority] += 1
        for tally in (*shape.amounts, *self._selections.under(shape.index_keys)):
            if tally in self._columns.values and (amount := amount_in(tally, shape)):
                group.feeds[tally] = self._columns.values[tally], amount
        return group

    def _remove_group(self, group: _ShapeGroup) -> None:
        del self._groups[group.shape.key]
        self._by_label.discard(group)
        self._by_tally.discard(group)
        self.priorities -= {group.shape.priority: 1}
        for term in group.shape.terms:
            if not self.is_held(term):
                self._terms.discard(term)

    def _start_feeding(self, tally: Tally) -> Column:
        column = np.zeros(self._width, np.int64)
        if isinstance(tally, PodSelection):
            self._selections.add(tally, tally.rarest_keys(self._by_label.count))
        rows: list[int] = []
        counts: list[int] = []
        amounts: list[int] = []
        for group in self._groups_near(tally):
            if amount := amount_in(tally, group.shape):
                group.feeds[tally] = column, amount
                rows += group.rows
                counts += group.rows.values()
                amounts += [amount] * len(group.rows)
        if rows:
            np.add.at(column, rows, np.multiply(counts, amounts))
        return column

    def _stop_feeding(self, tally: Tally) -> None:
        for group in self._groups_near(tally):
            group.feeds.pop(tally, None)
        if isinstance(tally, PodSelection):
            self._selections.discard(tally)

    def _groups_near(self, tally: Tally) -> Iterable[_ShapeGroup]:
        """The groups that may count in a tally, as found by the indexes."""
        if isinstance(tally, PodSelection):
            return self._by_label.under(tally.rarest_keys(self._by_label.count))
        return self._by_tally.under((tally,))
