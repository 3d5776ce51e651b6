"""Checks that a `hostPath` is what its `type` says, and creates it if the type asks for that.

Upstream: `checkType`, in pkg/volume/hostpath/host_path.go.
"""

import stat
from functools import partial
from pathlib import Path

from kubeling.runtime.mounts import off_loop
from kubeling.runtime.protocol import mount_failure

_TESTS = {
    "Directory": stat.S_ISDIR,
    "File": stat.S_ISREG,
    "Socket": stat.S_ISSOCK,
    "CharDevice": stat.S_ISCHR,
    "BlockDevice": stat.S_ISBLK,
}


async def check_host_path(path: Path, type_: str) -> None:
    if type_:
        await off_loop(partial(_check, path, type_), path)


def _check(path: Path, type_: str) -> None:
    if type_ == "DirectoryOrCreate":
        path.mkdir(mode=0o755, parents=True, exist_ok=True)
    elif type_ == "FileOrCreate" and not path.exists():
        path.touch(mode=0o644)
    wanted = type_.removesuffix("OrCreate")
    if not (path.exists() and _TESTS[wanted](path.stat().st_mode)):
        raise mount_failure(f"hostPath type check failed: {path} is not a {wanted.lower()}")
