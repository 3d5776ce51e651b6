"""Scores nodes by how full they would be with a pod, and keeps the scores for the next pod.

Placing a pod changes one node. So for the next pod with the same requests, only that row is scored
again. NumPy is slow on a single row, so a formula must work on ints as well as on columns. That is
why formulas multiply by a comparison where other code would write `if`.

Upstream: `resourceAllocationScorer`, in pkg/scheduler/framework/plugins/noderesources.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar

import numpy as np

from kubeling.scheduler.framework import Plugin
from kubeling.scheduler.table.columns import Column, Rows
from kubeling.scheduler.table.tallies import Tally

_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")

Numbers = Any
"""A column, or one entry of it as an int. Formulas use only operators, which serve both."""
Usage = list[tuple[int, Numbers, Numbers]]
"""For each resource: its weight, how much is used once the pod is there, and the capacity."""


class ResourceScorer(Plugin):
    """A plugin whose score depends only on the pod's requests and on the node's own row."""

    _tallies: ClassVar[Mapping[str, Tally]] = {}
    """What to count as the use of a resource, if not the pods' requests for it."""

    def _formula(self, usage: Usage) -> Numbers:
        raise NotImplementedError

    def _tracked(self, wanted: Mapping[str, int], rows: Rows) -> Column:
        return self.table.track((self, *wanted.items()), partial(self._score, wanted))[rows]

    def _score(self, wanted: Mapping[str, int], rows: Rows | int) -> Numbers:
        usage: Usage = []
        is_one_row = isinstance(rows, int)
        read: Any = np.ndarray.item if is_one_row else np.ndarray.take
        for resource in self.args.scored:
            name = resource.name
            if name in _ALWAYS_SCORED or wanted.get(name):  # a GPU counts only if it is wanted
                held = read(self.table.tallies.column(self._tallies.get(name, name)), rows)
                capacity = read(self.nodes.allocatable(name), rows)
                excess = held + wanted.get(name, 0) - capacity
                used = capacity + excess * (excess < 0)  # at most the capacity
                usage.append((resource.weight or 1, used, capacity))
        if is_one_row and usage:
            return self._of_one_row(tuple(usage))
        return np.int64(self._formula(usage) if usage else rows * 0)

    @cached_property
    def _of_one_row(self) -> Callable[[Any], int]:
        """The formula with a cache, since nodes of one size go through the same few states."""
        return lru_cache(maxsize=1024)(lambda usage: int(self._formula(usage)))


def at_least_one(count: Numbers) -> Numbers:
    """Turns 0 into 1, to make a divisor."""
    return count + (count == 0)
