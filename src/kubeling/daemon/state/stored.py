"""Reads a cluster's objects straight from its SQLite file or its etcd, with no API server."""

from kubeling.daemon.state.directory import StateDir
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import Resource
from kubeling.machinery.setup_error import SetupError
from kubeling.store import StoreError, sqlite_file
from kubeling.store.contract import stored_object
from kubeling.store.snapshots import Snapshot


async def stored_objects(state: StateDir, resource: Resource) -> list[Object]:
    """Gives an empty list if the store is damaged or out of reach, as on a joined node."""
    try:
        entries = (await read_snapshot(state)).entries
    except (SetupError, StoreError, ApiError, OSError):
        return []
    return [stored_object(each.body) for each in entries if each.table == resource.qualified]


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
