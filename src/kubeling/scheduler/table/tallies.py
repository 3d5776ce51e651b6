"""Counts over the pods of each node.

Pods are grouped by shape. A new column visits only the shapes that count in it, and a new shape
only the columns in which it counts, so neither costs more as the cluster fills.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from kubeling.scheduler.table.columns import Column, Recent
from kubeling.scheduler.table.selections import PodSelection, Postings
from kubeling.scheduler.table.shapes import PodShape
from kubeling.scheduler.table.terms import Term

Tally = Hashable
"""What to count: the pods of a Selection, or one of the marks of a Shape."""


def amount_in(tally: Tally, shape: PodShape) -> int:
    if isinstance(tally, PodSelection):
        counted = tally.with_terminating or not shape.terminating
        return counted and tally.has(shape.namespace, shape.labels)
    return shape.marks.get(tally, 0)


class _Cohort:
    """The pods of one shape."""

    __slots__ = ("feeds", "rows", "shape")

    def __init__(self, shape: PodShape) -> None:
        self.shape = shape
        self.rows: dict[int, int] = {}
        self.feeds: dict[Tally, tuple[Column, int]] = {}


class Tallies:
    def __init__(self) -> None:
        self.priorities: Counter[int] = Counter()
        self._width = 0
        self._cohorts: dict[bytes, _Cohort] = {}
        self._by_clue: Postings[_Cohort] = Postings()
        self._by_mark: Postings[_Cohort] = Postings()
        self._selections: Postings[PodSelection] = Postings()
        self._terms: Postings[Term] = Postings()
        self._columns: Recent[Column] = Recent(self._stop_feeding)

    def column(self, tally: Tally) -> Column:
        return self._columns.fetch(tally, lambda: self._start_feeding(tally))

    def is_held(self, mark: Tally) -> bool:
        return self._by_mark.count(mark) > 0

    def terms_near(self, shape: PodShape) -> Iterator[Term]:
        """Those of placed pods that may cover a pod of this shape."""
        return self._terms.under(shape.clues)

    def resize(self, width: int) -> None:
        self._width = width
        self._columns.clear()

    def add(self, shape: PodShape, row: int, count: int) -> None:
        cohort = self._cohorts.get(shape.key) or self._enrol(shape)
        for column, amount in cohort.feeds.values():
            column[row] += count * amount
        if left := cohort.rows.pop(row, 0) + count:
            cohort.rows[row] = left
        elif not cohort.rows:
            self._dismiss(cohort)

    def _enrol(self, shape: PodShape) -> _Cohort:
        cohort = self._cohorts[shape.key] = _Cohort(shape)
        for term in shape.terms:
            if not self.is_held(term):
                self._terms.add(term, term.widest.anchors(self._by_clue.count))
        self._by_clue.add(cohort, shape.clues)
        self._by_mark.add(cohort, shape.marks)
        self.priorities[shape.priority] += 1
        for tally in (*shape.marks, *self._selections.under(shape.clues)):
            if tally in self._columns.values and (amount := amount_in(tally, shape)):
                cohort.feeds[tally] = self._columns.values[tally], amount
        return cohort

    def _dismiss(self, cohort: _Cohort) -> None:
        del self._cohorts[cohort.shape.key]
        self._by_clue.discard(cohort)
        self._by_mark.discard(cohort)
        self.priorities -= {cohort.shape.priority: 1}
        for term in cohort.shape.terms:
            if not self.is_held(term):
                self._terms.discard(term)

    def _start_feeding(self, tally: Tally) -> Column:
        column = np.zeros(self._width, np.int64)
        if isinstance(tally, PodSelection):
            self._selections.add(tally, tally.anchors(self._by_clue.count))
        rows: list[int] = []
        counts: list[int] = []
        amounts: list[int] = []
        for cohort in self._suspects(tally):
            if amount := amount_in(tally, cohort.shape):
                cohort.feeds[tally] = column, amount
                rows += cohort.rows
                counts += cohort.rows.values()
                amounts += [amount] * len(cohort.rows)
        if rows:
            np.add.at(column, rows, np.multiply(counts, amounts))
        return column

    def _stop_feeding(self, tally: Tally) -> None:
        for cohort in self._suspects(tally):
            cohort.feeds.pop(tally, None)
        if isinstance(tally, PodSelection):
            self._selections.discard(tally)

    def _suspects(self, tally: Tally) -> Iterable[_Cohort]:
        if isinstance(tally, PodSelection):
            return self._by_clue.under(tally.anchors(self._by_clue.count))
        return self._by_mark.under((tally,))
