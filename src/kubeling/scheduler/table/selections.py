"""Sets of pods that are given by namespaces and labels, and an index to find them by a pod."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from kubeling.machinery.selectors import Selector

T = TypeVar("T", bound=Hashable)

Clue = tuple[str | None, str, str]
"""A namespace, or None for any, and a label, or two empty strings for any."""


class PodSelection(NamedTuple):
    selector: Selector
    namespaces: frozenset[str] | None
    """None stands for all."""
    with_terminating: bool = True

    def has(self, namespace: str, labels: Mapping[str, str]) -> bool:
        in_scope = self.namespaces is None or namespace in self.namespaces
        return in_scope and self.selector.matches(labels)

    def anchors(self, commonness: Callable[[Clue], int]) -> list[Clue]:
        """The rarest clues of which each pod in the selection has exactly one."""
        choices: list[tuple[str, Iterable[str]]] = [
            (key, dict.fromkeys(values))
            for key, operator, values in self.selector
            if operator in ("=", "In")
        ]
        spaces = (None,) if self.namespaces is None else self.namespaces
        return min(
            (
                [(space, key, value) for space in spaces for value in values]
                for key, values in choices or [("", ("",))]
            ),
            key=lambda clues: sum(map(commonness, clues)),
        )


def clues_of(namespace: str, labels: Mapping[str, str]) -> list[Clue]:
    return [(space, *label) for space in (namespace, None) for label in (("", ""), *labels.items())]


class Postings(Generic[T]):
    """Items, each filed under several headings."""

    def __init__(self) -> None:
        self._items: dict[Hashable, dict[T, None]] = {}
        self._headings: dict[T, Iterable[Hashable]] = {}

    def add(self, item: T, headings: Iterable[Hashable]) -> None:
        self._headings[item] = headings
        for heading in headings:
            self._items.setdefault(heading, {})[item] = None

    def discard(self, item: T) -> None:
        for heading in self._headings.pop(item, ()):
            del self._items[heading][item]
            if not self._items[heading]:
                del self._items[heading]

    def count(self, heading: Hashable) -> int:
        return len(self._items.get(heading, ()))

    def under(self, headings: Iterable[Hashable]) -> Iterator[T]:
        for heading in headings:
            yield from self._items.get(heading, ())
