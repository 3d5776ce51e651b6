"""The published state of a store, in memory: objects, their recent history, and who watches."""

import logging
import sys
from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Callable, Mapping
from itertools import takewhile
from typing import NamedTuple

from kubeling.machinery.objects import EMPTY, Key, Object, key_of, revision_of, uid_of

HISTORY = 10_000
"""How many changes each table remembers, for watches that resume and for later pages of a list."""
HISTORY_BYTES = 64 * 2**20
"""Of large objects it remembers fewer."""
LASTING_HISTORY, STALE_REVISIONS = 1000, 100_000
"""Beyond the latest changes, it forgets those that the whole store has left far behind. Otherwise
a table that changes slowly would keep memory growing for hours."""

Interest = tuple[str, str]
"""A field and the value that it has in all objects that a watcher wants."""
INDEXED_FIELDS = ("metadata.name", "spec.nodeName", "metadata.namespace")
EVERY_OBJECT: Interest = ("", "")

_log = logging.getLogger(__name__)


class Compacted(Exception):
    """The history no longer reaches back to that revision."""


class Change(NamedTuple):
    revision: int
    old: Object | None
    obj: Object
    deleted: bool
    size: int = 0
    """Of the object as stored, if the store encodes it."""


class Author(NamedTuple):
    user: str
    manager: str
    time: float


Listener = Callable[[Change], None]


class Table:
    """The objects of one resource."""

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        """The oldest revision that can still be read or watched from."""
        self.authors: dict[int, Author] = {}
        """Of the revisions in the history that were written through this process."""
        self._namespaces: dict[str, dict[str, Object]] = {}
        self._sorted_names: dict[str, list[str]] = {}
        self._history: deque[Change] = deque()
        self._history_bytes = 0
        self._listeners: dict[Interest, dict[Listener, None]] = {}
        self._compaction_listeners: dict[Callable[[], None], None] = {}

    def __len__(self) -> int:
        return sum(map(len, self._namespaces.values()))

    @property
    def is_empty(self) -> bool:
        return not self._namespaces

    @property
    def remembered(self) -> int:
        return len(self._history)

    def get(self, key: Key) -> Object | None:
        return self._namespaces.get(key[0], EMPTY).get(key[1])

    def named(self, namespace: str = "") -> Mapping[str, Object]:
        """A live view of one namespace, or of a cluster-scoped resource. Do not await over it."""
        return self._namespaces.get(namespace, EMPTY)

    def scan(
        self, namespace: str = "", after: Key | None = None, at: int = 0, limit: int = sys.maxsize
    ) -> list[Object]:
        """In etcd's key order, as things stand or stood at a revision."""
        undone: dict[str, dict[str, Object | None]] = {}
        for change in reversed(self.changes_since(at)) if at else ():
            space, name = key_of(change.obj)
            undone.setdefault(space, {})[name] = change.old
        found: list[Object] = []
        spaces = [namespace] if namespace else sorted({*self._namespaces, *undone}, key=_prefix)
        for space in spaces:
            if len(found) >= limit or (after and _prefix(space) < _prefix(after[0])):
                continue
            last = after[1] if after and after[0] == space else ""
            objects, past = self.named(space), undone.get(space, EMPTY)
            names = self._sorted_names.get(space, [])
            start = bisect_right(names, last)
            names = names[start : start + limit + len(past)]
            if past:
                names = sorted(dict.fromkeys([*names, *(name for name in past if name > last)]))
                found += filter(None, map(past.get, names, map(objects.get, names)))
            else:
                found += map(objects.__getitem__, names)
        del found[limit:]
        return found

    def changes_since(self, revision: int) -> list[Change]:
        if revision < self.horizon:
            raise Compacted
        return list(takewhile(lambda c: c.revision > revision, reversed(self._history)))[::-1]

    def listen(self, listener: Listener, interest: Interest = EVERY_OBJECT) -> Callable[[], None]:
        """Calls the listener within each publication, until the returned function is called."""
        self._listeners.setdefault(interest, {})[listener] = None

        def stop() -> None:
            listeners = self._listeners.get(interest, {})
            listeners.pop(listener, None)
            if not listeners:
                self._listeners.pop(interest, None)

        return stop

    def audience(self, interest: Interest) -> int:
        return len(self._listeners.get(interest, ()))

    def load(self, namespaces: dict[str, dict[str, Object]]) -> None:
        """Starts with these objects, and with no history of them."""
        self._namespaces = namespaces
        self._sorted_names = {space: sorted(objects) for space, objects in namespaces.items()}

    def place(self, key: Key, obj: Object | None) -> None:
        """Sets an object with no history and no word to anybody."""
        namespace, name = key
        objects = self._namespaces.setdefault(namespace, {})
        names = self._sorted_names.setdefault(namespace, [])
        if obj is not None:
            if name not in objects:
                insort(names, name)
            objects[name] = obj
            return
        del objects[name], names[bisect_left(names, name)]
        if not objects:
            del self._namespaces[namespace], self._sorted_names[namespace]

    def apply(self, key: Key, change: Change) -> None:
        self.place(key, None if change.deleted else change.obj)
        self._history.append(change)
        self._history_bytes += change.size
        while self._remembers_too_much():
            oldest = self._history.popleft()
            self.horizon, self._history_bytes = oldest.revision, self._history_bytes - oldest.size
            self.authors.pop(self.horizon, None)
        for listener in self._interested(key, change):
            try:
                listener(change)
            except Exception:
                _log.exception("a watcher failed on a change to %s", "/".join(key))

    def become(self, other: "Table") -> None:
        """Skips ahead to the other's objects. Listeners hear of each difference."""
        for old in self.scan():
            new = other.get(key := key_of(old))
            if not new or uid_of(new) != uid_of(old):
                self.apply(key, Change(other.horizon, old, with_revision(old, other.horizon), True))
        for new in sorted(other.scan(), key=revision_of):
            known = self.get(key := key_of(new))
            if not known or revision_of(known) != revision_of(new):
                self.apply(key, Change(revision_of(new), known, new, False))
        self.compact(other.horizon)

    def forget_history(self, revision: int) -> None:
        """The revision is the store's latest."""
        self._history.clear()
        self.authors.clear()
        self.horizon, self._history_bytes = revision, 0

    def compact(self, revision: int) -> None:
        """Forgets all history, and ends the watches that are under way too."""
        self.forget_history(revision)
        for listener in list(self._compaction_listeners):
            listener()

    def on_compaction(self, listener: Callable[[], None]) -> Callable[[], None]:
        self._compaction_listeners[listener] = None
        return lambda: self._compaction_listeners.pop(listener, None)

    def copy(self) -> "Table":
        twin = Table(self.horizon)
        twin._namespaces = {space: dict(objects) for space, objects in self._namespaces.items()}
        twin._history, twin.authors = self._history.copy(), self.authors.copy()
        twin._history_bytes = self._history_bytes
        twin._sorted_names = {space: list(names) for space, names in self._sorted_names.items()}
        return twin

    def _remembers_too_much(self) -> bool:
        history = self._history
        if len(history) > HISTORY or self._history_bytes > HISTORY_BYTES:
            return True
        return (
            len(history) > LASTING_HISTORY
            and history[-1].revision - history[0].revision > STALE_REVISIONS
        )

    def _interested(self, key: Key, change: Change) -> list[Listener]:
        listeners = self._listeners
        found = [*listeners.get(EVERY_OBJECT, ())]
        if len(listeners) > bool(found):
            found += listeners.get(("metadata.namespace", key[0]), ())
            found += listeners.get(("metadata.name", key[1]), ())
            node = _node_of(change.obj)
            if change.old and (former := _node_of(change.old)) != node:
                found += listeners.get(("spec.nodeName", former), ())
            found += listeners.get(("spec.nodeName", node), ())
        return found


