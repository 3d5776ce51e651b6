"""Writes files that hold secrets, such as keys, kubeconfigs and backups.

Each is written as a draft that only its owner can read, flushed, and renamed into place. So a crash
leaves the old file or the new one, and nobody else can read either, even for a moment.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

DRAFT_SUFFIX = ".kubeling-draft"


def write_private(path: Path, content: bytes) -> None:
    with private_file(path) as file:
        file.write(content)


@contextlib.contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """Gives the draft to write to. It replaces `path` if the block ends without an error."""
    from kubeling.store.flushing import flush, flush_descriptor  # the store is slow to import

    path = path.resolve()
    make_folders_for(path)
    descriptor, draft = tempfile.mkstemp(DRAFT_SUFFIX, f".{path.name}.", path.parent)
    try:
        with open(descriptor, "w+b") as file:
            yield file
            file.flush()
            flush_descriptor(descriptor)
        _hand_over(Path(draft))
        os.replace(draft, path)
        if os.access(path.parent, os.R_OK):  # a drop box cannot be opened
            flush(path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        Path(draft).unlink(missing_ok=True)


def make_folders_for(path: Path) -> None:
    """Makes the missing parents of a path."""
    for folder in reversed([each for each in path.parents if not each.exists()]):
        folder.mkdir(exist_ok=True)
        _hand_over(folder)


def _hand_over(made: Path) -> None:
    """Under sudo, what goes in the caller's own folder is the caller's, as ~/.kube/config is."""
    folder = made.parent.stat()
    if os.environ.get("SUDO_UID") == str(folder.st_uid) and os.geteuid() == 0:
        os.chown(made, folder.st_uid, folder.st_gid, follow_symlinks=False)
