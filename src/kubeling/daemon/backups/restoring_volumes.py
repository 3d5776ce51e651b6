"""Stages the volumes of a backup, and finds a place for the ones that they replace."""

import ctypes
import errno
import os
import tempfile
from pathlib import Path

from kubeling.daemon.backups.file_format import BackupFile, refusal
from kubeling.daemon.backups.local_volumes import (
    check_volumes_can_be_copied,
    is_named_in,
    volumes_in,
)
from kubeling.daemon.backups.progress import Progress, counting
from kubeling.daemon.backups.volume_archive import packing
from kubeling.daemon.backups.volume_archive.unpacking import members_of, unpack
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.restore_commit import Staging
from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.mounts import mount_points
from kubeling.store.snapshots import Snapshot


def folder_beside(backup: Path) -> Path:
    """Where the volumes of a backup in `replaced` lie."""
    return backup.with_suffix("") / "local-volumes"


def stage_volumes(source: BackupFile, staged: Path, progress: Progress) -> list[str]:
    """Writes the backup's volumes into `staged`, flushes them, and returns their names."""
    staged.parent.mkdir(mode=0o700, exist_ok=True)
    staged.mkdir(mode=0o700)
    try:
        if source.backup.volumes == "beside":
            for volume in volumes_in(folder_beside(source.path)):
                _copy(volume, staged, progress)
        else:
            source.unpack_volumes(staged, progress)
        if names := sorted(os.listdir(staged)):
            _sync_file_system(staged)
    except OSError as error:
        what = f"cannot restore {error.filename or 'the volumes'} ({error.strerror})"
        fixes = {errno.ENOSPC: "make room", errno.EPERM: "run this as root"}
        fix = fixes.get(error.errno or 0, "use another --state-dir")
        raise SetupError(f"{what}, so nothing was changed; {fix}, or use --no-volumes") from None
    if strangers := set(names) - {each.name for each in volumes_in(staged)}:
        raise refusal(source.path, f"is damaged ({min(strangers)!r} is not a volume)")
    return names


def outgoing_volumes(state: StateDir, incoming: list[str], snapshot: Snapshot) -> list[str]:
    """The names of the directories that must make way for the restored ones.

    A volume that the backup lacks stays if the restored cluster names it, or if it is not
    Kubeling's.
    """
    folder = Staging(state).volumes.parent
    own = {*volumes_in(folder)} & {*state.inventory().data_in(folder)}
    unneeded = {each.name for each in own if not is_named_in(snapshot, each)}
    outgoing = sorted(unneeded | {name for name in incoming if os.path.lexists(folder / name)})
    if outgoing:
        check_volumes_can_be_copied()
    for point in mount_points() if outgoing else ():
        if point.parent == folder.resolve() and point.name in outgoing:
            raise SetupError(
                f"{point} is a mount point and cannot make way, so nothing was changed; unmount "
                "it, or use --no-volumes"
            )
    return outgoing


def make_place(kept: Path, staged: Path) -> None:
    """Makes `kept` a folder into which volumes can be renamed, so that none has to be copied.

    If the volumes have a file system of their own, it is a link to a hidden folder among them.
    """
    for each in (kept.parent.parent, kept.parent):
        each.mkdir(mode=0o700, exist_ok=True)
    place = Path(tempfile.mkdtemp(prefix=f".replaced-{kept.parent.name}-", dir=staged))
    try:
        place.rename(kept)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        place = place.rename(staged.parent / place.name)
        kept.symlink_to(os.path.relpath(place.resolve(), kept.parent.resolve()))
    _sync_file_system(kept.parent)


def _copy(volume: Path, staged: Path, progress: Progress) -> None:
    """By way of an archive, so that it keeps all that a backup keeps."""
    check_volumes_can_be_copied()
    size = 2 * packing.estimated_size(volume)
    with (
        tempfile.TemporaryFile(dir=staged) as archive,
        counting(progress, f"volume {volume.name}", size) as copied,
    ):
        try:
            packing.pack(volume, volume.name, archive, copied)
        except packing.Changed:
            raise SetupError(f"{volume} changed while it was being read; try again") from None
        packing.end_archive(archive)
        archive.seek(0)
        unpack(members_of(archive), archive, staged, copied)


def _sync_file_system(folder: Path) -> None:
    """One call for all that was written, which is far quicker than an fsync for each file."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))
    finally:
        os.close(descriptor)
