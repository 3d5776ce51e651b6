"""The table as a filter sees it: perhaps with some pods supposed to have come or gone.

A supposed pod counts only while its own node is being judged. So one pass over the columns
answers a different "what if" for every node, for nominated pods and for victims alike.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from kubeling.scheduler.table.columns import Column, Mask
from kubeling.scheduler.table.shapes import PodShape
from kubeling.scheduler.table.table import NodeTable, Resident
from kubeling.scheduler.table.tallies import Tally, amount_in
from kubeling.scheduler.table.terms import Term


class Supposition:
    """Each pod has a sign: 1 if it has come, -1 if it has gone, and 0 to leave it as it is."""

    def __init__(self, pods: Sequence[Resident], sign: int) -> None:
        self.pods = pods
        self.rows = np.array([pod.row for pod in pods], np.intp)
        self.signs = np.full(len(pods), sign, np.int64)
        self.shapes: dict[PodShape, int] = {}
        codes = [self.shapes.setdefault(pod.shape, len(self.shapes)) for pod in pods]
        self._codes = np.array(codes, np.intp)
        self._amounts: dict[Tally, Column] = {}

    def amounts(self, tally: Tally) -> Column:
        if tally not in self._amounts:
            by_shape = np.array([amount_in(tally, shape) for shape in self.shapes], np.int64)
            self._amounts[tally] = by_shape[self._codes]
        return self._amounts[tally] * self.signs

    def on(self, row: int, sign: int) -> list[Resident]:
        found = np.flatnonzero((self.rows == row) & (self.signs == sign))
        return [self.pods[index] for index in found.tolist()]


class TableView:
    def __init__(self, table: NodeTable, *suppositions: Supposition) -> None:
        self.table = table
        self.suppositions = suppositions

    def count(self, tally: Tally) -> Column:
        counts, change = self.table.tallies.column(tally), self.change(tally)
        return counts if change is None else counts + change

    def change(self, tally: Tally) -> Column | None:
        if not self.suppositions:
            return None
        change = np.zeros(len(self.table.nodes), np.int64)
        for supposition in self.suppositions:
            np.add.at(change, supposition.rows, supposition.amounts(tally))
        return change

    def count_in_domain(self, tally: Tally, topology_key: str) -> Column:
        """For each node, over all nodes that agree with it on a label; 0 if it lacks the label."""
        nodes = self.table.nodes
        if nodes.tells_apart(topology_key):
            return self.count(tally) * nodes.has_label(topology_key)
        domains, change = nodes.label(topology_key), self.change(tally)
        counts = domains.sums(self.table.tallies.column(tally), nodes.present)[domains.codes]
        return counts if change is None else counts + change * (domains.codes > 0)

    def count_anywhere(self, tally: Tally, nodes: Mask) -> Column:
        """Over all of these nodes. It differs from row to row only by what is supposed there."""
        total = np.full(len(nodes), self.table.tallies.column(tally)[nodes].sum())
        change = self.change(tally)
        return total if change is None else total + change

    def terms_near(self, shape: PodShape) -> Iterator[Term]:
        """Those of other pods that may cover a pod of this shape, each once."""
        terms = dict.fromkeys(self.table.tallies.terms_near(shape))
        for supposition in self.suppositions:
            for other in supposition.shapes:
                terms.update(dict.fromkeys(other.terms))
        return iter(terms)

    def residents(self, row: int) -> list[Resident]:
        gone = {pod for each in self.suppositions for pod in each.on(row, -1)}
        come = [pod for each in self.suppositions for pod in each.on(row, 1)]
        return [pod for pod in self.table.on_row[row].values() if pod not in gone] + come
