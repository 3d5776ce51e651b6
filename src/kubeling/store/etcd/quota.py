"""Keeps deletions working when etcd reaches its quota.

etcd then raises an alarm and refuses every put, and each of our writes has one, even a deletion.
Nor does deleting make room at once: the old revisions must be compacted away, the file must be
defragmented, and the alarm disarmed. So near the quota Kubeling stores some filler as a reserve.
At an alarm it deletes half of that, takes those three steps, and marks etcd as full. While the mark
stands, every control plane keeps new data out, and it goes once the whole reserve fits again. The
other half is for the next alarm, since a stranger who writes to this etcd does not heed the mark.
"""

import asyncio
import contextlib
import logging
from typing import Any

from kubeling.store.contract import StoreError
from kubeling.store.etcd import keyspace
from kubeling.store.etcd.connection import Etcd, exists, is_at, put, under
from kubeling.store.space import Full, SpaceShortage, reserve_for

NOT_FULL = is_at(keyspace.FULL, 0)
"""The condition under which new data is written."""

_NEAR_BYTES = 256 * 2**20
"""With more room than this no reserve is kept, so most clusters never pay for one."""
_QUICK_TO_DEFRAGMENT = 64 * 2**20
_FILLER, _FILLERS_AT_ONCE = bytes(32 * 1024), 8
_POLL_SECONDS, _POLL_SECONDS_WHILE_FULL = 5.0, 1.0
_COMMIT_SECONDS = 0.15
"""etcd's size takes this long to show a write, so a burst could carry it far past its quota."""
_log = logging.getLogger(__name__)


class Quota:
    """Watches how full etcd is, keeps the reserve, and answers the alarm."""

    def __init__(self, etcd: Etcd, shortage: SpaceShortage) -> None:
        self.is_full = False
        self._etcd, self._shortage = etcd, shortage
        self._lock = asyncio.Lock()
        self._allowance = 0
        """How many bytes may be written before etcd is asked for its size again."""
        self._has_written = False
        self._keys_at_last_look = self._least_in_use = self._reclaimed_at = 0

    async def keep_reviewing(self) -> None:
        while True:
            with contextlib.suppress(StoreError):  # writers and /readyz hear of it themselves
                await self.review()
            await asyncio.sleep(_POLL_SECONDS_WHILE_FULL if self.is_full else _POLL_SECONDS)

    async def review(self) -> None:
        async with self._lock:
            await self._review(self._shortage.wanted)

    async def make_room(self) -> None:
        """Answers the alarm that a write has met. The reserve is not refilled before its retry."""
        async with self._lock:
            if _has_alarm(status := await self._etcd.status()):
                self.is_full = True
                await self._answer_alarm(status)

    async def has_room_for(self, size: int) -> bool:
        """Whether new data may be written. It asks etcd only when the allowance is used up."""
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
        """Raises Full while etcd takes no new data."""
        if _has_alarm(await self._etcd.status()) or await self._is_marked():
            raise self._etcd.refusal()

    async def _review(self, wanted: int) -> None:
        """`wanted` is the size of a write that must fit before etcd no longer counts as full."""
        status = await self._etcd.status()
        quota = await self._etcd.quota(status)
        reserve = reserve_for(quota)
        self.is_full = _has_alarm(status) or await self._is_marked()
        if _has_alarm(status):
            status = await self._answer_alarm(status)
        if self.is_full:
            missing = reserve - await self._fillers() * len(_FILLER)
            status = await self._compact_if_worthwhile(status, reserve)
            status = await self._reopen_below(quota - missing - max(reserve // 2, wanted), status)
        if not self.is_full and quota - status.size < _NEAR_BYTES:
            await self._fill_reserve(reserve)
        self._allowance = max((quota - status.size - reserve) // 2, reserve // 4)

    async def _answer_alarm(self, status: Any) -> Any:
        while True:
            left = await self._fillers() // 2
            rest = under(keyspace.RESERVE) | {"key": _filler_key(left)}
            revision = (await self._etcd.call("DeleteRange", rest)).header.revision
            # Defragmenting holds up a member, so it is not repeated while nothing has changed.
            if revision != self._reclaimed_at:
                await self._etcd.compact_and_defragment()
                self._reclaimed_at, status = revision, await self._etcd.status()
            if status.size + len(_FILLER) < await self._etcd.quota(status):
                break
            if not left:
                raise self._etcd.refusal()
        await self._etcd.disarm()
        self._least_in_use = status.size_in_use
        _log.warning("%s reached its quota, and was compacted and defragmented", self._etcd.name)
        # Only if it is missing. Even a small put copies etcd's last page, which may be megabytes.
        await self._etcd.transact([exists(keyspace.RECORD), NOT_FULL], [put(keyspace.FULL, b"")])
        return status

    async def _compact_if_worthwhile(self, status: Any, reserve: int) -> Any:
        """Compacting ends every paged read, such as a backup's, so it waits for a sign of gain."""
        keys = await self._etcd.count(b"\0", b"\0")
        has_history = status.size_in_use > self._least_in_use + reserve // 4
        if keys < self._keys_at_last_look or has_history:
            # What compacting frees shows only some writes later, unless it is defragmented too.
            is_quick = status.size < _QUICK_TO_DEFRAGMENT
            await (self._etcd.compact_and_defragment() if is_quick else self._etcd.compact())
            status = await self._etcd.status()
            self._least_in_use = status.size_in_use
        self._keys_at_last_look = keys
        self._least_in_use = min(self._least_in_use, status.size_in_use)
        return status

    async def _reopen_below(self, limit: int, status: Any) -> Any:
        if status.size_in_use < limit <= status.size:
            await self._etcd.compact_and_defragment()
            status = await self._etcd.status()
        if status.size < limit:
            await self._etcd.call("DeleteRange", {"key": keyspace.FULL})
            self.is_full = False
        return status

    async def _fill_reserve(self, size: int) -> None:
        with contextlib.suppress(Full):  # the next review answers the alarm
            keys = [*map(_filler_key, range(await self._fillers(), size // len(_FILLER)))]
            for start in range(0, len(keys), _FILLERS_AT_ONCE):
                fillers = [put(key, _FILLER) for key in keys[start : start + _FILLERS_AT_ONCE]]
                await self._etcd.transact([exists(keyspace.RECORD), NOT_FULL], fillers)

    async def _fillers(self) -> int:
        return await self._etcd.count(*under(keyspace.RESERVE).values())

    async def _is_marked(self) -> bool:
        return bool((await self._etcd.get(keyspace.FULL)).kvs)


def _filler_key(number: int) -> bytes:
    return keyspace.RESERVE + b"%04d" % number


def _has_alarm(status: Any) -> bool:
    return any("NOSPACE" in each for each in status.errors)
