"""Files that hold secrets."""

import os
import tempfile
from pathlib import Path


def write_private(path: Path, content: bytes) -> None:
    """All of it or none, and never readable by others, even for a moment."""
    path = path.resolve()
    make_folders_for(path)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        _hand_over(Path(draft))
        os.replace(draft, path)
    except OSError as error:
        os.unlink(draft)
        raise OSError(error.errno, error.strerror, str(path)) from None


def make_folders_for(path: Path) -> None:
    for folder in reversed([each for each in path.parents if not each.exists()]):
        folder.mkdir(exist_ok=True)
        _hand_over(folder)


def _hand_over(made: Path) -> None:
    """Under sudo, what goes in the caller's own folder is the caller's, as ~/.kube/config is."""
    folder = made.parent.stat()
    if os.environ.get("SUDO_UID") == str(folder.st_uid) and os.geteuid() == 0:
        os.chown(made, folder.st_uid, folder.st_gid, follow_symlinks=False)
