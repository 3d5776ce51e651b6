"""Writes a directory to a tar archive, and notices if it changes meanwhile."""

import contextlib
import errno
import hashlib
import os
import stat
import tarfile
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import quote

from kubeling.daemon.backups.progress import OnCopied
from kubeling.daemon.backups.volume_archive import tar_format
from kubeling.daemon.backups.volume_archive.tar_format import as_text

_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
    stat.S_IFCHR: tarfile.CHRTYPE,
    stat.S_IFBLK: tarfile.BLKTYPE,
}
"""A socket is left out. It is nothing without its server, which makes it anew."""
_VANISHED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_MANY_EXTENTS = 100_000


class Changed(Exception):
    """What was read of the directory shows no single instant."""

    def __init__(self, top: Path) -> None:
        super().__init__(top)
        self.top = top


class _Entry(NamedTuple):
    path: str
    """Below the top, which is itself the empty path. Any other begins with a slash."""
    parent: int
    name: bytes
    status: os.stat_result

    @property
    def version(self) -> bytes:
        """The kernel sets `ctime` at every change, and no program can set it back."""
        status = self.status
        return b"%d %d %d\n" % (status.st_ino, status.st_ctime_ns, status.st_size)


class _Extent(NamedTuple):
    """A stretch of a file that is no hole."""

    start: int
    length: int


def estimated_size(top: Path) -> int:
    """The bytes that `pack` will report. Errors are ignored here, since `pack` raises them."""
    total = 0
    with contextlib.suppress(OSError):
        for entry in _walk(top):
            if stat.S_ISREG(entry.status.st_mode):
                stored = min(entry.status.st_size, entry.status.st_blocks * 512)
                total += stored // max(1, entry.status.st_nlink)
    return total


def pack(top: Path, name: str, archive: BinaryIO, copied: OnCopied) -> None:
    """Appends the directory under this name, and reports each piece of data that it has copied.

    It looks at every file before it reads it, and at all of them again in the end. If none has
    changed, then all were just so at the instant between the two rounds.
    """
    before, after = hashlib.sha256(), hashlib.sha256()
    first_names: dict[tuple[int, int], str] = {}
    path = ""
    try:
        for entry in _walk(top):
            path = entry.path
            before.update(entry.version)
            if stat.S_IFMT(entry.status.st_mode) in _TYPES:
                _add(entry, _header(name, entry, first_names), archive, copied)
        for entry in _walk(top):
            after.update(entry.version)
    except OSError as error:
        if error.errno in _VANISHED:
            raise Changed(top) from None
        if error.filename is None:
            raise
        raise OSError(error.errno, error.strerror, f"{top}{path}") from None
    if before.digest() != after.digest():
        raise Changed(top)


def pack_bytes(content: bytes, name: str, archive: BinaryIO) -> None:
    """Appends a file that has this content."""
    header = tarfile.TarInfo(name)
    header.size, header.mode = len(content), 0o600
    _write_header(header, archive)
    archive.write(content)
    archive.write(_padding(header))


def end_archive(archive: BinaryIO) -> None:
    archive.write(bytes(2 * tarfile.BLOCKSIZE))


def _walk(top: Path) -> Iterator[_Entry]:
    """Each directory comes just before what is in it. No link below the top is followed."""
    levels = [("", os.open(top, os.O_RDONLY | os.O_DIRECTORY), list[bytes]())]
    try:
        _, folder, names = levels[0]
        yield _Entry("", folder, b".", os.fstat(folder))
        names += _names_in(folder)
        while levels:
            path, folder, names = levels[-1]
            if not names:
                os.close(levels.pop()[1])
                continue
            name = names.pop()
            entry = _Entry(f"{path}/{as_text(name)}", folder, name, os.lstat(name, dir_fd=folder))
            yield entry
            if stat.S_ISDIR(entry.status.st_mode):
                inner = _open(name, folder, os.O_DIRECTORY)
                levels.append((entry.path, inner, names := []))
                names += _names_in(inner)
    finally:
        for _, folder, _ in levels:
            os.close(folder)


def _names_in(folder: int) -> list[bytes]:
    return sorted(map(os.fsencode, os.listdir(folder)), reverse=True)


