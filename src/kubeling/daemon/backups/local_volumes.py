"""Compares the volumes of the built-in class that a cluster knows with those on the disk."""

import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from kubeling.daemon.state.facts import ClusterFacts
from kubeling.daemon.state.stored import decrypted
from kubeling.machinery.objects import annotations_of, name_of
from kubeling.machinery.resources import NODES, PERSISTENT_VOLUMES
from kubeling.machinery.setup_error import SetupError
from kubeling.rules import local_storage
from kubeling.rules.volume_matching import SELECTED_NODE, claimant_of
from kubeling.store.contract import stored_object
from kubeling.store.snapshots import Snapshot, SnapshotEntry


def volumes_in(folder: Path) -> list[Path]:
    """The volumes' directories, also those whose PersistentVolume is gone, as `Retain` asks."""
    found = sorted(folder.iterdir()) if folder.exists() else []
    prefix = local_storage.DIRECTORY_PREFIX
    return [each for each in found if each.name.startswith(prefix) and each.is_dir()]


def check_volumes_can_be_copied() -> None:
    """Only real containers have any, and their files have Linux's owners, links and attributes."""
    if sys.platform != "linux":
        raise SetupError("only Linux can copy the data of volumes; leave it out with --no-volumes")


def volumes_lacking(
    snapshot: Snapshot, facts: ClusterFacts, present: Collection[str]
) -> Iterator[str]:
    """Describes each volume that should have data, but is not `present` on this node.

    A backup or a restore warns of them, since it covers the disk of one machine only.
    """
    snapshot, own_node = decrypted(snapshot, facts, NODES, PERSISTENT_VOLUMES), facts.node_name
    simulated = {
        entry.key[1]
        for entry in snapshot.entries
        if entry.table == NODES.qualified and not entry.is_encrypted
        if local_storage.VOLUME_FOLDER.encode() not in entry.body
    }
    for entry in _stored_volumes(snapshot):
        if entry.is_encrypted:
            if entry.key[1] not in present:
                yield f"volume {entry.key[1]}, if it has any: without its key that is not known"
            continue
        volume = stored_object(entry.body)
        directory = local_storage.directory_of(volume)
        node = annotations_of(volume).get(SELECTED_NODE, "")
        has_no_data = not directory or local_storage.awaits_directory(volume) or node in simulated
        if not has_no_data and not (node == own_node and directory in present):
            claim = claimant_of(volume)
            whose = f" of claim {'/'.join(claim)}" if claim else ""
            where = "which is missing" if node == own_node else f"which lies on node {node}"
            yield f"volume {name_of(volume)}{whose}, {where}"


def is_named_in(snapshot: Snapshot, directory: Path) -> bool:
    """Whether any PersistentVolume may name the directory. A user's own may adopt retained data."""
    name = directory.name.encode()
    return any(each.is_encrypted or name in each.body for each in _stored_volumes(snapshot))


def _stored_volumes(snapshot: Snapshot) -> Iterator[SnapshotEntry]:
    return (each for each in snapshot.entries if each.table == PERSISTENT_VOLUMES.qualified)
