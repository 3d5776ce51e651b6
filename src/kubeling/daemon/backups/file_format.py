"""The backup file: a line of JSON that gives the format and a checksum, and then a tar archive.

The archive's first member holds gzipped lines of JSON: the keys and the settings, and then one
object a line. A directory for each volume follows. Those are not compressed, since pods are paused
while they are written. In format version 1, the gzipped lines follow the first line directly.
Version 3 has encrypted objects, each as a string in base64.
"""

import contextlib
import gzip
import hashlib
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, BinaryIO, Literal, NamedTuple

import msgspec

from kubeling.assembly.private_files import DRAFT_SUFFIX, private_file
from kubeling.daemon.backups.local_volumes import check_volumes_can_be_copied
from kubeling.daemon.backups.progress import Progress, counting, unreported
from kubeling.daemon.backups.volume_archive.packing import end_archive, pack_bytes
from kubeling.daemon.backups.volume_archive.tar_format import CHUNK_BYTES
from kubeling.daemon.backups.volume_archive.unpacking import members_of, unpack
from kubeling.daemon.state.facts import ClusterFacts
from kubeling.machinery.setup_error import SetupError
from kubeling.pki.keys import Keys
from kubeling.store.snapshots import Snapshot, SnapshotEntry
from kubeling.system.locks import try_lock

FORMAT_VERSION = 3
"""A backup without encrypted objects is written as version 2, which earlier releases read."""

VolumePlace = Literal["inside", "beside", "nowhere"]
"""Where the data of a backup's volumes is. A restore puts it beside the backup that it keeps."""

_OBJECTS = "cluster.jsonl.gz"
_LONGEST_COVER = 4096
_NO_CHECKSUM = "0" * 2 * hashlib.sha256().digest_size
_QUICKLY_READ = 64 << 20
_DAMAGE = (ValueError, ArithmeticError, EOFError, gzip.BadGzipFile, zlib.error, tarfile.TarError)


class Backup(NamedTuple):
    """All that a backup holds but the data of its volumes."""

    keys: Keys
    facts: ClusterFacts
    snapshot: Snapshot
    volumes: VolumePlace = "nowhere"


class _Cover(msgspec.Struct):
    """The first line of the file."""

    kind: Literal["KubelingBackup"]
    format_version: int
    sha256: str = ""


class _Head(msgspec.Struct):
    """The first of the gzipped lines."""

    keys: str
    facts: ClusterFacts
    revision: int
    volumes: VolumePlace = "nowhere"


_LINE = msgspec.json.Decoder(tuple[str, tuple[str, str], msgspec.Raw, int])


def write_backup(
    path: Path,
    backup: Backup,
    add_volumes: Callable[[BinaryIO], None] | None = None,
    progress: Progress = unreported,
) -> None:
    """Writes the file all at once or not at all. `add_volumes` appends to its archive."""
    version = 3 if backup.snapshot.has_encrypted_entries else 2
    blank_cover = _cover(version, _NO_CHECKSUM)
    try:
        _remove_abandoned_drafts(path.resolve().parent)
        with private_file(path) as file:
            with contextlib.suppress(OSError):  # a share may have no locks
                try_lock(file.fileno())
            file.write(blank_cover)
            pack_bytes(_encoded(backup), _OBJECTS, file)
            if add_volumes:
                add_volumes(file)
            end_archive(file)
            file.seek(len(blank_cover))  # the checksum comes last, from what the file then holds
            checksum = _checksum_of_rest(file, progress)
            file.seek(0)
            file.write(_cover(version, checksum))
    except OSError as error:
        raise SetupError(f"cannot write {path} ({error.strerror}); choose another file") from None


def _remove_abandoned_drafts(folder: Path) -> None:
    """A backup that was killed leaves one, which may be large. One that goes on has its lock."""
    blank_covers = [_cover(version, _NO_CHECKSUM) for version in range(2, FORMAT_VERSION + 1)]
    for draft in folder.glob(f".*{DRAFT_SUFFIX}"):
        with contextlib.suppress(OSError):
            with draft.open("r+b") as file:
                is_left = file.readline(_LONGEST_COVER) in blank_covers and try_lock(file.fileno())
            if is_left:
                draft.unlink()


