"""Where a cluster lies in etcd, and how all of it is read, replaced and removed.

    /kubeling/cluster                            a ClusterRecord: the current generation
    /kubeling/members/N                          one for each control plane
    /kubeling/data/G/head                        touched by every write
    /kubeling/data/G/objects/TABLE/SPACE/NAME    an object, as JSON, perhaps compressed or encrypted
    /kubeling/data/G/restoring                   while a restore fills this generation
    /kubeling/reserve/N, /kubeling/full          near and at etcd's quota: see quota.py

A restore fills a new generation and then switches the record, so that it is all or nothing.
"""

import contextlib
import secrets
from collections.abc import AsyncIterator
from itertools import count
from typing import Any

import msgspec

from kubeling.machinery.objects import Key
from kubeling.store.contract import StoreError
from kubeling.store.etcd import connection
from kubeling.store.etcd.connection import Etcd, TooLarge, TooOld, exists, is_at, put, under
from kubeling.store.etcd.values import from_value, is_compressed, to_value
from kubeling.store.snapshots import Snapshot, SnapshotEntry
from kubeling.store.space import Full

FORMAT_VERSION = 3
"""A cluster stays at version 1, which earlier releases read, until it needs one of these two."""
WITH_COMPRESSION, WITH_ENCRYPTION = 2, 3
ROOT = b"/kubeling/"
RECORD, RESERVE, FULL = ROOT + b"cluster", ROOT + b"reserve/", ROOT + b"full"

_MEMBERS, _DATA = ROOT + b"members/", ROOT + b"data/"
_PAGE = 1000
_MOST_OPERATIONS, _MOST_BYTES = 100, 1024 * 1024  # within what etcd takes in one transaction


class ClusterRecord(msgspec.Struct, frozen=True):
    """Says which cluster an etcd holds, and under which prefix its objects lie."""

    authority: str
    """Tells this cluster's keys from any other's."""
    generation: str
    offset: int = 0
    """Added to etcd's revision to give a resourceVersion, since a restore must move those on."""
    format_version: int = 1

    @property
    def prefix(self) -> bytes:
        return _DATA + f"{self.generation}/".encode()

    @property
    def head(self) -> bytes:
        return self.prefix + b"head"

    @property
    def restoring(self) -> bytes:
        return self.prefix + b"restoring"

    def at_least(self, version: int) -> "ClusterRecord":
        return msgspec.structs.replace(self, format_version=max(version, self.format_version))

    def as_put(self) -> dict[str, Any]:
        return put(RECORD, msgspec.json.encode(self))

    def key_for(self, table: str, key: Key) -> bytes:
        return self.prefix + "/".join(("objects", table, *key)).encode()

    def place_of(self, key: bytes) -> tuple[str, Key]:
        """The table and the key of the object at one of etcd's keys."""
        _, table, namespace, name = key.removeprefix(self.prefix).decode().split("/", 3)
        return table, (namespace, name)


async def read_record(
    etcd: Etcd, patience: float = connection.READ_SECONDS
) -> ClusterRecord | None:
    found = (await etcd.get(RECORD, patience)).kvs
    return _decoded_record(etcd, found[0].value) if found else None


def _decoded_record(etcd: Etcd, value: bytes) -> ClusterRecord:
    try:
        fields = msgspec.json.decode(value, type=dict)
        if (version := fields.get("format_version", 1)) > FORMAT_VERSION:
            raise StoreError(
                f"{etcd.name} holds format version {version}, but this Kubeling reads up to "
                f"{FORMAT_VERSION}; upgrade Kubeling to open it"
            )
        return msgspec.convert(fields, ClusterRecord)
    except (ValueError, TypeError) as error:
        why = f"holds a damaged {RECORD.decode()} ({error}), which was left as it is"
        raise StoreError(f"{etcd.name} {why}") from None


async def create_cluster(etcd: Etcd, authority: str) -> None:
    """Writes the record of a new cluster, unless there is a cluster already."""
    record = ClusterRecord(authority, secrets.token_hex(4))
    await etcd.transact([is_at(RECORD, 0)], [record.as_put(), put(record.head, b"")])


