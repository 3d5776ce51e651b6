"""Sets of pods that are given by namespaces and a selector, and an index to match the two.

With a thousand workloads, matching each selector against each shape would take a million tests. So
a shape is indexed under each of its labels, and a selection under one label that it demands. Only
those that meet under a key are matched in full.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from kubeling.machinery.selectors import Selector

T = TypeVar("T", bound=Hashable)

IndexKey = tuple[str | None, str, str]
"""A namespace, or None for any, and a label, or two empty strings for any."""


class PodSelection(NamedTuple):
    selector: Selector
    namespaces: frozenset[str] | None
    """None stands for all."""
    with_terminating: bool = True

    def has(self, namespace: str, labels: Mapping[str, str]) -> bool:
        in_scope = self.namespaces is None or namespace in self.namespaces
        return in_scope and self.selector.matches(labels)

    def rarest_keys(self, commonness: Callable[[IndexKey], int]) -> list[IndexKey]:
        """Index keys of which each selected pod has exactly one, as rare as can be found."""
        choices: list[tuple[str, Iterable[str]]] = [
            (key, dict.fromkeys(values))
            for key, operator, values in self.selector
            if operator in ("=", "In")
        ]
        spaces = (None,) if self.namespaces is None else self.namespaces
        alternatives = (
            [(space, key, value) for space in spaces for value in values]
            for key, values in choices or [("", ("",))]
        )
        return min(alternatives, key=lambda keys: sum(map(commonness, keys)))


def index_keys_of(namespace: str, labels: Mapping[str, str]) -> list[IndexKey]:
    """All keys under which a pod with these labels is indexed."""
    return [(space, *label) for space in (namespace, None) for label in (("", ""), *labels.items())]


class InvertedIndex(Generic[T]):
    """Items, each of which can be found under several keys."""

    def __init__(self) -> None:
        self._items: dict[Hashable, dict[T, None]] = {}
        self._keys: dict[T, Iterable[Hashable]] = {}

    def add(self, item: T, keys: Iterable[Hashable]) -> None:
        self._keys[item] = keys
        for key in keys:
            self._items.setdefault(key, {})[item] = None

    def discard(self, item: T) -> None:
        for key in self._keys.pop(item, ()):
            del self._items[key][item]
            if not self._items[key]:
                del self._items[key]

    def count(self, key: Hashable) -> int:
        return len(self._items.get(key, ()))

    def under(self, keys: Iterable[Hashable]) -> Iterator[T]:
        for key in keys:
            yield from self._items.get(key, ())
