"""Revisioned objects. A store alone assigns revisions, and publishes only what is durable."""

from kubeling.store.contract import Store, StoreError, Write, WriteConflict
from kubeling.store.memory import MemoryStore
from kubeling.store.mirror import Change, Compacted, Mirror, Table

__all__ = [
    "Change",
    "Compacted",
    "MemoryStore",
    "Mirror",
    "Store",
    "StoreError",
    "Table",
    "Write",
    "WriteConflict",
]
