"""Writes a volume's files so that a reader sees all of the old ones or all of the new.

A certificate and its key must change together. So the files lie in a folder that `..data` points
to, and each top-level name is a link through it. An update writes another folder and swaps that one
link. Programs watch for exactly this.

Upstream: `AtomicWriter`, in pkg/volume/util/atomic_writer.go.
Differs: the folder is named by a hash of its content, not by the time.
"""

import hashlib
import os
import shutil
from pathlib import Path, PurePosixPath

from kubeling.runtime.protocol import Files, mount_failure

_DATA = "..data"


def project(folder: Path, files: Files, group: int | None) -> None:
    """Makes the folder hold exactly these files. `group` is the pod's `fsGroup`."""
    version = f"..{_digest(files)}"
    link, draft = folder / _DATA, folder / "..data_tmp"
    tops = {parts_of(path)[0] for path in files}
    if not link.is_symlink() or os.readlink(link) != version:
        shutil.rmtree(folder / version, ignore_errors=True)
        _write(folder / version, files, group)
        draft.unlink(missing_ok=True)
        draft.symlink_to(version)
        draft.replace(link)
    for name in tops:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"{_DATA}/{name}")
    for entry in folder.iterdir():
        if entry.is_symlink() and entry.name not in (*tops, _DATA):
            entry.unlink()
        elif entry.name.startswith("..") and entry.name not in (version, _DATA):
            shutil.rmtree(entry)


def _digest(files: Files) -> str:
    digest = hashlib.sha256()
    for path, (content, mode, owner) in sorted(files.items()):
        digest.update(repr((path, len(content), mode, owner)).encode())
        digest.update(content)
    return digest.hexdigest()[:16]


def parts_of(path: str) -> tuple[str, ...]:
    parts = PurePosixPath(path).parts
    if not parts or parts[0].startswith(("/", "..")) or ".." in parts:
        raise mount_failure(f"the path {path!r} would leave its volume")
    return parts


def _write(root: Path, files: Files, group: int | None) -> None:
    root.mkdir()
    for path, (content, mode, owner) in files.items():
        file = root.joinpath(*parts_of(path))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        file.chmod(mode if group is None else mode | 0o440)
        os.chown(file, -1 if owner is None else owner, -1 if group is None else group)
    for folder, _, _ in os.walk(root):
        os.chown(folder, -1, -1 if group is None else group)
        os.chmod(folder, 0o755 if group is None else 0o2755)
