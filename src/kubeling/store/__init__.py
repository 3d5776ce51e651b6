"""Keeps the cluster's objects, and numbers every change to them.

Two controllers read the same pod, and both write it back. The second must not undo the first. So
every write gets the next revision, which clients see as `resourceVersion`, and names the revision
that it expects to replace. If the object has moved on, the write is refused. The same numbers let a
watch resume: "tell me all that came after revision 42".

A store persists a write first, and publishes it afterwards. Otherwise a watcher could act on a
change that a crash then takes back. Reads and watches are served from the `WatchCache` in memory.

Read `contract`, `memory` (the whole idea in five lines) and `watch_cache`. Then come `sqlite` with
its `sqlite_writer` and `sqlite_file`, and `etcd`. `space` says what both do when they are full,
and `encryption` how both keep Secrets from whoever reads the disk.

Upstream: `Interface`, in staging/src/k8s.io/apiserver/pkg/storage.
Differs: etcd is only one of three stores, and the cache holds every resource and serves every read.
"""

from kubeling.store.contract import Fence, Store, StoreError, Unavailable, Write, WriteConflict
from kubeling.store.memory import MemoryStore
from kubeling.store.watch_cache import Author, Change, Compacted, Table, WatchCache

__all__ = [
    "Author",
    "Change",
    "Compacted",
    "Fence",
    "MemoryStore",
    "Store",
    "StoreError",
    "Table",
    "Unavailable",
    "WatchCache",
    "Write",
    "WriteConflict",
]
