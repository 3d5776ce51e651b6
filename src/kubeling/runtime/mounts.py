"""Mounts, and work on files that may lie on a share which has vanished or no longer answers.

One `stat` on a dead NFS share can block for ever, and on the event loop that would stop the whole
cluster. So such calls run on a thread that can be abandoned, and what is mounted is read from the
kernel's table, which asks no server.

The other danger is to delete a pod's folder while a volume is still mounted in it, and the user's
data with it. So `remove_tree` tries `rmdir` on each directory before it enters: the kernel refuses
that for a mount point.

Upstream: staging/src/k8s.io/mount-utils, pkg/util/removeall, and `SetVolumeOwnership`, in
pkg/volume/volume_linux.go.
"""

import asyncio
import concurrent.futures
import contextlib
import ctypes
import errno
import os
import re
import shutil
import stat
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from kubeling.system.files import once_closed

T = TypeVar("T")

ANSWER_SECONDS = 5
"""A file system that takes longer over one simple question is taken to hang."""

_STALE = (errno.ESTALE, errno.ENOTCONN, errno.EHOSTDOWN, errno.EIO, errno.ECONNABORTED)
_FORCE, _DETACH, _NO_FOLLOW = 1, 2, 8
_measuring: dict[Path, concurrent.futures.Future["os.statvfs_result"]] = {}


class MountSource(NamedTuple):
    """Where files lie, whichever mounts lead to them."""

    device: bytes
    path: Path
    """From the root of that file system."""

    def lies_in(self, other: "MountSource") -> bool:
        return self.device == other.device and self.path.is_relative_to(other.path)


class _Mount(NamedTuple):
    point: Path
    source: MountSource
    is_shared: bool


async def off_loop(work: Callable[[], T], path: Path, seconds: float | None = ANSWER_SECONDS) -> T:
    """Runs the work on a thread. If it is too slow, raises TimeoutError, which is an OSError."""
    return await _outcome(_begin(work), path, seconds)


async def measure(path: Path) -> "os.statvfs_result":
    """`statvfs`, which reaches the server and so shows a hang. Callers share one thread a path."""
    if (asked := _measuring.get(path)) is None or asked.done():
        asked = _measuring[path] = _begin(partial(_measure, path))
        asked.add_done_callback(lambda _: _measuring.pop(path, None))
    return await _outcome(asked, path, ANSWER_SECONDS)


async def condition_of(path: Path) -> Literal["absent", "sound", "stale", "hung"]:
    """How the mount at the path is: a stale one answers with an error, and a hung one never."""
    if path not in mount_points():
        return "absent"
    try:
        await measure(path)
    except TimeoutError:
        return "hung"
    except OSError as error:
        return "stale" if error.errno in _STALE else "sound"
    return "sound"


async def is_still_mounted(path: Path) -> bool:
    """Unmounts a stale mount first, to make way for a new one. A hung one counts as mounted."""
    if (condition := await condition_of(path)) == "stale":
        await unmount(path)
    return condition in ("sound", "hung")


def mount_points() -> list[Path]:
    """Those that this process sees. A path with several mounts stacked on it is listed as often."""
    return [mount.point for mount in _mount_table()]


def is_shared(path: Path) -> bool:
    """Whether mounts that are made below it propagate."""
    return _mount_that_holds(path).is_shared


def source_of(path: Path) -> MountSource:
    """Where the path's files really lie, behind any bind mounts and links."""
    path = path.resolve()
    mount = _mount_that_holds(path)
    return mount.source._replace(path=mount.source.path / path.relative_to(mount.point))


def sources_in(pid: str) -> list[MountSource]:
    """The sources of all that is mounted where that process runs."""
    return [mount.source for mount in _mount_table(pid)]


async def unmount(point: Path, *, force: bool = False) -> None:
    """Detaches without asking the file system. `force` also fails all calls that wait for it."""
    flags = _DETACH | _NO_FOLLOW | (_FORCE if force else 0)
    for _ in range(mount_points().count(point)):
        try:
            await off_loop(partial(_unmount, point, flags), point)
        except OSError:
            if point in mount_points():  # the last writes may hang once it is out of sight
                raise


async def unmount_below(folder: Path) -> None:
    """From the top, since the way to a deeper mount may lead through a broken one."""
    for point in sorted({each for each in mount_points() if each.is_relative_to(folder)}):
        await unmount(point)


async def abort_hung(folder: Path) -> None:
    """Unmounts by force what hangs below the folder. Until then, SIGKILL may not end its users."""
    points = [each for each in mount_points() if each.is_relative_to(folder)]
    conditions = await asyncio.gather(*map(condition_of, points))
    for point, condition in zip(points, conditions, strict=True):
        if condition == "hung":
            await unmount(point, force=True)


