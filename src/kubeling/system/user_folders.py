"""Keeps root from being led astray in a folder that an ordinary user owns.

`sudo kubeling up` writes a kubeconfig in the home of the user who ran it. Any program of that user
can put a link there, to a file that only root may read or replace, and no check beforehand helps,
since the link may come a moment later. So root does such work with the user's rights, and the
kernel judges each step. What it makes there is then the user's, too.

The trap is a folder of root's inside the user's, such as a state directory. Only root can work in
it, but the user can swap it for a link. So it is opened once, and reached through that descriptor.

Upstream: none.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import NamedTuple


class Access(NamedTuple):
    """How to work on one file."""

    path: Path
    """Use this in place of the path that was given."""
    rights: Callable[[], AbstractContextManager[None]] = contextlib.nullcontext
    """Every call that takes the path goes in this block. No import or `await` may."""


def passes_through(path: Path, user: int) -> bool:
    """Whether the user owns something on the way, and so decides where the path leads."""
    for spelling in (path.absolute(), path.resolve()):
        for each in (*reversed(spelling.parents), spelling):
            with contextlib.suppress(OSError):
                if each.lstat().st_uid == user:
                    return True
    return False


@contextlib.contextmanager
def access_to(path: Path, user: int | None) -> Iterator[Access]:
    """For root that acts on behalf of `user`. With None, the process's own rights hold."""
    if user is None or not passes_through(path, user):
        yield Access(path.resolve())
        return
    path = Path(os.path.abspath(path))
    folder = next(each for each in path.parents if os.path.isdir(each))
    with _held_if_roots(folder) as held:
        if held:
            yield Access(held / path.relative_to(folder))
        else:
            yield Access(path.resolve(), partial(rights_of, user))


@contextlib.contextmanager
def _held_if_roots(folder: Path) -> Iterator[Path | None]:
    """A name that goes on meaning this folder, if it is root's alone and no link has led to it."""
    if sys.platform != "linux":
        yield None
        return
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        held, found = Path(f"/proc/self/fd/{descriptor}"), os.fstat(descriptor)
        is_roots = found.st_uid == 0 and not found.st_mode & 0o022
        yield held if is_roots and held.readlink() == folder else None
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def rights_of(user: int) -> Iterator[None]:
    """Root uses files as that user meanwhile. On Linux, other threads go on as root."""
    if sys.platform == "win32":
        raise NotImplementedError
    set_user: Callable[[int], object] = os.seteuid
    set_group: Callable[[int], object] = os.setegid
    if sys.platform == "linux":
        import ctypes

        libc = ctypes.CDLL(None)
        set_user, set_group = libc.setfsuid, libc.setfsgid
    if os.getgroups():
        os.setgroups([])  # for good: root has no need of them, and the user must not gain them
    own_group = os.getegid()
    set_group(_group_of(user))
    set_user(user)
    try:
        yield
    finally:
        set_user(0)
        set_group(own_group)


def become(user: int) -> None:
    """Gives up root for good."""
    if sys.platform != "win32":
        os.setgroups([])
        os.setgid(_group_of(user))
        os.setuid(user)


def home_of(user: int) -> Path | None:
    """By the machine's accounts, since sudo may or may not have changed `HOME`."""
    if sys.platform != "win32":
        import pwd

        with contextlib.suppress(KeyError):
            return Path(pwd.getpwuid(user).pw_dir)
    return None


def _group_of(user: int) -> int:
    if sys.platform != "win32":
        import pwd

        with contextlib.suppress(KeyError):
            return pwd.getpwuid(user).pw_gid
    return user
