"""Keeps deletions working when etcd reaches its quota.

etcd then raises an alarm and refuses every put, and each of our writes has one, even a deletion.
Nor does deleting make room at once: the old revisions must be compacted away, the file must be
defragmented, and the alarm disarmed. So near the quota Kubeling stores some filler as a reserve.
At an alarm it deletes that, takes those three steps, and marks etcd as full. While the mark stands,
every control plane keeps new data out, and it goes once the reserve fits again.
"""

import asyncio
import contextlib
import logging
from typing import Any

from kubeling.store.contract import StoreError
from kubeling.store.etcd import keyspace
from kubeling.store.etcd.connection import Etcd, exists, is_at, put, under
from kubeling.store.space import Full, Shortage, reserve_for

NOT_FULL = is_at(keyspace.FULL, 0)
"""The condition under which new data is written."""

_NEAR_BYTES = 256 * 2**20
"""With more room than this no reserve is kept, so most clusters never pay for one."""
_FILLER, _FILLERS_AT_ONCE = bytes(32 * 1024), 8
_POLL_SECONDS, _POLL_SECONDS_WHILE_FULL = 5.0, 1.0
_COMMIT_SECONDS = 0.15
"""etcd's size takes this long to show a write, so a burst could carry it far past its quota."""
_log = logging.getLogger(__name__)


class Quota:
    def __init__(self, etcd: Etcd, shortage: Shortage) -> None:
        self.is_full = False
        self._etcd, self._shortage = etcd, shortage
        self._lock = asyncio.Lock()
        self._allowance = 0
        """How many bytes may be written before etcd is asked for its size again."""
        self._has_written = False
        self._keys_at_last_look = self._reclaimed_at = 0

    async def keep_reviewing(self) -> None:
        while True:
            with contextlib.suppress(StoreError):  # writers and /readyz hear of it themselves
                await self.review()
            await asyncio.sleep(_POLL_SECONDS_WHILE_FULL if self.is_full else _POLL_SECONDS)

    async def review(self) -> None:
        async with self._lock:
            await self._review(self._shortage.wanted)

    async def has_room_for(self, size: int) -> bool:
        if self.is_full or size > self._allowance:
            async with self._lock:
                if self.is_full or size > self._allowance:
                    if self._has_written and not self.is_full:
                        await asyncio.sleep(_COMMIT_SECONDS)
                    await self._review(size)
        self._allowance -= size
        self._has_written = True
        return not self.is_full

    async def check(self) -> None:
        if _has_alarm(await self._etcd.status()) or await self._is_marked():
            raise self._etcd.refusal()

    async def _review(self, wanted: int) -> None:
        """`wanted` is the size of a write that must fit before etcd no longer counts as full."""
        status = await self._etcd.status()
        quota = await self._etcd.quota(status)
        reserve, was_full = reserve_for(quota), self.is_full
        self.is_full = _has_alarm(status) or await self._is_marked()
        if _has_alarm(status):
            status = await self._answer_alarm(status)
        if self.is_full:
            status = await self._reopen_below(quota - reserve - max(reserve // 2, wanted), status)
        if not self.is_full and quota - status.size < _NEAR_BYTES:
            await self._fill_reserve(reserve)
        self._allowance = max((quota - status.size - reserve) // 2, reserve // 4)
        if self.is_full and not was_full:
            _log.warning("%s", self._etcd.refusal())

    async def _answer_alarm(self, status: Any) -> Any:
        released = await self._etcd.call("DeleteRange", under(keyspace.RESERVE))
        # Defragmenting holds up a member, so it is not repeated while nothing has changed.
        if released.header.revision != self._reclaimed_at:
            await self._etcd.compact_and_defragment()
            self._reclaimed_at = released.header.revision
            status = await self._etcd.status()
        if status.size + len(_FILLER) >= await self._etcd.quota(status):
            raise self._etcd.refusal()
        await self._etcd.disarm()
        await self._etcd.transact([exists(keyspace.RECORD)], [put(keyspace.FULL, b"")])
        return status

    async def _reopen_below(self, limit: int, status: Any) -> Any:
        # Compacting ends every paged read, such as a backup's, so it waits for a deletion.
        keys, before = await self._etcd.count(b"\0", b"\0"), self._keys_at_last_look
        if keys < before or not before:
            await self._etcd.compact()
            status = await self._etcd.status()
        self._keys_at_last_look = keys
        if status.size_in_use < limit <= status.size:
            await self._etcd.compact_and_defragment()
            status = await self._etcd.status()
        if status.size < limit:
            await self._etcd.call("DeleteRange", {"key": keyspace.FULL})
            self.is_full, self._keys_at_last_look = False, 0
        return status

    async def _fill_reserve(self, size: int) -> None:
        held = await self._etcd.count(*under(keyspace.RESERVE).values())
        with contextlib.suppress(Full):  # the next review answers the alarm
            keys = [keyspace.RESERVE + b"%d" % n for n in range(held, size // len(_FILLER))]
            for start in range(0, len(keys), _FILLERS_AT_ONCE):
                fillers = [put(key, _FILLER) for key in keys[start : start + _FILLERS_AT_ONCE]]
                await self._etcd.transact([exists(keyspace.RECORD), NOT_FULL], fillers)

    async def _is_marked(self) -> bool:
        return bool((await self._etcd.get(keyspace.FULL)).kvs)


def _has_alarm(status: Any) -> bool:
    return any("NOSPACE" in each for each in status.errors)
