"""Revisioned objects. A store alone assigns revisions, and publishes only what is durable."""

from kubeling.store.contract import (
    Fence,
    Fenced,
    Store,
    StoreError,
    Unavailable,
    Write,
    WriteConflict,
)
from kubeling.store.memory import MemoryStore
from kubeling.store.watch_cache import Author, Change, Compacted, Table, WatchCache

__all__ = [
    "Author",
    "Change",
    "Compacted",
    "Fence",
    "Fenced",
    "MemoryStore",
    "Store",
    "StoreError",
    "Table",
    "Unavailable",
    "WatchCache",
    "Write",
    "WriteConflict",
]
