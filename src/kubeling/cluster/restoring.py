"""Takes a backup of a state directory's cluster, and puts one in its place."""

import contextlib
import shutil
from pathlib import Path

from msgspec.structs import replace

from kubeling.cluster import shared_store
from kubeling.cluster.backups import Backup, read_backup, write_backup
from kubeling.cluster.election import LEASE
from kubeling.cluster.state_dir import DamagedFacts, EtcdFacts, Facts, StateDir
from kubeling.model.resources import LEASES
from kubeling.model.setup_error import SetupError
from kubeling.registry.peers import is_peer
from kubeling.store import sqlite_file
from kubeling.store.contract import stored_object
from kubeling.store.etcd import keyspace
from kubeling.store.etcd.connection import Etcd
from kubeling.store.snapshots import Entry, Snapshot


async def back_up(state: StateDir, path: Path) -> int:
    """Returns the number of objects."""
    if state.owns(path):
        raise SetupError(f"{path} is part of the cluster itself; choose another file")
    backup = await _current(state)
    write_backup(path, backup)
    return len(backup.snapshot.entries)


async def restore(state: StateDir, path: Path, etcd: EtcdFacts | None) -> tuple[int, Path | None]:
    """Returns the number of objects, and where the state that they replace has been kept."""
    keys, facts, snapshot = backup = read_backup(path)
    with state.locked():
        known = _readable_facts(state)
        if known and known.joined:
            raise SetupError(
                f"{state.path} holds a node of a cluster elsewhere; use another --state-dir"
            )
        remembered = known.etcd if known else None
        etcd = etcd.following(remembered) if etcd else remembered
        snapshot = _without_leases_of_processes(snapshot).renumbered()
        if etcd:
            async with shared_store.connected(etcd) as connection:
                record = await keyspace.read_record(connection, shared_store.START_SECONDS)
                theirs = record and await _found_in(connection, record, state, backup)
                kept = await _keep_previous(state)
                if theirs and not (kept and kept.is_file() and etcd == remembered):
                    write_backup(kept := state.free_backup_name(), theirs)
                fingerprint = keys.authority.fingerprint
                await keyspace.install_snapshot(connection, snapshot, fingerprint)
                etcd = await shared_store.as_member(connection, etcd)
        else:
            kept = await _keep_previous(state)
            sqlite_file.install_snapshot(state.database, snapshot)
        state.write_keys(keys)
        if not known:
            state.facts_file.unlink(missing_ok=True)
        state.write_facts(replace(known or facts, etcd=etcd))
    return len(snapshot.entries), kept


def _readable_facts(state: StateDir) -> Facts | None:
    try:
        return state.facts()
    except DamagedFacts:
        return None


def _without_leases_of_processes(snapshot: Snapshot) -> Snapshot:
    """Those who held them are gone, and nobody need wait for that to show."""

    def is_kept(entry: Entry) -> bool:
        is_lease = entry.table == LEASES.qualified
        return not (is_lease and (entry.key == LEASE or is_peer(stored_object(entry.body))))

    return snapshot._replace(entries=[*filter(is_kept, snapshot.entries)])


async def _found_in(etcd: Etcd, record: keyspace.Record, state: StateDir, backup: Backup) -> Backup:
    """Refuses a cluster that is neither the backup's nor the state directory's."""
    keys = backup.keys
    if record.authority != keys.authority.fingerprint and state.keys.exists():
        keys = state.read_keys()
    if record.authority != keys.authority.fingerprint:
        raise SetupError(
            f"{etcd.name} holds another cluster, which was left as it is; use another etcd"
        )
    snapshot, _ = await keyspace.read_snapshot(etcd, record)
    return Backup(keys, backup.facts, snapshot)


async def _current(state: StateDir) -> Backup:
    facts = state.facts()
    if facts is None or not state.keys.exists():
        raise SetupError(f"there is no control plane in {state.path}; name one with --state-dir")
    keys = state.read_keys()
    if facts.etcd:
        async with shared_store.connected(facts.etcd) as etcd:
            record = shared_store.own_record(etcd, await keyspace.read_record(etcd), keys)
            snapshot, _ = await keyspace.read_snapshot(etcd, record)
    else:
        snapshot = sqlite_file.read_snapshot(state.database)
    return Backup(keys, replace(facts, etcd=None), snapshot)


async def _keep_previous(state: StateDir) -> Path | None:
    """Damage is the usual reason for a restore, so a file that cannot be read is set aside."""
    kept = state.free_backup_name()
    with contextlib.suppress(SetupError):
        write_backup(kept, await _current(state))
        return kept
    damaged = kept.with_suffix("")
    patterns = f"{state.database.name}*", state.keys.name, state.facts_file.name
    for path in (each for pattern in patterns for each in state.path.glob(pattern)):
        damaged.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.copy2(path, damaged)
    return damaged if damaged.exists() else None