async def read_snapshot(etcd: Etcd, record: ClusterRecord) -> tuple[Snapshot, int]:
    """Reads all objects at one revision. It also returns etcd's own, to watch from."""
    entries: list[SnapshotEntry] = []
    head = await etcd.get(record.head, keys_only=True)
    if not head.kvs:
        raise StoreError(f"the cluster in {etcd.name} has been restored or removed")
    span, limit, at = under(record.prefix + b"objects/"), _PAGE, head.header.revision
    while True:
        try:
            page = await etcd.page(span, limit, at)
        except TooOld:
            return await read_snapshot(etcd, record)
        except TooLarge:
            if not (limit := limit // 4):
                raise
            continue
        for each in page.kvs:
            revision = each.mod_revision + record.offset
            table, key = record.place_of(each.key)
            entries.append(SnapshotEntry(table, key, from_value(each.value), revision))
        if not page.more:
            return Snapshot(head.kvs[0].mod_revision + record.offset, entries), at
        span["key"], limit = page.kvs[-1].key + b"\0", min(2 * limit, _PAGE)


async def install_snapshot(etcd: Etcd, snapshot: Snapshot, authority: str) -> None:
    """Replaces all objects, at revisions from the snapshot's on. A failure leaves no key behind."""
    record = ClusterRecord(authority, secrets.token_hex(4), snapshot.revision)
    await remove_other_generations(etcd)
    try:
        await _fill_and_switch(etcd, record, snapshot.entries)
    except BaseException as error:
        # Once this key has gone, a switch whose reply was lost has happened or never will.
        await etcd.call("DeleteRange", {"key": record.restoring})
        current = await read_record(etcd)
        if current is None or current.generation != record.generation:
            await etcd.call("DeleteRange", under(record.prefix), 60)
            if isinstance(error, Full):
                await etcd.compact_and_defragment()
                await etcd.disarm()
            raise
    await remove_other_generations(etcd)


async def _fill_and_switch(etcd: Etcd, record: ClusterRecord, entries: list[SnapshotEntry]) -> None:
    async def write(operations: list[Any]) -> None:
        if not (await etcd.transact([exists(record.restoring)], operations)).succeeded:
            raise StoreError(f"{etcd.name} is in use; stop all control planes, and restore again")

    await etcd.transact([], [put(record.restoring, b"")])
    async for batch in _batches(entries):
        try:
            await write([put(record.key_for(e.table, e.key), e.body) for e in batch])
        except TooLarge as error:
            name = "/".join(filter(None, batch[0].key))
            fix = "delete it or make it smaller, or raise etcd's --max-request-bytes"
            raise TooLarge(f"{batch[0].table} {name} does not fit in {error}; {fix}") from None
        if any(is_compressed(each.body) for each in batch):
            record = record.at_least(WITH_COMPRESSION)
        if any(each.is_encrypted for each in batch):
            record = record.at_least(WITH_ENCRYPTION)
    await write([record.as_put(), put(record.head, b""), {"delete": {"key": record.restoring}}])


async def remove_other_generations(etcd: Etcd) -> None:
    """Removes what a restore has replaced, or left on being killed. Each start tries again."""
    with contextlib.suppress(StoreError):
        spans, revision = [under(_DATA)], 0
        if found := (await etcd.get(RECORD)).kvs:
            ours = under(_decoded_record(etcd, found[0].value).prefix)
            spans = [spans[0] | {"range_end": ours["key"]}, spans[0] | {"key": ours["range_end"]}]
            revision = found[0].mod_revision
        deletions = [{"delete": span} for span in spans]
        await etcd.call("Txn", {"compare": [is_at(RECORD, revision)], "success": deletions}, 60)


async def add_member(etcd: Etcd, known: int | None) -> int:
    """Gives a new control plane a number that no other has."""
    if known is not None and (await etcd.get(_MEMBERS + b"%d" % known)).kvs:
        return known  # with no write, which a full etcd would refuse
    for number in count(known or 0):
        key = _MEMBERS + b"%d" % number
        if (await etcd.transact([is_at(key, 0)], [put(key, b"")])).succeeded or number == known:
            break
    return number


async def remove_member(etcd: Etcd, number: int) -> bool:
    """The last one to go takes the cluster's data with it. Returns whether this was the last."""
    await etcd.call("DeleteRange", {"key": _MEMBERS + b"%d" % number})
    if (await etcd.page(under(_MEMBERS), 1)).kvs:
        return False
    await etcd.call("DeleteRange", under(ROOT), 60)
    return True


async def _batches(entries: list[SnapshotEntry]) -> AsyncIterator[list[SnapshotEntry]]:
    """Yields the entries in the form of etcd's values, as many at once as a transaction takes."""
    batch: list[SnapshotEntry] = []
    size = 0
    for each in entries:
        entry = each._replace(body=await to_value(each.body))
        if batch and (len(batch) == _MOST_OPERATIONS or size + len(entry.body) > _MOST_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += len(entry.body)
    if batch:
        yield batch
