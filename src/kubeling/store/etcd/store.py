"""Sends writes to etcd, and follows one watch that brings all writes into the cache.

A process does not publish its own write when etcd replies. Another's earlier write may still be on
its way, and watchers must see all in order. So it waits until the watch has brought its write.

Each transaction also touches the head key, whose revision is thus that of the cluster's last write.
A consistent read asks etcd for that revision, and waits until the cache has reached it.

Upstream: `store`, in staging/src/k8s.io/apiserver/pkg/storage/etcd3.
Differs: the watch cache there learns how far it has come from etcd's progress notifications, which
are not safe for this in early releases of etcd 3.4.
"""

import asyncio
import contextlib
import heapq
import logging
from itertools import count
from typing import TYPE_CHECKING, Any, Self

from kubeling.machinery.objects import Key, Object, revision_of
from kubeling.store.contract import (
    ENCRYPTED,
    Store,
    StoreError,
    Unavailable,
    Unreadable,
    Write,
    WriteConflict,
    stored_bytes,
    stored_object,
)
from kubeling.store.etcd import keyspace
from kubeling.store.etcd.connection import CALL_SECONDS, Etcd, TooOld, exists, is_at, put
from kubeling.store.etcd.quota import NOT_FULL, Quota
from kubeling.store.etcd.values import from_value, is_compressed, to_value
from kubeling.store.snapshots import Snapshot
from kubeling.store.space import Full, SpaceShortage, may_use_reserve
from kubeling.store.watch_cache import with_revision

if TYPE_CHECKING:
    from kubeling.store.encryption.keyring import Keyring

KEPT_REVISIONS, KEPT_BYTES = 5000, 64 * 1024 * 1024
"""How much history etcd keeps. A control plane that falls further behind loads everything again."""

_DELETE = 1
_ATTEMPTS = 5
"""How often a write is tried. Each attempt that finds etcd full releases more of the reserve."""
_PAUSE_SECONDS = 0.1
_REWRITES_AT_ONCE = 32
_LACKS_KEY = (
    "this control plane's EncryptionConfiguration cannot read what another has written; its log "
    "says what it lacks"
)
"""It does not name the object, since clients get it before they are authorized."""
_log = logging.getLogger(__name__)


