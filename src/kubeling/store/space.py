"""What a store does when it runs out of space.

Deleting is how users make room, but a deletion is itself a series of writes: it marks the object,
the kubelet reports the pod's end, finalizers come off, and the garbage collector goes on to the
dependents. So a store refuses new data while it still has a reserve, and spends that only on the
writes that keep the cluster truthful and let it shrink.

Upstream: none; a full etcd takes no more puts until an operator has made room and ended its alarm.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from kubeling.machinery.objects import Object
from kubeling.store.contract import StoreError, Write, stored_bytes

_LARGEST_RESERVE = 16 * 2**20
_SMALL_EDIT = 1024
"""Enough for a deletion's marks, a taint or a Lease's new holder."""
_STATUS_REPORT = 32 * 1024
"""Enough for a pod's termination messages."""
_POLL_SECONDS = 1.0


class Full(StoreError):
    """There is no room for the write."""


def reserve_for(capacity: int) -> int:
    """How many bytes to hold back on a disk, or under a quota, of this size."""
    return min(capacity // 8, _LARGEST_RESERVE)


def may_use_reserve(write: Write, old: Object | None) -> bool:
    """Whether a full store still takes a write: a deletion, a status, or a small edit."""
    if write.deletes or old is None:
        return write.deletes
    growth = len(stored_bytes(write.obj)) - len(stored_bytes(old))
    reports_status = write.obj.get("status") != old.get("status")
    return growth <= (_STATUS_REPORT if reports_status else _SMALL_EDIT)


class SpaceShortage:
    """After a write has been refused, polls until there is room again, and announces that."""

    def __init__(
        self, check_space: Callable[[], Awaitable[None]], announce_room: Callable[[], None]
    ) -> None:
        self.wanted = 0
        """The size of the last write of new data, if it was refused."""
        self._check_space, self._announce_room = check_space, announce_room
        self._waiting: asyncio.Task[None] | None = None

    def note_refusal(self, size: int) -> None:
        self.wanted = size
        if self._waiting is None:
            self._waiting = asyncio.create_task(self._wait_for_room())

    async def close(self) -> None:
        if waiting := self._waiting:
            waiting.cancel()
            await asyncio.wait([waiting])

    async def _wait_for_room(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with contextlib.suppress(StoreError):
                await self._check_space()
                break
        self.wanted, self._waiting = 0, None
        self._announce_room()
