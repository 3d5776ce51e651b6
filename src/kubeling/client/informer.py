"""An informer: a local copy of all objects of one resource, kept current by a watch.

A controller that asked the API server for its pods at every step would swamp it. So the pods are
listed once, and a watch then brings each change. Components read this copy, and register handlers
that hear of each change. They all share one informer for each resource. Indexes answer questions
such as "which pods are on this node?" without a pass over all of them.

The copy may lag behind the server, even behind a component's own writes. A controller that has just
created three pods may not see them yet, and must not create three more. `on_reaching` lets it wait
until the informer has caught up.

A watch that falls too far behind has to list again. `replace` then works out what was missed, so
that handlers hear of the same kinds of change as ever. The list and the watch themselves are the
client's job (`Client.follow`).

Upstream: `SharedIndexInformer`, in staging/src/k8s.io/client-go/tools/cache.
Differs: handlers are called at once, with no queue between, so they must be quick and must not
raise. There is no periodic resync, and an index is built on first use.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence

from kubeling.machinery.objects import Key, Object, key_of, labels_of, revision_of, uid_of
from kubeling.machinery.resources import Resource

Handler = Callable[[Object | None, Object | None], None]
"""Takes the old and the new object. The first is None on creation, the second on deletion."""
Indexer = Callable[[Object], Iterable[Hashable]]
"""Gives the values under which an object is to be found. The function itself names its index."""
_Index = dict[Hashable, dict[Key, None]]

_MOST_UNINDEXED = 10_000
_OBJECTS_BETWEEN_INDEXES = 200


def by_namespace(obj: Object) -> Iterable[Hashable]:
    return (obj["metadata"].get("namespace", ""),)


def by_label(obj: Object) -> Iterable[Hashable]:
    """Indexes an object under (namespace, key, value) for each of its labels."""
    namespace, _ = key_of(obj)
    return [(namespace, *label) for label in labels_of(obj).items()]


class Informer:
    """The objects that it hands out are shared, so nobody may change one.

    `on_large` is called at each change while it holds more than 10,000 objects.
    """

    def __init__(self, resource: Resource, on_large: Callable[[], None] = lambda: None) -> None:
        self.resource = resource
        self._on_large = on_large
        self.revision = 0
        """How far the copy has caught up with the store."""
        self._objects: dict[Key, Object] = {}
        self._indexes: dict[Indexer, _Index] = {}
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
        """Announces indexes, which are then built before that would hold up the event loop."""
        if len(self._objects) <= _MOST_UNINDEXED:
            self._expected += indexers
        else:
            for indexer in indexers:
                self._index(indexer)

    def count(self, indexer: Indexer, value: Hashable) -> int:
        """How many objects `find` would return."""
        return len(self._index(indexer).get(value, ()))

    def labelled(self, namespace: str, labels: Mapping[str, str]) -> list[Object]:
        """The objects of a namespace that have all of these labels, in key order."""
        if not labels:
            return self.find(by_namespace, namespace)
        entries = ((namespace, *label) for label in labels.items())
        rarest = min(entries, key=lambda entry: self.count(by_label, entry))
        found = self.find(by_label, rarest)
        if len(labels) == 1:
            return found
        return [obj for obj in found if labels.items() <= labels_of(obj).items()]

    def on_change(self, handler: Handler) -> None:
        """Registers a handler. It first hears of each object that is already here, as created."""
        self.handlers.append(handler)
        for obj in self._objects.values():
            handler(None, obj)

    def on_reaching(self, revision: int, wake: Callable[[], None]) -> None:
        """Calls `wake` once, at the next list or event that has this revision or a later one."""
        self._waiters.append((revision, wake))

    def replace(self, objects: Sequence[Object], revision: int) -> None:
        """Takes a full list, and tells the handlers how it differs from the copy."""
        listed = {key_of(obj): obj for obj in objects}
        for key in [key for key in self._objects if key not in listed]:
            self._set(key, None)
        for key, obj in listed.items():
            old = self._objects.get(key)
            if old and uid_of(old) != uid_of(obj):  # deleted and made again while nobody watched
                self._set(key, None)
            if not old or revision_of(old) != revision_of(obj):
                self._set(key, obj)
        self._reach(revision)

    def apply(self, obj: Object, deleted: bool) -> None:
        """Takes one event of the watch."""
        key = key_of(obj)
        if deleted and key not in self._objects:
            return
        self._set(key, None if deleted else obj)
        self._reach(revision_of(obj))

    def _index(self, indexer: Indexer) -> _Index:
        if indexer not in self._indexes:
            index = self._indexes[indexer] = {}
            for key, obj in self._objects.items():
                for entry in indexer(obj):
                    index.setdefault(entry, {})[key] = None
        return self._indexes[indexer]

    def _build_expected(self) -> None:
        """Builds the announced indexes some way apart, so that no one event pays for them all."""
        surplus = len(self._objects) - _MOST_UNINDEXED
        if self._expected and surplus > _OBJECTS_BETWEEN_INDEXES * len(self._indexes):
            self._index(self._expected.pop())

    def _set(self, key: Key, new: Object | None) -> None:
        """Changes the copy and its indexes first, so that a handler reads the new state."""
        old = self._objects.get(key)
        if new is None:
            del self._objects[key]
        else:
            self._objects[key] = new
        for indexer, index in self._indexes.items():
            before = tuple(indexer(old)) if old else ()
            after = tuple(indexer(new)) if new else ()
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


def _reindex(index: _Index, key: Key, old: Iterable[Hashable], new: Iterable[Hashable]) -> None:
    for entry in dict.fromkeys(old):
        del index[entry][key]
        if not index[entry]:
            del index[entry]
    for entry in new:
        index.setdefault(entry, {})[key] = None