class EtcdStore(Store):
    is_shared = True

    def __init__(
        self,
        etcd: Etcd,
        record: keyspace.ClusterRecord,
        snapshot: Snapshot,
        seen: int,
        keyring: "Keyring | None",
    ) -> None:
        stale = keyring.decrypt_all(snapshot) if keyring else set()
        super().__init__(snapshot.as_cache())
        self.stale, self._keyring = stale, keyring
        self._lacks_key = False
        """Whether the watch has ended at a value that another control plane encrypted."""
        self._etcd, self._record, self._seen = etcd, record, seen
        """`_seen` is etcd's own revision, up to which the watch has come."""
        self._compacted = 0
        self._mark, self._bytes_since_mark = seen, 0
        self._has_gone_back = False
        self._sent: dict[bytes, Object] = {}
        """Our own writes in flight, which need no decoding and keep the parts that they share."""
        self._waiters: list[tuple[int, int, asyncio.Future[None]]] = []
        self._tickets = count()
        self._next_read: asyncio.Task[None] | None = None
        self._reading = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._shortage = SpaceShortage(self.check_space, self._announce_room)
        self._quota = Quota(etcd, self._shortage)
        self._spawn(self._follow())
        self._spawn(self._quota.keep_reviewing())

    @classmethod
    async def open(
        cls, etcd: Etcd, record: keyspace.ClusterRecord, keyring: "Keyring | None" = None
    ) -> Self:
        snapshot, seen = await keyspace.read_snapshot(etcd, record)
        return cls(etcd, record, snapshot, seen, keyring)

    async def rewrite_stale_objects(self) -> None:
        """Writes them with their present key, and has etcd forget what they were.

        A failure does not stop the start: a cluster that has filled etcd must run to be emptied.
        """
        if not (places := sorted(self.stale)):
            return
        try:
            for start in range(0, len(places), _REWRITES_AT_ONCE):
                await self.check_space()  # the reserve is for deletions
                some = places[start : start + _REWRITES_AT_ONCE]
                await asyncio.gather(*(self._spawn(self._rewrite(*place)) for place in some))
            await self._etcd.compact()
        except StoreError as error:
            left = f"{len(self.stale)} objects are not yet stored with their first provider"
            _log.warning("%s (%s); keep the others until a start has no such warning", left, error)

    async def _rewrite(self, table: str, key: Key) -> None:
        while (table, key) in self.stale and (obj := self.cache.table(table).get(key)):
            with contextlib.suppress(WriteConflict):
                await self.commit(Write(table, key, obj, revision_of(obj)))
                return

    async def commit(self, write: Write) -> Object:
        self._refuse_if_lost()
        packed = await to_value(stored_bytes(write.obj))
        value = self._keyring.encrypt(write.table, write.key, packed) if self._keyring else packed
        if not is_compressed(packed):
            self._sent[value] = write.obj
        try:
            revision = await self._write_within_quota(write, value)
            await self._reach(revision)
        except Full:
            self._shortage.note_refusal(len(value))
            raise
        finally:
            self._sent.pop(value, None)
        stored = self.cache.table(write.table).get(write.key)
        is_ours = stored is not None and revision_of(stored) == revision
        return stored if stored and is_ours else with_revision(write.obj, revision)

    async def _write_within_quota(self, write: Write, value: bytes) -> int:
        """Returns the write's revision."""
        for _ in range(_ATTEMPTS):
            conditions = await self._conditions_on_space(write, len(value))
            try:
                if revision := await self._transact(write, value, conditions):
                    return revision
                await self.catch_up()
                if refusal := self._precondition_error(write):
                    raise refusal
                failure: Exception = WriteConflict()
                await self._quota.review()  # another process may have marked etcd full
            except Full as error:
                if revision := await self._revision_if_made(write, value):
                    return revision
                failure = error
                if write.deletes and write.obj == self.cache.table(write.table).get(write.key):
                    value = b""  # there may be no room for its last state, which every cache has
                await self._quota.make_room()
        raise failure

    async def _conditions_on_space(self, write: Write, size: int) -> list[Any]:
        """What a write's transaction must check about space. Raises Full if it cannot fit."""
        old = self.cache.table(write.table).get(write.key)
        if self._quota.is_full and may_use_reserve(write, old):
            return []
        if await self._quota.has_room_for(size):
            return [NOT_FULL]
        if may_use_reserve(write, old):
            return []
        raise self._etcd.refusal()

    async def _transact(self, write: Write, value: bytes, conditions: list[Any]) -> int | None:
        """Returns the write's revision, unless a condition has failed."""
        record = self._record
        key = record.key_for(write.table, write.key)
        expected = [(write.table, write.key, write.expected), *filter(None, [write.fence])]
        unchanged = [
            is_at(record.key_for(table, name), revision and max(revision - record.offset, 1))
            for table, name, revision in expected
        ]
        # For a deletion the head carries the last state, which the watchers are to see.
        change = {"delete": {"key": key}} if write.deletes else put(key, value)
        operations = [change, put(record.head, value if write.deletes else b"")]
        if is_compressed(value) or value.startswith(ENCRYPTED):
            # Our copy of the record may be old, and must not take the version back from 3 to 2.
            version = keyspace.WITH_ENCRYPTION if self._keyring else keyspace.WITH_COMPRESSION
            operations.append(record.at_least(version).as_put())
        conditions = [*conditions, *unchanged, exists(record.head)]
        reply = await self._etcd.transact(conditions, operations)
        return reply.header.revision + record.offset if reply.succeeded else None

    async def _revision_if_made(self, write: Write, value: bytes) -> int | None:
        """etcd may report a lack of space for a write that it has made all the same."""
        await self.catch_up()
        found = (await self._etcd.get(self._record.key_for(write.table, write.key))).kvs
        if write.deletes:
            return None if found else self.cache.revision
        revision = found[0].mod_revision + self._record.offset if found else write.expected
        return revision if revision != write.expected and found[0].value == value else None

    async def catch_up(self) -> None:
        """Returns when the cache shows every write that has been acknowledged.

        Callers share a read of the head key, but only one that is sent after each of them has
        asked.
        """
        if self._next_read is None:
            self._next_read = self._spawn(self._read_head())
        await asyncio.shield(self._next_read)

    async def check(self) -> None:
        await self.catch_up()

    async def check_space(self) -> None:
        await self._quota.check()

    async def close(self) -> None:
        await self._shortage.close()
        for task in (tasks := list(self._tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._etcd.close()

    async def _read_head(self) -> None:
        began = asyncio.get_running_loop().time()
        async with self._reading:
            self._next_read = None
            patience = CALL_SECONDS - (asyncio.get_running_loop().time() - began)
            record, shown = self._record, self.cache.revision
            found = (await self._etcd.get(record.head, patience, keys_only=True)).kvs
        if not found:
            raise Unavailable(f"the cluster in {self._etcd.name} has been restored or removed")
        revision = found[0].mod_revision + record.offset
        self._has_gone_back |= revision < shown
        self._refuse_if_lost()
        await self._reach(revision)

    def _refuse_if_lost(self) -> None:
        """Raises if the cache can no longer follow etcd."""
        if self._lacks_key:
            raise Unavailable(_LACKS_KEY)
        if self._has_gone_back:  # the revisions of the changes that etcd lost will be given anew
            raise Unavailable(
                f"{self._etcd.name} has gone back to an older state; restart Kubeling"
            )

    async def _reach(self, revision: int) -> None:
        """Waits until the watch has brought the cache to a revision."""
        if self.cache.revision >= revision:
            return
        self._refuse_if_lost()
        reached: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiters, (revision, next(self._tickets), reached))
        before = self.cache.revision
        try:
            async with asyncio.timeout(CALL_SECONDS):
                await reached
        except TimeoutError:
            if self.cache.revision == before and not self._etcd.moved.is_set():
                self._etcd.move_on()
            raise Unavailable(f"{self._etcd.name} is not sending its changes") from None

    def _wake(self) -> None:
        while self._waiters and self._waiters[0][0] <= self.cache.revision:
            if not (reached := heapq.heappop(self._waiters)[2]).done():
                reached.set_result(None)

    async def _follow(self) -> None:
        """Keeps a watch running, and starts it anew on each failure or change of endpoint."""
        complained_at = 0
        while True:
            self._etcd.moved.clear()
            watching = self._spawn(self._watch_or_reload())
            moving = self._spawn(self._etcd.moved.wait())
            await asyncio.wait([watching, moving], return_when="FIRST_COMPLETED")
            error = watching.exception() if watching.done() else None
            if isinstance(error, Unreadable):
                self._give_up(error)
                moving.cancel()
                return
            if error and self._seen > complained_at:
                complained_at = self._seen
                _log.warning("%s; trying again until it answers", error)
            watching.cancel()
            moving.cancel()
            await asyncio.sleep(_PAUSE_SECONDS)

    def _give_up(self, error: Unreadable) -> None:
        """To skip the object would be to answer that it does not exist. So nothing is answered."""
        self._lacks_key = True
        _log.warning("%s, and restart this control plane", error)
        for _, _, reached in self._waiters:
            if not reached.done():
                reached.set_exception(Unavailable(_LACKS_KEY))

    async def _watch_or_reload(self) -> None:
        with contextlib.suppress(TooOld):
            await self._watch()
        record = await keyspace.read_record(self._etcd)
        if record is None or record.authority != self._record.authority:
            raise StoreError(
                f"{self._etcd.name} no longer holds this cluster; stop this control plane"
            )
        snapshot, self._seen = await keyspace.read_snapshot(self._etcd, record)
        if self._keyring:
            self.stale = self._keyring.decrypt_all(snapshot)
        self._record = record
        self.cache.skip_to(snapshot.as_cache())
        self._wake()

    async def _watch(self) -> None:
        """Returns when the generation has been replaced, or when a change has been missed.

        Before 3.4.36 and 3.5.18, etcd drops a deletion from a watch that starts at the very
        revision up to which it has compacted. The head's event then comes alone.
        """
        record = self._record
        change: Any = None
        async with contextlib.aclosing(self._etcd.watch(record.prefix, self._seen + 1)) as events:
            async for event in events:
                if event.kv.key != record.head:
                    change = event
                    continue
                is_paired = change and change.kv.mod_revision == event.kv.mod_revision
                if event.type == _DELETE or not is_paired:
                    return
                self._publish(change, event.kv.value or change.kv.value)

    def _publish(self, change: Any, value: bytes) -> None:
        self._seen = change.kv.mod_revision
        table, key = self._record.place_of(change.kv.key)
        is_deletion, revision = change.type == _DELETE, self._seen + self._record.offset
        body = self._body_of(table, key, value)
        if is_deletion:
            self.stale.discard((table, key))
        known = self._sent.get(value) if value else self.cache.table(table).get(key)
        obj = known or stored_object(body)
        self.cache.publish(table, key, obj, revision, is_deletion, len(body))
        self._wake()
        self._compact_behind(len(value))

    def _body_of(self, table: str, key: Key, value: bytes) -> bytes:
        """The JSON in a value that the watch has brought. Notes whether that is stale."""
        if self._keyring is None or not value:
            if value.startswith(ENCRYPTED):
                raise Unreadable.without_key(table, key, value)
            return from_value(value)
        body, is_stale = self._keyring.decrypt(table, key, value)
        if is_stale:
            self.stale.add((table, key))
        else:
            self.stale.discard((table, key))
        return body

    def _compact_behind(self, written: int) -> None:
        """Has etcd forget old revisions, which it would otherwise keep until it is full."""
        self._bytes_since_mark += written
        oldest = self._seen - KEPT_REVISIONS
        if self._bytes_since_mark >= KEPT_BYTES:  # large objects would soon fill etcd's quota
            oldest = max(oldest, self._mark)
            self._mark, self._bytes_since_mark = self._seen, 0
        elif oldest < self._compacted + KEPT_REVISIONS // 5:
            return
        self._compacted = oldest
        self._spawn(self._etcd.call("Compact", {"revision": oldest}))

    def _spawn(self, work: Any) -> asyncio.Task[None]:
        """Runs a task until `close`. Its failure reaches only those who wait for it."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task
