"""The table as a filter sees it: perhaps with some pods imagined to have come or gone.

Preemption asks "would the pod fit on this node without these victims?", and a nomination asks
"would it fit with that pod there too?". A filter need not know of either: it reads its counts
through a view, which adds the difference.

An imagined change counts only while its own node is being judged. So one pass over the columns
answers a different question for every node.

Upstream: `AddPod` and `RemovePod` of `PreFilterExtensions`, in
pkg/scheduler/framework/interface.go, which work on a copy of one node's state.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from kubeling.scheduler.table.columns import Column, Mask
from kubeling.scheduler.table.shapes import PodShape
from kubeling.scheduler.table.table import NodeTable, PlacedPod
from kubeling.scheduler.table.tallies import Tally, amount_in
from kubeling.scheduler.table.terms import Term


class WhatIf:
    """Pods with a sign each: 1 if it has come, -1 if it has gone, and 0 to leave it as it is."""

    def __init__(self, pods: Sequence[PlacedPod], sign: int) -> None:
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

    def on(self, row: int, sign: int) -> list[PlacedPod]:
        found = np.flatnonzero((self.rows == row) & (self.signs == sign))
        return [self.pods[index] for index in found.tolist()]


class TableView:
    def __init__(self, table: NodeTable, *what_ifs: WhatIf) -> None:
        self.table = table
        self.what_ifs = what_ifs

    def count(self, tally: Tally) -> Column:
        """A tally for each node, with the what-ifs counted in."""
        counts = self.table.tallies.column(tally)
        delta = self.delta(tally)
        return counts if delta is None else counts + delta

    def delta(self, tally: Tally) -> Column | None:
        """What the what-ifs add to a tally on each row. None if there are none."""
        if not self.what_ifs:
            return None
        delta = np.zeros(len(self.table.nodes), np.int64)
        for what_if in self.what_ifs:
            np.add.at(delta, what_if.rows, what_if.amounts(tally))
        return delta

    def count_in_domain(self, tally: Tally, topology_key: str) -> Column:
        """For each node, the sum over all that agree with it on a label; 0 if it lacks that."""
        nodes = self.table.nodes
        if nodes.tells_apart(topology_key):
            return self.count(tally) * nodes.has_label(topology_key)
        domains, delta = nodes.label(topology_key), self.delta(tally)
        counts = domains.sums(self.table.tallies.column(tally), nodes.present)[domains.codes]
        return counts if delta is None else counts + delta * (domains.codes > 0)

    def count_anywhere(self, tally: Tally, nodes: Mask) -> Column:
        """The sum over all of these nodes. It differs from row to row only by the what-ifs."""
        total = np.full(len(nodes), self.table.tallies.column(tally)[nodes].sum())
        delta = self.delta(tally)
        return total if delta is None else total + delta

    def terms_near(self, shape: PodShape) -> Iterator[Term]:
        """The affinity terms of other pods that may select a pod of this shape, each once."""
        terms = dict.fromkeys(self.table.tallies.terms_near(shape))
        for what_if in self.what_ifs:
            for other in what_if.shapes:
                terms.update(dict.fromkeys(other.terms))
        return iter(terms)

    def pods(self, row: int) -> list[PlacedPod]:
        """The pods on a node, as the what-ifs would have it."""
        gone = {pod for each in self.what_ifs for pod in each.on(row, -1)}
        come = [pod for each in self.what_ifs for pod in each.on(row, 1)]
        return [pod for pod in self.table.on_row[row].values() if pod not in gone] + come
