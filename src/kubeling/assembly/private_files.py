"""Writes files that hold secrets, such as keys, kubeconfigs and backups.

Each is written as a draft that only its owner can read, flushed, and renamed into place. So a crash
leaves the old file or the new one, and nobody else can read either, even for a moment.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from kubeling.system import sudo
from kubeling.system.files import make_private_folder, open_private, replace
from kubeling.system.flushing import flush, flush_descriptor
from kubeling.system.user_folders import Access, access_to

DRAFT_SUFFIX = ".kubeling-draft"


def write_private(path: Path, content: bytes, user: int | None = None) -> None:
    with private_file(path, user) as file:
        file.write(content)


@contextlib.contextmanager
def private_file(path: Path, user: int | None = None) -> Iterator[BinaryIO]:
    """Gives the draft to write to. It replaces `path` if the block ends without an error.

    In a folder of `user`, by default the one who ran sudo, root writes as that user.
    """
    try:
        with access_to(path, user or sudo.caller()) as access, _draft_for(access) as file:
            yield file
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextlib.contextmanager
def _draft_for(access: Access) -> Iterator[BinaryIO]:
    path, rights = access
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}{DRAFT_SUFFIX}")
    with rights():
        make_folders_for(path)
        descriptor = open_private(draft, os.O_EXCL)
    try:
        with open(descriptor, "w+b") as file:
            yield file
            file.flush()
            flush_descriptor(descriptor)
        with rights():
            replace(draft, path)
            with contextlib.suppress(PermissionError):  # a drop box cannot be opened
                flush(path.parent)
    finally:
        with rights():
            draft.unlink(missing_ok=True)


def make_folders_for(path: Path) -> None:
    """Makes the missing parents of a path, closed to others: one may become a state directory."""
    for folder in reversed([each for each in path.parents if not each.exists()]):
        make_private_folder(folder)