class BackupFile(NamedTuple):
    """An open backup that has passed its checksum, and whose volumes have yet to be read."""

    path: Path
    backup: Backup
    file: IO[bytes]
    members: Iterator[tarfile.TarInfo]

    def unpack_volumes(self, folder: Path, progress: Progress) -> None:
        with _refusing_damage(self.path):
            if first := next(self.members, None):
                check_volumes_can_be_copied()
                with counting(progress, "restoring volumes", _bytes_left(self.file)) as copied:
                    unpack(chain([first], self.members), self.file, folder, copied)


@contextlib.contextmanager
def open_backup(path: Path, progress: Progress = unreported) -> Iterator[BackupFile]:
    """Raises SetupError for a file that is damaged, or is of a newer format."""
    with _rereadable(path) as file:
        cover = _read_cover(path, file)
        start = file.tell()
        if _checksum_of_rest(file, progress) != cover.sha256:
            raise refusal(path, "is damaged: it fails its checksum")
        file.seek(start)
        members = iter(()) if cover.format_version == 1 else members_of(file)
        with _refusing_damage(path):
            objects = next(members, None)
            backup = _decoded(file.read(objects.size if objects else -1))
        yield BackupFile(path, backup, file, members)


@contextlib.contextmanager
def _rereadable(path: Path) -> Iterator[IO[bytes]]:
    """All of a backup is checked before any of it is used, so one from a pipe is kept meanwhile."""
    with path.open("rb") as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy


def _cover(version: int, checksum: str) -> bytes:
    return msgspec.json.encode(_Cover("KubelingBackup", version, checksum)) + b"\n"


def _read_cover(path: Path, file: IO[bytes]) -> _Cover:
    try:
        cover = msgspec.json.decode(file.readline(_LONGEST_COVER), type=_Cover)
    except ValueError:
        raise refusal(path, "is not a Kubeling backup, or is damaged") from None
    if not 1 <= cover.format_version <= FORMAT_VERSION:
        raise SetupError(
            f"{path} has format version {cover.format_version}, but this Kubeling reads up to "
            f"{FORMAT_VERSION}; upgrade Kubeling to restore it"
        )
    return cover


def _checksum_of_rest(file: IO[bytes], progress: Progress) -> str:
    checksum, size = hashlib.sha256(), _bytes_left(file)
    with counting(progress if size > _QUICKLY_READ else unreported, "checksum", size) as read:
        while chunk := file.read(CHUNK_BYTES):
            checksum.update(chunk)
            read(len(chunk))
    return checksum.hexdigest()


def _bytes_left(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def _encoded(backup: Backup) -> bytes:
    keys, facts, snapshot, volumes = backup
    head = _Head(keys.pem.decode(), facts, snapshot.revision, volumes)
    entries = ((e.table, e.key, _as_json(e), e.revision) for e in snapshot.entries)
    return gzip.compress(msgspec.json.Encoder().encode_lines([head, *entries]), 3)


def _decoded(gzipped: bytes) -> Backup:
    head_line, *lines = gzip.decompress(gzipped).splitlines()
    head = msgspec.json.decode(head_line, type=_Head)
    rows = map(_LINE.decode, lines)
    entries = [SnapshotEntry(table, key, _as_body(body), rev) for table, key, body, rev in rows]
    snapshot = Snapshot(head.revision, entries)
    return Backup(Keys.from_pem(head.keys.encode()), head.facts, snapshot, head.volumes)


def _as_json(entry: SnapshotEntry) -> bytes | msgspec.Raw:
    """msgspec writes bytes in base64."""
    return entry.body if entry.is_encrypted else msgspec.Raw(entry.body)


def _as_body(json: msgspec.Raw) -> bytes:
    body = bytes(json)
    return msgspec.json.decode(body, type=bytes) if body.startswith(b'"') else body


@contextlib.contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise refusal(path, f"is damaged ({error})") from None


def refusal(path: Path, why: str) -> SetupError:
    """The error for a backup that cannot be restored."""
    return SetupError(f"{path} {why}; nothing was changed, so restore another copy")
