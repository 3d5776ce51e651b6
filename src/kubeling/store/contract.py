"""What every store promises: compare and swap, with one order for all writes.

Creating, updating and deleting are all one operation, `commit`. It takes effect only if the object
is still at the revision that the writer saw. On a `WriteConflict`, the registry starts again from
the newer object, or refuses the request if its client named a resourceVersion.

A write may also carry a `Fence`. A leader that has been paused cannot know that another has taken
over, and would go on writing. With a fence, the store itself refuses those writes.

Upstream: `Interface`, in staging/src/k8s.io/apiserver/pkg/storage/interfaces.go.
Differs: `GuaranteedUpdate` retries by itself there, and leaders' writes are not fenced.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from kubeling.machinery.objects import Key, Object, revision_of, with_metadata
from kubeling.machinery.setup_error import SetupError
from kubeling.machinery.sharing import share_parts
from kubeling.store.watch_cache import WatchCache

ENCRYPTED = b"k8s:enc:"
"""How an encrypted value begins. `PROVIDER:v1:KEY:` follows."""


class StoreError(SetupError):
    """The store could not be opened, or could not make a write durable."""


class Unavailable(StoreError):
    """The store does not answer for now. A write that fails so may still have taken effect."""


class Fenced(StoreError):
    """The write's fence no longer holds: another process has become the leader."""


class Unreadable(StoreError):
    """A stored object does not fit the EncryptionConfiguration, or needs one and there is none."""

    @classmethod
    def without_key(cls, table: str, key: Key, value: bytes) -> "Unreadable":
        fix = f"give --config an EncryptionConfiguration that lists this key for {table}"
        return cls(f"{_encrypted_with(table, key, value)}, which is missing; {fix}")

    @classmethod
    def with_wrong_key(cls, table: str, key: Key, value: bytes) -> "Unreadable":
        why = "but the secret of that name does not open it"
        fix = "put the former secret back, and give a new one a new name"
        return cls(f"{_encrypted_with(table, key, value)}, {why}; {fix}")

    @classmethod
    def without_identity(cls, table: str, key: Key) -> "Unreadable":
        fix = f"add `identity: {{}}` as the last provider for {table}"
        return cls(f"{_named(table, key)} is stored unencrypted, and no provider reads that; {fix}")


def _encrypted_with(table: str, key: Key, value: bytes) -> str:
    provider, _, rest = value[len(ENCRYPTED) : 256].decode(errors="replace").partition(":v1:")
    return f"{_named(table, key)} is encrypted with the {provider} key {rest.split(':')[0]!r}"


def _named(table: str, key: Key) -> str:
    return f"{table} {'/'.join(filter(None, key))}"


class WriteConflict(Exception):
    """The object is not at the expected revision. The cache already shows its actual one."""


class Fence(NamedTuple):
    """An object that must still be at this revision when a write takes effect."""

    table: str
    key: Key
    revision: int


class Write(NamedTuple):
    """One change to one object. `table` names its resource."""

    table: str
    key: Key
    obj: Object
    """For a deletion, the last state that watchers are to see."""
    expected: int
    """The revision that this replaces, or 0 if the key must be free."""
    deletes: bool = False
    fence: Fence | None = None


class Store(ABC):
    """Takes writes, and publishes each to its `cache` once it is durable."""

    is_shared = False
    """Whether other processes may write to it too."""

    def __init__(self, cache: WatchCache) -> None:
        self.cache = cache
        self.stale: set[tuple[str, Key]] = set()
        """The objects that are not encrypted as they now would be. Any update rewrites those."""
        self._room_listeners: list[Callable[[], None]] = []

    @abstractmethod
    async def commit(self, write: Write) -> Object:
        """Returns the object with its new resourceVersion, or raises WriteConflict."""

    async def catch_up(self) -> None:
        """Returns when the cache shows every write acknowledged so far, by any process."""
        return

    async def check(self) -> None:
        """Raises StoreError if the last write could not be made durable."""
        return

    async def check_space(self) -> None:
        """Raises StoreError while there is too little room for new data."""
        return

    def when_room_returns(self, listener: Callable[[], None]) -> None:
        """Calls the listener whenever writes that were refused for lack of room would now fit."""
        self._room_listeners.append(listener)

    async def close(self) -> None:
        return

    def _announce_room(self) -> None:
        for listener in self._room_listeners:
            listener()

    def _precondition_error(self, write: Write) -> Exception | None:
        """The error for a write whose fence or expected revision the cache contradicts."""
        if write.fence and not self._holds(*write.fence):
            return Fenced("this process is no longer the leader")
        return None if self._holds(write.table, write.key, write.expected) else WriteConflict()

    def _holds(self, table: str, key: Key, revision: int) -> bool:
        current = self.cache.table(table).get(key)
        return revision == (revision_of(current) if current else 0)


def stored_bytes(obj: Object) -> bytes:
    """The object as it is stored. Its resourceVersion is kept beside it, not in it."""
    return msgspec.json.encode(with_metadata(obj, resourceVersion=None))


def stored_object(body: bytes) -> Object:
    """The reverse of `stored_bytes`. Parts that equal another object's are shared with it."""
    return share_parts(msgspec.json.decode(body))
