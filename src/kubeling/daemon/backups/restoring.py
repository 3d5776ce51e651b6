"""Puts the cluster of a backup in a state directory, and keeps the one that was there.

This stages the new cluster and commits it. `restore_commit` says how that survives a kill.
"""

import contextlib
import shutil
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kubeling.assembly import loops
from kubeling.daemon.backups import restoring_volumes
from kubeling.daemon.backups.backing_up import current_cluster
from kubeling.daemon.backups.file_format import Backup, VolumePlace, open_backup, write_backup
from kubeling.daemon.backups.local_volumes import volumes_in, volumes_lacking
from kubeling.daemon.backups.progress import Progress
from kubeling.daemon.node.rootless import reach_pods_files
from kubeling.daemon.node.stopping import remove_containers
from kubeling.daemon.state import remembered, shared_store
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.facts import ClusterFacts, DamagedFacts, EtcdFacts
from kubeling.daemon.state.restore_commit import RestorePlan, Staging, finish_restore
from kubeling.daemon.state.stored import decrypted
from kubeling.machinery.resources import LEASES, PERSISTENT_VOLUMES
from kubeling.machinery.setup_error import SetupError
from kubeling.registry.controllers.peers import is_peer
from kubeling.store import sqlite_file
from kubeling.store.contract import stored_object
from kubeling.store.disk_reserve import reserve_of
from kubeling.store.etcd import keyspace
from kubeling.store.snapshots import Snapshot, SnapshotEntry
from kubeling.system.files import make_private_folder
from kubeling.system.flushing import flush


class Restored(NamedTuple):
    objects: int
    volumes: int
    kept: Path | None
    """The cluster that was replaced."""
    kept_volumes: Path | None
    warnings: list[str]


def restore(
    state: StateDir, path: Path, etcd: EtcdFacts | None, progress: Progress, *, with_volumes: bool
) -> Restored:
    """Restores the backup at `path`, into SQLite or into etcd. The cluster must be stopped.

    Its objects get new revisions, so that a client which still watches from an old one lists again.
    """
    staging = Staging(state)
    with open_backup(path, progress) as source, state.locked():
        has_containers = source.backup.facts.runtime == "containerd"
        reach_pods_files(state, wholly=True, are_coming=has_containers)
        loops.run(finish_restore(state))
        facts = _facts_after(state, source.backup, etcd)
        if facts.etcd and source.backup.facts.virtual_time is not None:
            fix = "restore it to a state directory with SQLite"
            raise SetupError(f"this backup's cluster has a virtual clock, which etcd cannot; {fix}")
        snapshot = _without_leases_of_processes(source.backup.snapshot, facts).renumbered()
        backup = source.backup._replace(facts=facts, snapshot=snapshot)
        incoming, outgoing = list[str](), list[str]()
        try:
            _stage(staging.cluster, backup)
            if with_volumes and backup.volumes != "nowhere":
                incoming = restoring_volumes.stage_volumes(source, staging.volumes, progress)
                volumes = decrypted(snapshot, facts, PERSISTENT_VOLUMES)
                outgoing = restoring_volumes.outgoing_volumes(state, incoming, volumes)
            kept, kept_volumes = loops.run(_commit(state, staging, backup, outgoing))
        finally:
            loops.run(finish_restore(state))
        present = [each.name for each in volumes_in(staging.volumes.parent)]
    warnings = [
        f"no data was restored for {volume}" for volume in volumes_lacking(snapshot, facts, present)
    ]
    return Restored(len(snapshot.entries), len(incoming), kept, kept_volumes, warnings)


def set_aside(state: StateDir) -> Path | None:
    """Copies the cluster's files as they are, for when they cannot be read. None without any."""
    folder = state.free_backup_name().with_suffix("")
    for path in (*sqlite_file.files_of(state.database), state.keys, state.facts_file):
        if path.exists() and path != reserve_of(state.database):
            make_private_folder(folder.parent)
            make_private_folder(folder)
            flush(Path(shutil.copy2(path, folder)))
    if not folder.exists():
        return None
    flush(folder)
    flush(folder.parent)
    return folder