def _header(top: str, entry: _Entry, first_names: dict[tuple[int, int], str]) -> tarfile.TarInfo:
    """A file that has several names is stored under the first, and the others are links to that."""
    header, status = tarfile.TarInfo(top + entry.path), entry.status
    header.type, header.mode = _TYPES[stat.S_IFMT(status.st_mode)], stat.S_IMODE(status.st_mode)
    header.uid, header.gid = status.st_uid, status.st_gid
    header.pax_headers = {"mtime": f"{Decimal(status.st_mtime_ns).scaleb(-9):f}"}
    if status.st_nlink > 1 and not header.isdir():
        first = first_names.setdefault((status.st_dev, status.st_ino), header.name)
        if first != header.name:
            header.type, header.linkname = tarfile.LNKTYPE, first
    if header.issym():
        header.linkname = as_text(os.readlink(entry.name, dir_fd=entry.parent))
    elif header.ischr() or header.isblk():
        header.devmajor, header.devminor = os.major(status.st_rdev), os.minor(status.st_rdev)
    return header


def _add(entry: _Entry, header: tarfile.TarInfo, archive: BinaryIO, copied: OnCopied) -> None:
    if not (header.isreg() or header.isdir()):
        _write_header(header, archive)
        return
    file = _open(entry.name, entry.parent)
    try:
        if not os.path.samestat(os.fstat(file), entry.status):
            raise FileNotFoundError(errno.ENOENT, "Another file has taken its place")
        extents = _extents(file, entry.status) if header.isreg() else []
        header.size = sum(extent.length for extent in extents)
        header.pax_headers = {**header.pax_headers, **_attributes(file)}
        if header.isreg() and header.size < entry.status.st_size:
            header.pax_headers = {**header.pax_headers, **_holes(extents, entry.status.st_size)}
        _write_header(header, archive)
        for extent in extents:
            _copy(file, extent, archive, copied)
        archive.write(_padding(header))
    finally:
        os.close(file)


def _attributes(file: int) -> dict[str, str]:
    """These include ACLs and capabilities. An SELinux label is for each machine to give."""
    try:
        names = [name for name in os.listxattr(file) if name != "security.selinux"]
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    values = {quote(os.fsencode(name)): os.getxattr(file, name) for name in names}
    return {tar_format.XATTR + name: as_text(value) for name, value in values.items()}


def _extents(file: int, status: os.stat_result) -> list[_Extent]:
    """Once there are very many, short holes pass for zeros, which keeps the list bounded."""
    size = status.st_size
    if status.st_blocks * 512 >= size:
        return [_Extent(0, size)]
    extents: list[_Extent] = []
    end = 0
    while (start := _seek(file, end, os.SEEK_DATA, size)) < size:
        follows_short_hole = start - end < size // _MANY_EXTENTS
        end = _seek(file, start, os.SEEK_HOLE, size)
        if follows_short_hole and len(extents) > _MANY_EXTENTS:
            start = extents.pop().start
        extents.append(_Extent(start, end - start))
    return extents


def _seek(file: int, start: int, wanted: int, size: int) -> int:
    try:
        return min(os.lseek(file, start, wanted), size)
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return size


def _holes(extents: list[_Extent], size: int) -> dict[str, str]:
    """An empty extent at the end tells `tar` how long to make the file."""
    extents = [*extents, _Extent(size, 0)]
    places = ",".join(f"{start},{length}" for start, length in extents)
    sizes = {tar_format.SPARSE_SIZE: str(size), tar_format.SPARSE_COUNT: str(len(extents))}
    return sizes | {tar_format.SPARSE_MAP: places}


def _copy(file: int, extent: _Extent, archive: BinaryIO, copied: OnCopied) -> None:
    position, end = extent.start, extent.start + extent.length
    while position < end:
        if not (chunk := os.pread(file, min(tar_format.CHUNK_BYTES, end - position), position)):
            raise FileNotFoundError(errno.ENOENT, "The rest of the file has gone")
        archive.write(chunk)
        position += len(chunk)
        copied(len(chunk))


def _write_header(header: tarfile.TarInfo, archive: BinaryIO) -> None:
    archive.write(header.tobuf(tarfile.PAX_FORMAT, tar_format.ENCODING, "surrogateescape"))


def _padding(header: tarfile.TarInfo) -> bytes:
    return bytes(-header.size % tarfile.BLOCKSIZE)


def _open(name: bytes, parent: int, flags: int = 0) -> int:
    return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | flags, dir_fd=parent)