def _node_of(obj: Object) -> str:
    spec = obj.get("spec")
    return str(spec.get("nodeName") or "") if type(spec) is dict else ""


def _prefix(namespace: str) -> str:
    return namespace + "/"


class WatchCache:
    def __init__(self, revision: int = 1) -> None:
        self.revision = revision
        self._opened_at = revision
        self._tables: dict[str, Table] = {}
        self._listeners: dict[Listener, None] = {}
        self._gap_listeners: dict[Callable[[], None], None] = {}

    def table(self, name: str) -> Table:
        if name not in self._tables:
            self._tables[name] = Table(self._opened_at)
        return self._tables[name]

    def publish(
        self, name: str, key: Key, obj: Object, revision: int, deleted: bool, size: int = 0
    ) -> Object:
        table, stamped = self.table(name), with_revision(obj, revision)
        self.revision = revision
        change = Change(revision, table.get(key), stamped, deleted, size)
        table.apply(key, change)
        for listener in self._listeners:
            listener(change)
        return stamped

    def listen(self, listener: Listener) -> Callable[[], None]:
        """The listener hears of changes to all tables, until the returned function is called."""
        self._listeners[listener] = None
        return lambda: self._listeners.pop(listener, None)

    def on_gap(self, listener: Callable[[], None]) -> Callable[[], None]:
        """For those who must hear every change or none. Returns the function that ends this."""
        self._gap_listeners[listener] = None
        return lambda: self._gap_listeners.pop(listener, None)

    def become(self, other: "WatchCache") -> None:
        """Skips ahead, when the changes that lie between are lost."""
        for listener in list(self._gap_listeners):
            listener()
        self.revision = self._opened_at = other.revision
        for name in sorted({*self._tables, *other._tables}):
            self.table(name).become(other.table(name))

    def copy(self) -> "WatchCache":
        """Shares the objects, which never change, and nothing else."""
        twin = WatchCache(self._opened_at)
        twin.revision = self.revision
        twin._tables = {name: table.copy() for name, table in self._tables.items()}
        return twin


def with_revision(obj: Object, revision: int) -> Object:
    return obj | {"metadata": obj["metadata"] | {"resourceVersion": str(revision)}}
