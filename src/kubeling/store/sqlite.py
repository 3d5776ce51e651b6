"""A store in one SQLite file, for a cluster that must outlast its process.

A write may be acknowledged only once it is on disk, and a flush takes milliseconds. With one flush
for each write, a rollout would crawl. So writes queue up while a flush is under way, and all of
them share the next one, which databases call group commit. A write goes through these steps:

    commit           joins the queue, and waits
    _next_batch      checks its expected revision against the watch cache
    _those_that_fit  refuses it if it is new data and the disk is full
    _flush           writes the batch on another thread, and only then publishes it

The cache does not show a batch until it is on disk. Two writes to one object could therefore both
pass the check, so a batch takes only the first, and the second waits for the next. Objects are read
from the file only at the start. After that the watch cache serves every read.

Upstream: `store`, in staging/src/k8s.io/apiserver/pkg/storage/etcd3; etcd does the batching there.
Differs: no history is stored, so a watch cannot resume from before a restart.
"""

import asyncio
import shutil
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from kubeling.clock.turns import PER_PASS
from kubeling.machinery.objects import Object
from kubeling.store.acknowledged import Acknowledgements
from kubeling.store.contract import Store, StoreError, Write, stored_bytes
from kubeling.store.snapshots import Snapshot
from kubeling.store.space import SpaceShortage, may_use_reserve
from kubeling.store.sqlite_file import install_snapshot, read_snapshot, rewrite, writers_of
from kubeling.store.sqlite_writer import MAX_BATCH, PAGE_BYTES, BatchTooLarge, SqliteWriter, row_for

if TYPE_CHECKING:
    from kubeling.store.encryption.keyring import Keyring

T = TypeVar("T")

_MEASUREMENT_SECONDS = 1.0
"""How long a measurement of the disk is trusted."""
_ROOM_TO_OPEN = 2**17
"""For SQLite's log and its index. Without it, SQLite tells only of a "disk I/O error"."""
_QUICKLY_ENCRYPTED = 2**20
"""A larger object may be compressed first, which would hold up the event loop."""


class _Pending(NamedTuple):
    """A write that waits for its flush, with the future on which its writer waits."""

    write: Write
    body: bytes
    outcome: asyncio.Future[Object]

    @property
    def room_needed(self) -> int:
        return len(self.body) + PAGE_BYTES


