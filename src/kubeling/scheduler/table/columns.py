"""The three kinds of array that the table deals in, and a bounded cache to keep them in."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")

Column = NDArray[np.int64]
"""A number for each row."""
Mask = NDArray[np.bool_]
"""A set of nodes, as a truth value for each row."""
Rows = NDArray[np.intp]
"""A list of nodes, as their row numbers. `column[rows]` picks their entries."""

_MOST_KEPT = 512


class LruCache(Generic[T]):
    """Forgets the value that has gone unused for longest, and tells `on_forget` its key."""

    def __init__(self, on_forget: Callable[[Any], None] = lambda key: None) -> None:
        self.values: OrderedDict[Hashable, T] = OrderedDict()
        self._on_forget = on_forget

    def fetch(self, key: Hashable, make: Callable[[], T]) -> T:
        try:
            self.values.move_to_end(key)
        except KeyError:
            self.values[key] = make()
            if len(self.values) > _MOST_KEPT:
                self._on_forget(self.values.popitem(last=False)[0])
        return self.values[key]

    def clear(self) -> None:
        while self.values:
            self._on_forget(self.values.popitem()[0])
