"""Makes directories from a tar archive, and writes nothing outside them.

Whoever wrote to a volume chose its links, and a restore runs as root. So each file is made anew, by
one plain name, in a directory that was itself just made and is still held open. No path is ever
looked up, and so no link can lead elsewhere.
"""

import contextlib
import os
import stat
import tarfile
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote_to_bytes

from kubeling.daemon.backups.progress import OnCopied
from kubeling.daemon.backups.volume_archive import tar_format
from kubeling.daemon.backups.volume_archive.tar_format import as_bytes
from kubeling.runtime.mounts import open_folder

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_NODES = {
    tarfile.FIFOTYPE: stat.S_IFIFO,
    tarfile.CHRTYPE: stat.S_IFCHR,
    tarfile.BLKTYPE: stat.S_IFBLK,
}


class BadMember(ValueError):
    """The archive has a member that no backup would contain."""

    def __init__(self, member: tarfile.TarInfo, why: str) -> None:
        super().__init__(f"{member.name!r} {why}")


class _OpenFolder(NamedTuple):
    member: tarfile.TarInfo
    descriptor: int


def members_of(archive: IO[bytes]) -> Iterator[tarfile.TarInfo]:
    """Reads members from the file's current position, and keeps none of them in memory."""
    with tarfile.open(fileobj=archive, mode="r:", encoding=tar_format.ENCODING) as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]
            yield member


def unpack(
    members: Iterator[tarfile.TarInfo], archive: IO[bytes], folder: Path, copied: OnCopied
) -> None:
    """Creates the members below `folder`, and reads their data from `archive`.

    Each member must follow its directory, and only directories can lie at the top.
    """
    top = open_folder(folder)
    levels: list[_OpenFolder] = []
    try:
        for member in members:
            parent_path, _, name = member.name.rpartition("/")
            while levels and levels[-1].member.name != parent_path:
                _leave(levels.pop())
            is_volume = member.isdir() and name == member.name
            if name in ("", ".", "..") or not (levels or is_volume):
                raise BadMember(member, "lies outside the volumes")
            parent = levels[-1].descriptor if levels else top
            with _naming(member):
                if member.isdir():
                    os.mkdir(as_bytes(name), 0o700, dir_fd=parent)
                    opened = open_folder(as_bytes(name), parent)
                    levels.append(_OpenFolder(member, opened))
                elif member.isreg():
                    _make_file(member, parent, as_bytes(name), archive, copied)
                elif member.islnk():
                    _make_hard_link(member, parent, as_bytes(name), levels[0])
                else:
                    _make_special_file(member, parent, as_bytes(name))
        while levels:
            _leave(levels.pop())
    finally:
        for descriptor in (top, *(level.descriptor for level in levels)):
            os.close(descriptor)


@contextlib.contextmanager
def _naming(member: tarfile.TarInfo) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, member.name) from None


def _leave(folder: _OpenFolder) -> None:
    """Its own mode and time come last, since filling it needs the one and changes the other."""
    try:
        with _naming(folder.member):
            _set_metadata(folder.member, folder.descriptor)
    finally:
        os.close(folder.descriptor)


def _make_file(
    member: tarfile.TarInfo, parent: int, name: bytes, archive: IO[bytes], copied: OnCopied
) -> None:
    size = int(member.pax_headers.get(tar_format.SPARSE_SIZE, member.size))
    sparse_map = member.pax_headers.get(tar_format.SPARSE_MAP, f"0,{size}")
    places = [int(each) for each in sparse_map.split(",")]  # a start, a length, a start, and so on
    archive.seek(member.offset_data)
    with open(os.open(name, _NEW_FILE, 0o600, dir_fd=parent), "wb") as file:
        for start, length in zip(places[::2], places[1::2], strict=True):
            file.seek(start)
            while length > 0:
                if not (chunk := archive.read(min(tar_format.CHUNK_BYTES, length))):
                    raise BadMember(member, "is cut short")
                length -= file.write(chunk)
                copied(len(chunk))
        file.truncate(size)
        _set_metadata(member, file.fileno())


def _make_hard_link(member: tarfile.TarInfo, parent: int, name: bytes, volume: _OpenFolder) -> None:
    top, *way = member.linkname.split("/")
    if top != volume.member.name or not way or ".." in way:
        raise BadMember(member, "is a link to a file outside its volume")
    with contextlib.ExitStack() as stack:
        folder = volume.descriptor
        for step in way[:-1]:
            stack.callback(os.close, folder := open_folder(as_bytes(step), folder))
        first = as_bytes(way[-1])
        os.link(first, name, src_dir_fd=folder, dst_dir_fd=parent, follow_symlinks=False)


def _make_special_file(member: tarfile.TarInfo, parent: int, name: bytes) -> None:
    """These cannot be opened, or not without effect, so they are changed by name."""
    if member.issym():
        os.symlink(as_bytes(member.linkname), name, dir_fd=parent)
    elif member.type in _NODES:
        device = os.makedev(member.devmajor, member.devminor)
        os.mknod(name, _NODES[member.type], device, dir_fd=parent)
    else:
        raise BadMember(member, "is of an unknown type")
    os.chown(name, member.uid, member.gid, dir_fd=parent, follow_symlinks=False)
    if not member.issym():
        os.chmod(name, member.mode, dir_fd=parent)
    os.utime(name, ns=_times(member), dir_fd=parent, follow_symlinks=False)


def _set_metadata(member: tarfile.TarInfo, file: int) -> None:
    """The owner comes first, since a change of owner clears capabilities and the setuid bit."""
    os.chown(file, member.uid, member.gid)
    for keyword, value in member.pax_headers.items():
        if keyword.startswith(tar_format.XATTR):
            name = unquote_to_bytes(keyword.removeprefix(tar_format.XATTR))
            os.setxattr(file, name, as_bytes(value))
    os.chmod(file, member.mode)
    os.utime(file, ns=_times(member))


def _times(member: tarfile.TarInfo) -> tuple[int, int]:
    nanoseconds = int(Decimal(member.pax_headers.get("mtime", member.mtime)).scaleb(9))
    return nanoseconds, nanoseconds
