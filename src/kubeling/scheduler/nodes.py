"""The nodes as columns of integers, so that a plugin judges them all in one operation."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from kubeling.model.objects import EMPTY, Object, controller_of, name_of, uid_of
from kubeling.model.pods import Amounts, amounts, pod_requests

T = TypeVar("T")
Column = NDArray[np.int64]
Mask = NDArray[np.bool_]

_LARGEST = 2**50  # leaves room to sum a node's pods, and to multiply by a score


def as_integers(wanted: Amounts) -> dict[str, int]:
    """CPU in thousandths, all else in whole units."""
    return {n: min(q.milli if n == "cpu" else q.value, _LARGEST) for n, q in wanted.items()}


class Nodes:
    """Rows are in name order. A change to a node makes a new table; pods are counted in place."""

    def __init__(self, nodes: list[Object]) -> None:
        self.objects = sorted(nodes, key=name_of)
        self._rows = {name_of(node): row for row, node in enumerate(self.objects)}
        self._placed: dict[str, tuple[int, dict[Hashable, int]]] = {}
        self._totals: dict[Hashable, Column] = {}
        self._derived: dict[Hashable, object] = {}

    def __len__(self) -> int:
        return len(self.objects)

    def allocatable(self, resource: str) -> Column:
        def offered(node: Object) -> int:
            offers = amounts(node["status"].get("allocatable", EMPTY))
            return as_integers(offers).get(resource, 0)

        return self.derive(("allocatable", resource), lambda: self.column(offered))

    def requested(self, resource: str) -> Column:
        return self._total(resource)

    def siblings(self, owner_uid: str) -> Column:
        """How many pods of one controller each node has."""
        return self._total(("owner", owner_uid))

    def column(self, read: Callable[[Object], int]) -> Column:
        return np.fromiter(map(read, self.objects), np.int64, len(self))

    def where(self, key: Hashable, holds: Callable[[Object], bool]) -> Mask:
        """A test of each Node object, worked out once for each key."""
        return self.derive(key, lambda: self.column(holds).astype(np.bool_))

    def derive(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._derived:
            self._derived[key] = compute()
        return self._derived[key]  # type: ignore[return-value]

    def place(self, pod: Object, node: str) -> None:
        self.remove(pod)
        if (row := self._rows.get(node)) is None:
            return
        counts: dict[Hashable, int] = {"pods": 1}
        counts.update(as_integers(pod_requests(pod["spec"])).items())
        if owner := controller_of(pod):
            counts["owner", owner["uid"]] = 1
        self._placed[uid_of(pod)] = row, counts
        for key, count in counts.items():
            self._totals.setdefault(key, self._total(key))[row] += count

    def remove(self, pod: Object) -> None:
        row, counts = self._placed.pop(uid_of(pod), (0, {}))
        for key, count in counts.items():
            if key in self._totals:
                self._totals[key][row] -= count
                if not self._totals[key].any():
                    del self._totals[key]

    def _total(self, key: Hashable) -> Column:
        return self._totals[key] if key in self._totals else np.zeros(len(self), np.int64)
