"""Reads a cluster's objects straight from its SQLite file or its etcd, with no API server."""

import contextlib

from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.facts import ClusterFacts
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import Resource
from kubeling.machinery.setup_error import SetupError
from kubeling.store import StoreError, sqlite_file
from kubeling.store.contract import Unreadable, stored_object
from kubeling.store.snapshots import Snapshot


async def stored_objects(state: StateDir, resource: Resource) -> list[Object]:
    """Gives an empty list if the store is damaged or out of reach, as on a joined node.

    It also leaves out what is encrypted with a key that is not at hand.
    """
    try:
        entries = decrypted(await read_snapshot(state), state.facts(), resource).entries
    except (SetupError, StoreError, ApiError, OSError):
        return []
    return [stored_object(each.body) for each in entries if not each.is_encrypted]


def decrypted(snapshot: Snapshot, facts: ClusterFacts | None, *resources: Resource) -> Snapshot:
    """Only the objects of these resources, each decrypted if its key is at hand."""
    tables = {each.qualified for each in resources}
    chosen = snapshot._replace(entries=[e for e in snapshot.entries if e.table in tables])
    if not (facts and chosen.has_encrypted_entries):
        return chosen
    from kubeling.daemon.state.remembered import encryption_only

    if keyring := encryption_only(facts.config).keyring():
        for index, entry in enumerate(chosen.entries):
            with contextlib.suppress(Unreadable):
                body = keyring.decrypt(entry.table, entry.key, entry.body).body
                chosen.entries[index] = entry._replace(body=body)
    return chosen


async def read_snapshot(state: StateDir) -> Snapshot:
    """All objects as of one revision. The cluster may be running."""
    if not ((facts := state.facts()) and facts.etcd):
        return sqlite_file.read_snapshot(state.database)
    from kubeling.daemon.state import shared_store
    from kubeling.store.etcd import keyspace

    async with shared_store.connected(facts.etcd) as etcd:
        record = shared_store.own_record(etcd, await keyspace.read_record(etcd), state.read_keys())
        snapshot, _ = await keyspace.read_snapshot(etcd, record)
    return snapshot