def _facts_after(state: StateDir, backup: Backup, etcd: EtcdFacts | None) -> ClusterFacts:
    """They are the backup's, since its volumes are bound to its node's name, with exceptions.

    A control plane that goes on sharing its cluster through etcd stays the node that it is, though
    another may have taken the backup. A backup that is too old to hold settings leaves its
    cluster with those that it has. And a cluster that encrypts goes on doing so.
    """
    try:
        known = state.facts()
    except DamagedFacts:
        known = None
    if known is None:
        return replace(backup.facts, etcd=etcd)
    if known.joined:
        fix = "use another --state-dir"
        raise SetupError(f"{state.path} holds a node of a cluster elsewhere; {fix}")
    is_same_cluster = _may_be_cluster_of(state, backup)
    config = backup.facts.config
    if is_same_cluster:
        config = remembered.with_encryption_of(config or known.config, known.config)
    return replace(
        known if is_same_cluster and known.etcd else backup.facts,
        etcd=etcd.following(known.etcd) if etcd else known.etcd,
        config=config,
    )


def _may_be_cluster_of(state: StateDir, backup: Backup) -> bool:
    """Keys that are lost or damaged are a reason to restore the same cluster."""
    with contextlib.suppress(SetupError, FileNotFoundError):
        return state.read_keys().authority.fingerprint == backup.keys.authority.fingerprint
    return True


def _without_leases_of_processes(snapshot: Snapshot, facts: ClusterFacts) -> Snapshot:
    """Drops the Leases of control planes, so that nobody waits for them to lapse."""
    readable = (e for e in decrypted(snapshot, facts, LEASES).entries if not e.is_encrypted)
    peers = {entry.key for entry in readable if is_peer(stored_object(entry.body))}
    dropped = {shared_store.LEADER_LEASE, *peers}

    def is_kept(entry: SnapshotEntry) -> bool:
        return entry.table != LEASES.qualified or entry.key not in dropped

    return snapshot._replace(entries=[*filter(is_kept, snapshot.entries)])


def _stage(staged: StateDir, backup: Backup) -> None:
    staged.path.mkdir(mode=0o700)
    staged.write_keys(backup.keys)
    staged.write_facts(backup.facts)
    if not backup.facts.etcd:
        sqlite_file.install_snapshot(staged.database, backup.snapshot)


async def _commit(
    state: StateDir, staging: Staging, backup: Backup, outgoing: list[str]
) -> tuple[Path | None, Path | None]:
    """Saves the old cluster, and then takes the step after which the restore counts.

    Returns where the old cluster is kept, and where its volumes are.
    """
    etcd = backup.facts.etcd
    in_etcd = await _found_in_etcd(etcd, state, backup) if etcd else None
    # Pods outlive a SIGTERM, and would go on writing to the volumes that are being replaced.
    await remove_containers(state)
    kept_volumes = restoring_volumes.folder_beside(state.free_backup_name())
    kept = await _keep_previous(state, "beside" if outgoing else "nowhere")
    if in_etcd and not (kept and kept.is_file() and _is_kept_in(etcd, state)):
        write_backup(kept := state.free_backup_name(), in_etcd)
    if outgoing:
        restoring_volumes.make_place(kept_volumes, staging.volumes)
    kept_in = str(kept_volumes.relative_to(state.path))
    staging.write_plan(RestorePlan(outgoing, kept_in, backup.snapshot.revision if etcd else None))
    if etcd:
        async with shared_store.connected(etcd) as connection:
            authority = backup.keys.authority.fingerprint
            await keyspace.install_snapshot(connection, backup.snapshot, authority)
    return kept, kept_volumes if outgoing else None


def _is_kept_in(etcd: EtcdFacts | None, state: StateDir) -> bool:
    known = state.facts()
    return known is not None and known.etcd == etcd


async def _found_in_etcd(facts: EtcdFacts, state: StateDir, backup: Backup) -> Backup | None:
    """The cluster that etcd holds, if any, as a backup.

    Raises SetupError if it is neither the backup's cluster nor the state directory's.
    """
    async with shared_store.connected(facts) as etcd:
        if (record := await keyspace.read_record(etcd, shared_store.START_SECONDS)) is None:
            return None
        keys = backup.keys
        if record.authority != keys.authority.fingerprint and state.keys.exists():
            keys = state.read_keys()
        if record.authority != keys.authority.fingerprint:
            raise SetupError(
                f"{etcd.name} holds another cluster, which was left as it is; use another etcd"
            )
        snapshot, _ = await keyspace.read_snapshot(etcd, record)
    return Backup(keys, replace(backup.facts, etcd=None), snapshot)


async def _keep_previous(state: StateDir, volumes: VolumePlace) -> Path | None:
    """Damage is the usual reason for a restore, so files that cannot be read are set aside."""
    try:
        previous = await current_cluster(state)
    except SetupError:
        return set_aside(state)
    write_backup(kept := state.free_backup_name(), previous._replace(volumes=volumes))
    return kept
