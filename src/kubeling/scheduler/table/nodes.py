"""What the Node objects say, as columns.

Labels and taints are no numbers, but few of their values are distinct. A `Facet` numbers those:
nodes in the zones a, b, a get the codes 1, 2, 1. A test then runs once for each zone, and indexing
by the codes spreads its answers over the nodes.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np

from kubeling.machinery.objects import Object, dig, labels_of
from kubeling.machinery.quantity import parse_quantity
from kubeling.machinery.selectors import Requirement
from kubeling.scheduler.table.columns import Column, LruCache, Mask, Rows
from kubeling.scheduler.table.shapes import as_integer

T = TypeVar("T")


class Facet:
    """One fact about every node, such as a label. Nodes that agree on it share a code.

    Code 0 stands for None, and for an empty row.
    """

    def __init__(self, read: Callable[[Object], Hashable], nodes: list[Object | None]) -> None:
        self._read = read
        self._known: dict[Any, int] = {None: 0}
        self.codes: Rows = np.fromiter(map(self._code, nodes), np.intp, len(nodes))

    def __len__(self) -> int:
        return len(self._known)

    @property
    def is_unique(self) -> bool:
        """Whether no two nodes have the same value."""
        return bool(np.bincount(self.codes)[1:].max(initial=0) < 2)

    def update(self, row: int, node: Object | None) -> None:
        self.codes[row] = self._code(node)

    def map(self, number: Callable[[Any], int]) -> Column:
        """For each node, a function of its value, or 0 if it has none."""
        numbers = [0 if value is None else number(value) for value in self._known]
        return np.array(numbers, np.int64)[self.codes]

    def where(self, holds: Callable[[Any], bool]) -> Mask:
        """The nodes that have a value for which the test holds."""
        return self.map(holds) > 0

    def among(self, values: Iterable[Hashable]) -> Mask:
        """The nodes that have one of these values."""
        wanted = np.zeros(len(self), np.bool_)
        wanted[[self._known[value] for value in values if value in self._known]] = True
        return wanted[self.codes]

    def sums(self, counts: Column, among: Mask) -> Column:
        """For each code, the sum over its nodes. A node without a value is in no domain."""
        sums = np.zeros(len(self), np.int64)
        rows = ((counts != 0) & among).nonzero()[0]  # most nodes of a large cluster have none
        np.add.at(sums, self.codes[rows], counts[rows])
        sums[0] = 0
        return sums

    def _code(self, node: Object | None) -> int:
        return self._known.setdefault(self._read(node), len(self._known)) if node else 0


class Nodes:
    """Gives each node's name a row, and makes columns from the Node objects.

    A row may be empty: it is spare, or pods are bound to a node that does not exist. `len` counts
    all rows, and `count` and `present` only those that have a node.
    """

    def __init__(self) -> None:
        self.objects: list[Object | None] = []
        self.rows: dict[str, int] = {}
        self.names: list[str] = []
        self.present: Mask = np.zeros(0, np.bool_)
        self.count = 0
        self.images: dict[str, dict[int, int]] = {}
        """The size of each image on the rows that have it."""
        self._free: list[int] = []
        self._order: Rows | None = None
        self._facets: LruCache[Facet] = LruCache()
        self._derived: LruCache[Any] = LruCache()

    def __len__(self) -> int:
        return len(self.objects)

    def at(self, row: int) -> Object:
        node = self.objects[row]
        assert node is not None
        return node

    def in_order(self, mask: Mask) -> Rows:
        """The rows of a mask by node name, since the order of the rows depends on history."""
        if self._order is None:
            self._order = np.array([self.rows[name] for name in sorted(self.rows)], np.intp)
        return self._order[mask[self._order]]

    def named(self, names: Iterable[str]) -> Mask:
        mask = np.zeros(len(self), np.bool_)
        mask[[self.rows[name] for name in names if name in self.rows]] = True
        return mask & self.present

    def facet(self, key: Hashable, read: Callable[[Object], Hashable]) -> Facet:
        """The facet that `read` gives, which is kept current under this key from now on."""
        return self._facets.fetch(key, lambda: Facet(read, self.objects))

    def label(self, key: str) -> Facet:
        return self.facet(("label", key), lambda node: labels_of(node).get(key))

    def has_label(self, key: str) -> Mask:
        return self.derive(("has", key), lambda: self.label(key).codes > 0)

    def on_every_node(self, key: str) -> bool:
        return self.derive(("all", key), lambda: self.count == int(self.has_label(key).sum()))

    def tells_apart(self, key: str) -> bool:
        """Whether no two nodes agree on a label, so that each is a domain of its own."""
        return self.derive(("apart", key), lambda: self.label(key).is_unique)

    def allocatable(self, resource: str) -> Column:
        def offered() -> Column:
            path = ("status", "allocatable", resource)
            offers = self.facet(path, lambda node: dig(node, *path))
            return offers.map(lambda text: as_integer(resource, parse_quantity(text)))

        return self.derive(("allocatable", resource), offered)

    def matching(self, requirements: Iterable[Requirement]) -> Mask:
        """The nodes whose labels meet all of the requirements."""
        mask = self.present
        for requirement in requirements:
            mask = mask & self._meeting(requirement)
        return mask

    def _meeting(self, requirement: Requirement) -> Mask:
        key, operator, values = requirement
        if operator in ("=", "In", "NotIn"):
            listed = self.label(key).among(values)
            return ~listed if operator == "NotIn" else listed
        if operator in ("Exists", "DoesNotExist"):
            return self.has_label(key) if operator == "Exists" else ~self.has_label(key)
        return self.label(key).where(lambda value: requirement.matches({key: value}))

    def derive(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Computes a value from the nodes once, and keeps it under this key until one changes."""
        derived: T = self._derived.fetch(key, compute)
        return derived

    def claim_row(self, name: str) -> int:
        """The row of this name. A new name gets a spare one."""
        if name not in self.rows:
            if not self._free:
                self._grow()
            row = self.rows[name] = self._free.pop()
            self.names[row] = name
            self._order = None
        return self.rows[name]

    def free_row(self, row: int) -> None:
        del self.rows[self.names[row]]
        self._free.append(row)
        self._order = None

    def put(self, row: int, node: Object | None) -> None:
        old = self.objects[row]
        self.objects[row] = node
        self.count += (node is not None) - (old is not None)
        self.present[row] = node is not None
        self._derived.clear()
        for key, facet in list(self._facets.values.items()):
            facet.update(row, node)
            if len(facet) > 2 * len(self):  # most of its values belong to nodes that are gone
                del self._facets.values[key]
        for image in _images(old):
            del self.images[image][row]
            if not self.images[image]:
                del self.images[image]
        for image, size in _images(node).items():
            self.images.setdefault(image, {})[row] = size

    def _grow(self) -> None:
        extra = max(8, len(self) // 8)
        self._free += reversed(range(len(self), len(self) + extra))
        self.objects += [None] * extra
        self.names += [""] * extra
        self.present = np.append(self.present, np.zeros(extra, np.bool_))
        self._facets.clear()
        self._derived.clear()


def _images(node: Object | None) -> dict[str, int]:
    images = dig(node, "status", "images", default=())
    return {name: each.get("sizeBytes", 0) for each in images for name in each.get("names") or ()}
