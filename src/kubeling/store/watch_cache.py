"""What a store has published, in memory: the objects, their recent changes, and who watches.

A client lists pods, is told "this is revision 42", and then watches from 42. A pod may change
between the two requests, and the client must not miss that. So each resource has a `Table`, which
keeps its latest changes as well as its objects. A watch first gets `changes_since(42)`, and then
hears of each new change as it is published. No `await` lies between changing a table and calling
its listeners, so nobody can read a state whose change the listeners have not been given.

The history also serves paged lists. Every page must show the revision of the first, so `scan`
undoes the changes made since. History is bounded. A client that asks for a revision from before it
gets `Compacted`, which is HTTP's 410 Gone, and must list again.

Upstream: `watchCache` and `Cacher`, in staging/src/k8s.io/apiserver/pkg/storage/cacher.
Differs: the history is bounded by count and size, where upstream's grows and shrinks to hold about
75 seconds. No read falls through to the store behind the cache.
"""

import logging
import sys
from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from typing import NamedTuple

from kubeling.machinery.objects import EMPTY, Key, Object, key_of, revision_of, uid_of

HISTORY = 10_000
"""How many changes each table remembers, for watches that resume and for later pages of a list."""
HISTORY_BYTES = 64 * 2**20
"""How many bytes of changed objects it remembers, so that large objects take no more."""
LASTING_HISTORY, STALE_REVISIONS = 1000, 100_000
"""Beyond its latest 1,000 changes, a table forgets those that are 100,000 revisions old. Otherwise
one that changes slowly would keep memory growing for hours."""

Interest = tuple[str, str]
"""A field and the value that it has in all objects that a watcher wants. Each kubelet watches only
its node's pods, so a change to a pod calls one of them, and not thousands."""
INDEXED_FIELDS = ("metadata.name", "spec.nodeName", "metadata.namespace")
EVERY_OBJECT: Interest = ("", "")

_log = logging.getLogger(__name__)


class Compacted(Exception):
    """The history no longer reaches back to that revision."""


class Change(NamedTuple):
    """One write, as watchers see it. `old` is None for a creation."""

    revision: int
    old: Object | None
    obj: Object
    """For a deletion, the object's last state."""
    deleted: bool
    size: int = 0
    """The bytes of the object as stored, or 0 if the store does not encode it."""


class Author(NamedTuple):
    """Who made a write, and when. `kubeling history` shows it."""

    user: str
    manager: str
    time: float


Listener = Callable[[Change], None]


