"""Takes a backup of a state directory's cluster, which may be running.

The store gives its objects as of one revision. A volume has no revisions, so the pods that have it
mounted are paused while it is read. It then holds what a crash would have left, from which a
database knows how to recover.
"""

import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec.structs import replace

from kubeling.assembly import loops
from kubeling.daemon.backups.file_format import Backup, write_backup
from kubeling.daemon.backups.local_volumes import (
    check_volumes_can_be_copied,
    volumes_in,
    volumes_lacking,
)
from kubeling.daemon.backups.progress import Progress, counting
from kubeling.daemon.backups.volume_archive.packing import Changed, estimated_size, pack
from kubeling.daemon.node.rootless import reach_pods_files
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.lost_files import check_nothing_is_lost
from kubeling.daemon.state.moved_directory import check_not_moved
from kubeling.daemon.state.restore_commit import finish_abandoned_restore
from kubeling.daemon.state.stored import read_snapshot
from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.mounts import source_of

_SECONDS_BEFORE_ATTEMPTS = (0, 0.1, 1, 4, 10, 15)
"""Together they outlast the usual grace period of a pod that is shutting down."""


class BackedUp(NamedTuple):
    objects: int
    volumes: int
    warnings: list[str]


def back_up(state: StateDir, path: Path, progress: Progress, *, with_volumes: bool) -> BackedUp:
    """Writes the backup file. If anything fails, a file that was at `path` stays as it was."""
    reach_pods_files(state)
    layout = Layout(state.path)
    if state.owns(path) or path.resolve().is_relative_to(layout.local_volumes.resolve()):
        raise SetupError(f"{path} is part of the cluster itself; choose another file")
    if path.exists() and not path.is_file():
        raise SetupError(f"{path} is a device or a pipe; give the name of a file")
    finish_abandoned_restore(state)
    backup = loops.run(current_cluster(state))
    if not with_volumes:
        write_backup(path, backup, progress=progress)
        return BackedUp(len(backup.snapshot.entries), 0, [])
    check_not_moved(state)
    packed: list[str] = []
    add_volumes = partial(_add_volumes, layout, packed, progress)
    write_backup(path, backup._replace(volumes="inside"), add_volumes, progress)
    warnings = [
        f"the backup lacks the data of {volume}"
        for volume in volumes_lacking(backup.snapshot, backup.facts, packed)
    ]
    return BackedUp(len(backup.snapshot.entries), len(packed), warnings)


async def current_cluster(state: StateDir) -> Backup:
    """The keys, facts and objects of a state directory, without its volumes."""
    facts = state.facts()
    check_nothing_is_lost(state)
    if facts is None or facts.joined:
        raise SetupError(f"there is no control plane in {state.path}; name one with --state-dir")
    return Backup(state.read_keys(), replace(facts, etcd=None), await read_snapshot(state))


def _add_volumes(layout: Layout, packed: list[str], progress: Progress, archive: BinaryIO) -> None:
    try:
        for group in _groups(layout):
            packed += _add_group(layout, group, progress, archive)
    except OSError as error:
        if error.filename is None:  # it is the archive's
            raise
        raise _unreadable(error) from None


def _groups(layout: Layout) -> Iterator[list[Path]]:
    """The volumes of one pod go together, since a database may keep its log in the second."""
    groups: list[tuple[list[Path], set[Path]]] = []
    for volume, users in _users(layout, volumes_in(layout.local_volumes)).items():
        together = [volume]
        for group in [group for group in groups if group[1] & users]:
            groups.remove(group)
            together, users = group[0] + together, group[1] | users
        groups.append((together, users))
    return (volumes for volumes, _ in groups)


def _users(layout: Layout, volumes: list[Path]) -> dict[Path, set[Path]]:
    """For each volume, the cgroups of the pods that have it mounted, or a part of it."""
    if not volumes:
        return {}
    check_volumes_can_be_copied()
    from kubeling.runtime.containerd.freezer import mounts_of_pods

    pods = mounts_of_pods(layout)
    sources = {volume: source_of(volume) for volume in volumes}
    return {
        volume: {pod for pod, mounts in pods.items() if any(m.lies_in(source) for m in mounts)}
        for volume, source in sources.items()
    }


def _add_group(
    layout: Layout, volumes: list[Path], progress: Progress, archive: BinaryIO
) -> list[str]:
    """Archives the volumes, and returns the names of those that still exist.

    A pod that starts or stops meanwhile may change a volume, and then the group is read again.
    """
    start = archive.tell()
    for seconds in _SECONDS_BEFORE_ATTEMPTS:
        time.sleep(seconds)
        volumes = [each for each in volumes if each.exists()]
        try:
            _read_paused(layout, volumes, progress, archive)
        except Changed as error:
            changing = error.top
            archive.seek(start)
            archive.truncate()
        else:
            return [each.name for each in volumes]
    raise SetupError(
        f"{changing} keeps changing though its pods are paused, so no backup was written; stop "
        "what else writes to it, or use --no-volumes"
    )


def _read_paused(
    layout: Layout, volumes: list[Path], progress: Progress, archive: BinaryIO
) -> None:
    from kubeling.runtime.containerd.freezer import paused

    sizes = {volume: estimated_size(volume) for volume in volumes}
    with paused(layout, set().union(*_users(layout, volumes).values())):
        for volume, size in sizes.items():
            with counting(progress, f"volume {volume.name}", size) as copied:
                pack(volume, volume.name, archive, copied)


def _unreadable(error: OSError) -> SetupError:
    why = f"cannot read {os.fsdecode(error.filename)} ({error.strerror}), so no backup was written"
    fix = "run this as root" if isinstance(error, PermissionError) else "try again"
    return SetupError(f"{why}; {fix}, or use --no-volumes")