async def remove_mounted(folder: Path) -> None:
    """Unmounts all in the folder, and removes it. It may itself be a broken mount."""
    if folder.parent.is_dir() and folder.name in os.listdir(folder.parent):
        await unmount_below(folder)
        await off_loop(partial(remove_tree, folder), folder, None)


def remove_tree(path: Path, *, keep_top: bool = False) -> None:
    """Follows no link, and raises OSError at a mount point instead of entering it."""
    if keep_top:
        for name in os.listdir(path):
            remove_tree(path / name)
        return
    if sys.platform == "win32":
        once_closed(partial(_remove_by_name, path))
        return
    try:
        levels = [(path.parent, os.open(path.parent, os.O_RDONLY), [path.name])]
    except FileNotFoundError:
        return
    try:
        while levels:
            where, folder, names = levels[-1]
            if not names:
                os.close(levels.pop()[1])
            elif _remove_entry(where, folder, names[-1]):
                names.pop()
            else:
                inner = open_folder(names[-1], folder)
                levels.append((where / names[-1], inner, []))
                levels[-1][2].extend(os.listdir(inner))
    finally:
        for level in levels:
            os.close(level[1])


def open_folder(name: Path | str | bytes, parent: int | None = None) -> int:
    """Follows no link."""
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def sync_folder(folder: Path) -> None:
    """Makes the names that have come to it, or gone from it, outlast a loss of power."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def give_to_group(top: Path, group: int, *, unless_top_has_it: bool) -> None:
    """Applies `fsGroup`. The top comes last, so that it shows whether all has been done."""
    wanted, found = 0o770 | stat.S_ISGID, os.stat(top)
    if unless_top_has_it and found.st_gid == group and found.st_mode & wanted == wanted:
        return
    for _, folders, files, parent in os.fwalk(top.resolve(), topdown=False):
        for name in (*files, *folders):
            with contextlib.suppress(FileNotFoundError):
                _give(name, parent, group)
    _give(str(top.resolve()), None, group)


def _give(name: str, parent: int | None, group: int) -> None:
    """By descriptor, since another pod may swap a link in."""
    entry = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
    try:
        if not stat.S_ISLNK(mode := os.fstat(entry).st_mode):
            added = (0o770 | stat.S_ISGID) if stat.S_ISDIR(mode) else 0o660
            os.chown(itself := f"/proc/self/fd/{entry}", -1, group)
            os.chmod(itself, stat.S_IMODE(mode) | added)
    finally:
        os.close(entry)


def _remove_by_name(path: Path) -> None:
    """For Windows, which has no descriptors of folders. `rmtree` enters no junction."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _remove_entry(where: Path, folder: int, name: str) -> bool:
    """False for a directory that has to be emptied first. The kernel refuses a mount point."""
    try:
        try:
            os.rmdir(name, dir_fd=folder)
        except NotADirectoryError:
            os.unlink(name, dir_fd=folder)
    except FileNotFoundError:
        pass
    except OSError as error:
        if error.errno == errno.ENOTEMPTY:
            return False
        why = "Something is mounted here" if error.errno == errno.EBUSY else error.strerror
        raise OSError(error.errno, why, str(where / name)) from None
    return True


def _measure(path: Path) -> "os.statvfs_result":
    os.stat(path)
    return os.statvfs(path)


def _unmount(point: Path, flags: int) -> None:
    if ctypes.CDLL(None, use_errno=True).umount2(os.fsencode(point), flags):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(point))


def _mount_table(pid: str = "self") -> list[_Mount]:
    table = []
    for line in Path("/proc", pid, "mountinfo").read_bytes().splitlines():
        _, _, device, root, point, options = line.partition(b" - ")[0].split(b" ", 5)
        source = MountSource(device, _unescaped(root))
        table.append(_Mount(_unescaped(point), source, b" shared:" in options))
    return table


def _mount_that_holds(path: Path) -> _Mount:
    """In a chroot, the table does not show the one that holds the root."""
    above = [mount for mount in reversed(_mount_table()) if path.is_relative_to(mount.point)]
    unseen = _Mount(Path("/"), MountSource(b"", Path("/")), is_shared=False)
    return max(above, key=lambda mount: len(mount.point.parts), default=unseen)


def _unescaped(text: bytes) -> Path:
    return Path(os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), text)))


def _begin(work: Callable[[], T]) -> concurrent.futures.Future[T]:
    """On a thread of its own: one that never returns would starve a pool, and hold up the exit."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


async def _outcome(future: concurrent.futures.Future[T], path: Path, seconds: float | None) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await asyncio.wrap_future(future)
    except TimeoutError:
        raise TimeoutError(f"{path} does not answer") from None
