"""All that a store holds at one revision, in the form in which it is stored.

Both durable stores read and install the same `Snapshot`. A start turns one into the watch cache, a
backup saves one, and a restore installs one.

Upstream: none; `etcdctl snapshot` does this job there.
"""

import time
from typing import NamedTuple

from kubeling.machinery.objects import Key, Object
from kubeling.store.contract import ENCRYPTED, Unreadable, stored_object
from kubeling.store.watch_cache import WatchCache, with_revision

_MARGIN = 10**9


class SnapshotEntry(NamedTuple):
    table: str
    key: Key
    body: bytes
    revision: int

    @property
    def is_encrypted(self) -> bool:
        return self.body.startswith(ENCRYPTED)


class Snapshot(NamedTuple):
    revision: int
    entries: list[SnapshotEntry]

    @property
    def has_encrypted_entries(self) -> bool:
        return any(entry.is_encrypted for entry in self.entries)

    def as_cache(self) -> WatchCache:
        """Empties `entries` as it decodes them, so that memory never holds both forms of all."""
        tables: dict[str, dict[str, dict[str, Object]]] = {}
        self.entries.sort(key=lambda entry: entry.revision, reverse=True)
        while self.entries:
            table, (namespace, name), body, revision = self.entries.pop()
            if body.startswith(ENCRYPTED):
                raise Unreadable.without_key(table, (namespace, name), body)
            objects = tables.setdefault(table, {}).setdefault(namespace, {})
            objects[name] = with_revision(stored_object(body), revision)
        cache = WatchCache(self.revision)
        for table, namespaces in tables.items():
            cache.table(table).load(namespaces)
        return cache

    def renumbered(self) -> "Snapshot":
        """The same objects, at revisions beyond any that a client may have seen.

        A client that outlives a restore then gets 410 for its watch, and lists again. No cluster
        writes once a microsecond, so the clock also outruns any earlier restore of this same
        snapshot. It stays below 2**53, which JavaScript and jq can still count.
        """
        first = max(self.revision + _MARGIN, time.time_ns() // 1000)
        entries = [each._replace(revision=n) for n, each in enumerate(self.entries, first)]
        return Snapshot(first + len(entries), entries)
