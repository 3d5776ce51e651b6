"""All that a store holds at one revision, in the form in which it is stored."""

import time
from typing import NamedTuple

from kubeling.machinery.objects import Key, Object
from kubeling.store.contract import stored_object
from kubeling.store.watch_cache import WatchCache, with_revision

_MARGIN = 10**9


class SnapshotEntry(NamedTuple):
    table: str
    key: Key
    body: bytes
    revision: int


class Snapshot(NamedTuple):
    revision: int
    entries: list[SnapshotEntry]

    def as_cache(self) -> WatchCache:
        """Uses the entries up, so that objects and their bytes are never all in memory together."""
        tables: dict[str, dict[str, dict[str, Object]]] = {}
        self.entries.sort(key=lambda entry: entry.revision, reverse=True)
        while self.entries:
            table, (namespace, name), body, revision = self.entries.pop()
            objects = tables.setdefault(table, {}).setdefault(namespace, {})
            objects[name] = with_revision(stored_object(body), revision)
        cache = WatchCache(self.revision)
        for table, namespaces in tables.items():
            cache.table(table).load(namespaces)
        return cache

    def renumbered(self) -> "Snapshot":
        """Past every revision that a client may have seen since, so that its watch gets 410.

        No cluster writes once a microsecond, so the clock also outruns any earlier restore of this
        same snapshot. It stays below 2**53, which JavaScript and jq can still count.
        """
        first = max(self.revision + _MARGIN, time.time_ns() // 1000)
        entries = [each._replace(revision=n) for n, each in enumerate(self.entries, first)]
        return Snapshot(first + len(entries), entries)