class SqliteStore(Store):
    """Opens the file, or creates it. Raises StoreError if it is damaged or cannot be written.

    A `blocking` store flushes on the event loop itself. That is slower, but which writes share a
    flush then does not depend on the disk's speed, and so a seed can repeat a run.
    """

    def __init__(
        self, path: Path, *, blocking: bool = False, keyring: "Keyring | None" = None
    ) -> None:
        try:
            if not path.exists():
                install_snapshot(path, Snapshot(1, []))
            snapshot = read_snapshot(path)
            if keyring:
                _apply_keys(path, snapshot, keyring)
            super().__init__(snapshot.as_cache())
            self._file = SqliteWriter(path)
            self._acknowledgements = Acknowledgements(path)
        except sqlite3.Error as error:
            is_full = shutil.disk_usage(path.parent).free < _ROOM_TO_OPEN
            cause = "the disk is full; make room" if is_full else error
            raise StoreError(f"cannot write to {path}: {cause}") from None
        self._acknowledgements.note(self.cache.revision)
        self._last_revision = self.cache.revision
        self._waiting: deque[_Pending] = deque()
        self._flusher: asyncio.Task[None] | None = None
        self._failure = ""
        """Why the last flush failed, if it did."""
        self._shortage = SpaceShortage(self.check_space, self._announce_room)
        self._margin = self._file.reserve.size // 8
        """Less room than this counts as full. No more is written between two measurements."""
        self._room, self._measured_at = 0, 0.0
        """How many bytes may still be written before the disk is measured again, and since when."""
        self._is_blocking, self._keyring = blocking, keyring
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="kubeling-sqlite")

    async def commit(self, write: Write) -> Object:
        body = stored_bytes(write.obj)
        if self._keyring and not write.deletes:
            encrypt = partial(self._keyring.encrypt, write.table, write.key, body)
            body = encrypt() if len(body) < _QUICKLY_ENCRYPTED else await self._on_disk(encrypt)
        outcome: asyncio.Future[Object] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Pending(write, body, outcome))
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._flush_all())
        try:
            return await outcome
        finally:
            del outcome  # it may hold an error, whose traceback holds this frame

    async def check(self) -> None:
        if self._failure:
            raise StoreError(self._failure)

    async def check_space(self) -> None:
        if await self._measure_room() < max(self._margin, self._shortage.wanted):
            raise self._file.refusal()

    async def close(self) -> None:
        if self._flusher:
            await self._flusher
        await self._shortage.close()
        self._thread.shutdown()
        self._file.close()
        self._acknowledgements.close()

    async def _flush_all(self) -> None:
        try:
            while self._waiting:
                if batch := self._next_batch():
                    await self._flush(batch)
        finally:
            self._flusher = None

    def _next_batch(self) -> list[_Pending]:
        """Takes writes from the queue, at most one for each object, and refuses stale ones."""
        batch: dict[object, _Pending] = {}
        later: list[_Pending] = []
        while self._waiting and len(batch) < MAX_BATCH:
            pending = self._waiting.popleft()
            write, _, outcome = pending
            if outcome.cancelled():
                continue
            if (write.table, write.key) in batch:
                later.append(pending)  # it can be checked only once the earlier write is published
            elif refusal := self._precondition_error(write):
                outcome.set_exception(refusal)
            else:
                batch[write.table, write.key] = pending
        self._waiting.extendleft(reversed(later))
        return list(batch.values())

    async def _flush(self, batch: list[_Pending]) -> None:
        """Makes a batch durable, publishes it, and answers its writers."""
        try:
            if not (batch := await self._those_that_fit(batch)):
                return
            # A failed flush may still have reached the disk, so its revisions are never used again.
            first = self._last_revision + 1
            self._last_revision += len(batch)
            rows = [row_for(each.write, each.body, n) for n, each in enumerate(batch, first)]
            await self._on_disk(partial(self._file.write, rows))
        except BatchTooLarge:
            half = len(batch) // 2
            await self._flush(batch[:half])
            await self._flush(batch[half:])
            return
        except Exception as error:
            self._failure = str(error)
            for each in batch:
                if not each.outcome.done():
                    each.outcome.set_exception(error)
            return
        self._failure = ""
        self._acknowledgements.note(self._last_revision)
        for revision, (write, body, outcome) in enumerate(batch, first):
            table, key, size = write.table, write.key, len(body)
            stored = self.cache.publish(table, key, write.obj, revision, write.deletes, size)
            if not outcome.cancelled():
                outcome.set_result(stored)
            if (revision - first + 1) % PER_PASS == 0:
                await asyncio.sleep(0)  # each result wakes a writer, which goes on to more work

    async def _those_that_fit(self, batch: list[_Pending]) -> list[_Pending]:
        """Returns the writes that there is room for, and refuses the others."""
        room = self._room
        is_stale = time.monotonic() > self._measured_at + _MEASUREMENT_SECONDS
        if is_stale or sum(each.room_needed for each in batch) > room:
            room, self._measured_at = await self._measure_room(), time.monotonic()
        fitting = []
        for each in batch:
            write = each.write
            if each.room_needed <= room:
                if not write.expected:  # a new object fits again
                    self._shortage.wanted = 0
            elif not may_use_reserve(write, self.cache.table(write.table).get(write.key)):
                self._shortage.note_refusal(each.room_needed)
                if not each.outcome.cancelled():
                    each.outcome.set_exception(self._file.refusal())
                continue
            room -= each.room_needed
            fitting.append(each)
        self._room = min(room, self._margin)
        return fitting

    async def _measure_room(self) -> int:
        return await self._on_disk(self._file.measure_room)

    async def _on_disk(self, work: Callable[[], T]) -> T:
        if self._is_blocking:
            return work()
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)


def _apply_keys(path: Path, snapshot: Snapshot, keyring: "Keyring") -> None:
    """Decrypts the file's snapshot, and then rewrites the file if its keys have changed."""
    stale = keyring.decrypt_all(snapshot)
    if stale or writers_of(path) != keyring.writers:
        rewrite(path, keyring.encrypted(snapshot), keyring.writers)