class Table:
    """The objects of one resource, by namespace and name, with their history and listeners."""

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        """The oldest revision that can still be read or watched from."""
        self.authors: dict[int, Author] = {}
        """By revision, for the changes in the history that were written through this process."""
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
    def history_length(self) -> int:
        return len(self._history)

    def get(self, key: Key) -> Object | None:
        return self._namespaces.get(key[0], EMPTY).get(key[1])

    def named(self, namespace: str = "") -> Mapping[str, Object]:
        """One namespace's objects by name. The view is live, so do not await while reading it."""
        return self._namespaces.get(namespace, EMPTY)

    def scan(
        self, namespace: str = "", after: Key | None = None, at: int = 0, limit: int = sys.maxsize
    ) -> list[Object]:
        """Lists the objects in etcd's key order, which is the order of Kubernetes' own lists.

        With no namespace it lists all. `after` is the last key of the previous page. With `at`,
        objects are as they stood at that revision, or else Compacted is raised.
        """
        # What each object that has changed since then was, or None if it did not exist.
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
            found += self._scan_namespace(space, last, limit, undone.get(space, EMPTY))
        del found[limit:]
        return found

    def _scan_namespace(self, space: str, last: str, limit: int, past: Object) -> Iterable[Object]:
        objects, names = self.named(space), self._sorted_names.get(space, [])
        start = bisect_right(names, last)
        names = names[start : start + limit + len(past)]  # some may not have existed then
        if not past:
            return map(objects.__getitem__, names)
        names = sorted(dict.fromkeys([*names, *(name for name in past if name > last)]))
        return filter(None, map(past.get, names, map(objects.get, names)))

    def changes_since(self, revision: int) -> list[Change]:
        """The changes after a revision, oldest first. Raises Compacted if some are forgotten."""
        if revision < self.horizon:
            raise Compacted
        newest_first = takewhile(lambda change: change.revision > revision, reversed(self._history))
        return list(newest_first)[::-1]

    def listen(self, listener: Listener, interest: Interest = EVERY_OBJECT) -> Callable[[], None]:
        """Calls the listener with each change as it is published. Returns what stops that."""
        self._listeners.setdefault(interest, {})[listener] = None

        def stop() -> None:
            listeners = self._listeners.get(interest, {})
            listeners.pop(listener, None)
            if not listeners:
                self._listeners.pop(interest, None)

        return stop

    def listener_count(self, interest: Interest) -> int:
        """How many listeners have exactly this interest."""
        return len(self._listeners.get(interest, ()))

    def load(self, namespaces: dict[str, dict[str, Object]]) -> None:
        """Starts with these objects, and with no history of them."""
        self._namespaces = namespaces
        self._sorted_names = {space: sorted(objects) for space, objects in namespaces.items()}

    def place(self, key: Key, obj: Object | None) -> None:
        """Sets an object, or removes it for None, without any history or listener knowing."""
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
        """Makes a change, adds it to the history, and tells the listeners."""
        self.place(key, None if change.deleted else change.obj)
        self._history.append(change)
        self._history_bytes += change.size
        while self._remembers_too_much():
            oldest = self._history.popleft()
            self.horizon = oldest.revision
            self._history_bytes -= oldest.size
            self.authors.pop(self.horizon, None)
        for listener in self._interested(key, change):
            try:
                listener(change)
            except Exception:  # the write is durable, and the other listeners must hear of it
                _log.exception("a watcher failed on a change to %s", "/".join(key))

    def skip_to(self, other: "Table") -> None:
        """Skips ahead to another table's objects. Listeners hear of each difference."""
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
        """Drops all history. The revision must be the store's latest."""
        self._history.clear()
        self.authors.clear()
        self.horizon, self._history_bytes = revision, 0

    def compact(self, revision: int) -> None:
        """Forgets all history, and ends the watches that are under way too."""
        self.forget_history(revision)
        for listener in list(self._compaction_listeners):
            listener()

    def on_compaction(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Calls the listener whenever `compact` is called. Returns what stops that."""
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
        if len(history) <= LASTING_HISTORY:
            return False
        return history[-1].revision - history[0].revision > STALE_REVISIONS

    def _interested(self, key: Key, change: Change) -> list[Listener]:
        listeners = self._listeners
        found = [*listeners.get(EVERY_OBJECT, ())]
        if len(listeners) > bool(found):  # somebody has a narrower interest
            found += listeners.get(("metadata.namespace", key[0]), ())
            found += listeners.get(("metadata.name", key[1]), ())
            node = _node_of(change.obj)
            # The watchers of a pod's former node must hear that it has left their selection.
            if change.old and (former := _node_of(change.old)) != node:
                found += listeners.get(("spec.nodeName", former), ())
            found += listeners.get(("spec.nodeName", node), ())
        return found


def _node_of(obj: Object) -> str:
    spec = obj.get("spec")
    return str(spec.get("nodeName") or "") if type(spec) is dict else ""


def _prefix(namespace: str) -> str:
    """Sorts as etcd's keys do, in which `a-b/` comes before `a/`."""
    return namespace + "/"


class WatchCache:
    """The tables of all resources, and the latest revision that any of them shows."""

    def __init__(self, revision: int = 1) -> None:
        self.revision = revision
        self._opened_at = revision
        self._tables: dict[str, Table] = {}
        self._listeners: dict[Listener, None] = {}
        self._gap_listeners: dict[Callable[[], None], None] = {}

    def table(self, name: str) -> Table:
        """The table of a resource, which is empty at first."""
        if name not in self._tables:
            self._tables[name] = Table(self._opened_at)
        return self._tables[name]

    def tables(self) -> list[Table]:
        return list(self._tables.values())

    def publish(
        self, name: str, key: Key, obj: Object, revision: int, deleted: bool, size: int = 0
    ) -> Object:
        """Makes a durable write visible, and returns the object with its resourceVersion."""
        table, stamped = self.table(name), with_revision(obj, revision)
        self.revision = revision
        change = Change(revision, table.get(key), stamped, deleted, size)
        table.apply(key, change)
        for listener in self._listeners:
            listener(change)
        return stamped

    def listen(self, listener: Listener) -> Callable[[], None]:
        """Calls the listener with each change to any table. Returns what stops that."""
        self._listeners[listener] = None
        return lambda: self._listeners.pop(listener, None)

    def on_gap(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Calls the listener before `skip_to` skips changes. Returns what stops that."""
        self._gap_listeners[listener] = None
        return lambda: self._gap_listeners.pop(listener, None)

    def skip_to(self, other: "WatchCache") -> None:
        """Skips ahead to another cache's state, when the changes in between are lost."""
        for listener in list(self._gap_listeners):
            listener()
        self.revision = self._opened_at = other.revision
        for name in sorted({*self._tables, *other._tables}):
            self.table(name).skip_to(other.table(name))

    def copy(self) -> "WatchCache":
        """A cache for a fork. It shares the objects, which never change, and nothing else."""
        twin = WatchCache(self._opened_at)
        twin.revision = self.revision
        twin._tables = {name: table.copy() for name, table in self._tables.items()}
        return twin


def with_revision(obj: Object, revision: int) -> Object:
    return obj | {"metadata": obj["metadata"] | {"resourceVersion": str(revision)}}
