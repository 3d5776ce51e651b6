"""Where a cluster lies in etcd, and how all of it is read, replaced and removed.

    /kubeling/cluster                            the Record, which names the current generation
    /kubeling/members/N                          one for each control plane
    /kubeling/data/G/head                        touched by every write
    /kubeling/data/G/objects/TABLE/SPACE/NAME    an object, as JSON

A restore fills a new generation and then switches the record, so that it is all or nothing.
"""

import secrets
from collections.abc import Iterator
from itertools import count

import msgspec

from kubeling.model.objects import Key
from kubeling.store.contract import StoreError
from kubeling.store.etcd.connection import READ_SECONDS, Etcd, TooLarge, TooOld, is_at, put, under
from kubeling.store.snapshots import Entry, Snapshot

FORMAT_VERSION = 1
ROOT = b"/kubeling/"

_RECORD, _MEMBERS, _DATA = ROOT + b"cluster", ROOT + b"members/", ROOT + b"data/"
_PAGE = 1000
_MOST_OPERATIONS, _MOST_BYTES = 100, 1024 * 1024  # within what etcd takes in one transaction


class Record(msgspec.Struct, frozen=True):
    authority: str
    """Tells this cluster's keys from any other's."""
    generation: str
    offset: int = 0
    """Added to etcd's revision to give a resourceVersion, since a restore must move those on."""
    format_version: int = FORMAT_VERSION

    @property
    def prefix(self) -> bytes:
        return _DATA + f"{self.generation}/".encode()

    @property
    def head(self) -> bytes:
        return self.prefix + b"head"

    def key_for(self, table: str, key: Key) -> bytes:
        return self.prefix + "/".join(("objects", table, *key)).encode()

    def place_of(self, key: bytes) -> tuple[str, Key]:
        _, table, namespace, name = key.removeprefix(self.prefix).decode().split("/", 3)
        return table, (namespace, name)


async def read_record(etcd: Etcd, patience: float = READ_SECONDS) -> Record | None:
    found = (await etcd.get(_RECORD, patience)).kvs
    if not found:
        return None
    try:
        fields = msgspec.json.decode(found[0].value, type=dict)
        if (version := fields.get("format_version", 1)) > FORMAT_VERSION:
            raise StoreError(
                f"{etcd.name} holds format version {version}, but this Kubeling reads up to "
                f"{FORMAT_VERSION}; upgrade Kubeling to open it"
            )
        return msgspec.convert(fields, Record)
    except (ValueError, TypeError) as error:
        why = f"holds a damaged {_RECORD.decode()} ({error}), which was left as it is"
        raise StoreError(f"{etcd.name} {why}") from None


async def found_cluster(etcd: Etcd, authority: str) -> None:
    """Does nothing if there is a cluster already."""
    record = Record(authority, secrets.token_hex(4))
    writes = [put(_RECORD, msgspec.json.encode(record)), put(record.head, b"")]
    await etcd.transact([is_at(_RECORD, 0)], writes)


async def read_snapshot(etcd: Etcd, record: Record) -> tuple[Snapshot, int]:
    """Also returns etcd's own revision, from which a watch goes on."""
    entries: list[Entry] = []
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
            entries.append(Entry(*record.place_of(each.key), each.value, revision))
        if not page.more:
            return Snapshot(head.kvs[0].mod_revision + record.offset, entries), at
        span["key"], limit = page.kvs[-1].key + b"\0", min(2 * limit, _PAGE)


async def install_snapshot(etcd: Etcd, snapshot: Snapshot, authority: str) -> None:
    """The objects get revisions from the snapshot's on."""
    record = Record(authority, secrets.token_hex(4), snapshot.revision)
    for batch in _batches(snapshot.entries):
        await etcd.transact([], [put(record.key_for(e.table, e.key), e.body) for e in batch])
    await etcd.transact([], [put(_RECORD, msgspec.json.encode(record)), put(record.head, b"")])
    ours, all_data = under(record.prefix), under(_DATA)
    for start, end in ((_DATA, ours["key"]), (ours["range_end"], all_data["range_end"])):
        await etcd.call("DeleteRange", {"key": start, "range_end": end}, 60)


async def add_member(etcd: Etcd, known: int | None) -> int:
    """Gives a new control plane a number that no other has."""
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


def _batches(entries: list[Entry]) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        if batch and (len(batch) == _MOST_OPERATIONS or size + len(entry.body) > _MOST_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += len(entry.body)
    if batch:
        yield batch
