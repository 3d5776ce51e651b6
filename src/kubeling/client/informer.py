"""An indexed copy of one resource, kept current by a watch, that all parts share."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence

from kubeling.machinery.objects import (
    Key,
    Object,
    key_of,
    labels_of,
    namespace_of,
    revision_of,
    uid_of,
)
from kubeling.machinery.resources import Resource

Handler = Callable[[Object | None, Object | None], None]
"""Takes the old and the new object. The first is None on creation, the second on deletion."""
Indexer = Callable[[Object], Iterable[Hashable]]

_MOST_UNINDEXED, _OBJECTS_BETWEEN_INDEXES = 10_000, 200


def by_namespace(obj: Object) -> Iterable[Hashable]:
    return (namespace_of(obj),)


def by_label(obj: Object) -> Iterable[Hashable]:
    namespace = namespace_of(obj)
    return [(namespace, *label) for label in labels_of(obj).items()]


class Informer:
    def __init__(self, resource: Resource, on_large: Callable[[], None] = lambda: None) -> None:
        self.resource = resource
        self._on_large = on_large
        self.revision = 0
        self._objects: dict[Key, Object] = {}
        self._indexes: dict[Indexer, dict[Hashable, dict[Key, None]]] = {}
        self._expected: list[Indexer] = []
        self.handlers: list[Handler] = []
        self._waiters: list[tuple[int, Callable[[], None]]] = []

    def get(self, key: Key) -> Object | None:
        return self._objects.get(key)

    def all(self) -> Collection[Object]:
        return self._objects.values()

    def find(self, indexer: Indexer, value: Hashable) -> list[Object]:
        """The objects for which the indexer gives this value, in key order.

        The index is built on first use. The order does not depend on history, so that a fork,
        whose informers start afresh, decides as its parent does.
        """
        return [self._objects[key] for key in sorted(self._index(indexer).get(value, ()))]

    def unordered(self, indexer: Indexer, value: Hashable) -> list[Object]:
        """As `find`, but quicker, for a caller whose result no order can change."""
        return list(map(self._objects.__getitem__, self._index(indexer).get(value, ())))

    def expect(self, *indexers: Indexer) -> None:
        """Has these built before there are so many objects that it would hold the event loop."""
        if len(self._objects) <= _MOST_UNINDEXED:
            self._expected += indexers
        else:
            for indexer in indexers:
                self._index(indexer)

    def count(self, indexer: Indexer, value: Hashable) -> int:
        return len(self._index(indexer).get(value, ()))

    def labelled(self, namespace: str, labels: Mapping[str, str]) -> list[Object]:
        """Those that have all of these labels. Only the bearers of the rarest are looked at."""
        if not labels:
            return self.find(by_namespace, namespace)
        entries = ((namespace, *label) for label in labels.items())
        found = self.find(by_label, min(entries, key=lambda entry: self.count(by_label, entry)))
        if len(labels) == 1:
            return found
        return [obj for obj in found if labels.items() <= labels_of(obj).items()]

    def on_change(self, handler: Handler) -> None:
        """The handler also hears of the objects that are already here."""
        self.handlers.append(handler)
        for obj in self._objects.values():
            handler(None, obj)

    def on_reaching(self, revision: int, wake: Callable[[], None]) -> None:
        self._waiters.append((revision, wake))

    def replace(self, objects: Sequence[Object], revision: int) -> None:
        listed = {key_of(obj): obj for obj in objects}
        for key in [key for key in self._objects if key not in listed]:
            self._set(key, None)
        for key, obj in listed.items():
            old = self._objects.get(key)
            if old and uid_of(old) != uid_of(obj):
                self._set(key, None)
            if not old or revision_of(old) != revision_of(obj):
                self._set(key, obj)
        self._reach(revision)

    def apply(self, obj: Object, deleted: bool) -> None:
        key = key_of(obj)
        if deleted and key not in self._objects:
            return
        self._set(key, None if deleted else obj)
        self._reach(revision_of(obj))

    def _index(self, indexer: Indexer) -> dict[Hashable, dict[Key, None]]:
        if indexer not in self._indexes:
            index = self._indexes[indexer] = {}
            for key, obj in self._objects.items():
                for entry in indexer(obj):
                    index.setdefault(entry, {})[key] = None
        return self._indexes[indexer]

    def _build_expected(self) -> None:
        surplus = len(self._objects) - _MOST_UNINDEXED
        if self._expected and surplus > _OBJECTS_BETWEEN_INDEXES * len(self._indexes):
            self._index(self._expected.pop())

    def _set(self, key: Key, new: Object | None) -> None:
        old = self._objects.get(key)
        if new is None:
            del self._objects[key]
        else:
            self._objects[key] = new
        for indexer, index in self._indexes.items():
            before, after = tuple(indexer(old) if old else ()), tuple(indexer(new) if new else ())
            if before != after:
                _reindex(index, key, before, after)
        if len(self._objects) > _MOST_UNINDEXED:
            self._build_expected()
            self._on_large()
        for handler in self.handlers:
            handler(old, new)

    def _reach(self, revision: int) -> None:
        self.revision = revision
        if not self._waiters:
            return
        waiters, self._waiters = self._waiters, []
        for wanted, wake in waiters:
            if wanted <= revision:
                wake()
            else:
                self._waiters.append((wanted, wake))


def _reindex(
    index: dict[Hashable, dict[Key, None]],
    key: Key,
    before: Iterable[Hashable],
    after: Iterable[Hashable],
) -> None:
    for entry in dict.fromkeys(before):
        del index[entry][key]
        if not index[entry]:
            del index[entry]
    for entry in after:
        index.setdefault(entry, {})[key] = None
