"""Takes a backup of a state directory's cluster, and puts one in its place."""

import contextlib
import shutil
from pathlib import Path

from msgspec.structs import replace

from kubeling.cluster import shared_store
from kubeling.cluster.backups import Backup, read_backup, write_backup
from kubeling.cluster.state_dir import EtcdFacts, StateDir
from kubeling.model.setup_error import SetupError
from kubeling.store import sqlite_file
from kubeling.store.etcd import keyspace


async def back_up(state: StateDir, path: Path) -> int:
    """Returns the number of objects."""
    if state.owns(path):
        raise SetupError(f"{path} is part of the cluster itself; choose another file")
    backup = await _current(state)
    write_backup(path, backup)
    return len(backup.snapshot.entries)


async def restore(state: StateDir, path: Path, etcd: EtcdFacts | None) -> tuple[int, Path | None]:
    """Returns the number of objects, and where the state that they replace has been kept."""
    keys, facts, snapshot = read_backup(path)
    with state.locked():
        known = state.facts()
        remembered = known.etcd if known else None
        etcd = etcd.following(remembered) if etcd else remembered
        kept = await _keep_previous(state) if known else None
        if etcd:
            async with shared_store.connected(etcd) as connection:
                record = await keyspace.read_record(connection, shared_store.START_SECONDS)
                if record and not (remembered and kept):
                    shared_store.own_record(connection, record, keys)
                    theirs, _ = await keyspace.read_snapshot(connection, record)
                    write_backup(kept := state.free_backup_name(), Backup(keys, facts, theirs))
                fingerprint = keys.authority.fingerprint
                await keyspace.install_snapshot(connection, snapshot.renumbered(), fingerprint)
                etcd = await shared_store.as_member(connection, etcd)
        else:
            sqlite_file.install_snapshot(state.database, snapshot.renumbered())
        state.write_keys(keys)
        state.write_facts(replace(known or facts, etcd=etcd))
    return len(snapshot.entries), kept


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
    for path in (*state.path.glob(f"{state.database.name}*"), *state.path.glob(state.keys.name)):
        damaged.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, damaged)
    return damaged if damaged.exists() else None
