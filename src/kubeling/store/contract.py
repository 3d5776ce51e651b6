"""What every store promises."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from kubeling.model.objects import Key, Object, revision_of
from kubeling.store.mirror import Mirror


class StoreError(Exception):
    """The store could not be opened, or could not make a write durable."""


class WriteConflict(Exception):
    """The object is not at the expected revision. The mirror already shows its actual one."""


class Write(NamedTuple):
    table: str
    key: Key
    obj: Object
    """For a deletion, the last state that watchers are to see."""
    expected: int
    """The revision that this replaces, or 0 if the key must be free."""
    deletes: bool = False


class Store(ABC):
    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror

    @abstractmethod
    async def commit(self, write: Write) -> Object:
        """Compare and swap. Returns the object with its new resourceVersion, once published."""

    async def catch_up(self) -> None:
        """Returns when the mirror shows every write acknowledged so far, by any process."""
        return

    async def check(self) -> None:
        """Raises StoreError if the last write could not be made durable."""
        return

    async def close(self) -> None:
        return

    def _is_current(self, write: Write) -> bool:
        current = self.mirror.table(write.table).get(write.key)
        return write.expected == (revision_of(current) if current else 0)
