"""What differs between the machines that run real containers, and the running of their programs.

Upstream: `ApplyOOMScoreAdj`, in pkg/util/oom, for the kubelet's own score.
"""

import asyncio
import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from kubeling.machinery.setup_error import SetupError
from kubeling.system import user_namespace
from kubeling.system.linux_calls import memory_file

CGROUPS = Path("/sys/fs/cgroup")

_OOM_SCORE = Path("/proc/self/oom_score_adj")
_KILLED_LAST = -999
_ROOTLESS_OVERLAYS = (5, 11)
_WITHOUT_OVERLAYS = ("overlay", "ecryptfs", "fuse", "virtiofs", "9p", "nfs")


def snapshotter(folder: Path) -> str:
    """How containerd is to store layers. Where overlayfs cannot be used, images are copied."""
    device = folder.stat().st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    kinds = [line.rpartition(" - ")[2] for line in mounts if line.split()[2] == number]
    breaks_options = any(mark in str(folder) for mark in ",:\\")
    cannot_stack = breaks_options or any(kind.startswith(_WITHOUT_OVERLAYS) for kind in kinds)
    return "native" if cannot_stack or _overlays_take_root() else "overlayfs"


def _overlays_take_root() -> bool:
    """Whether this is a rootless node on a kernel that does not let one mount them."""
    kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return bool(user_namespace.entered()) and kernel < _ROOTLESS_OVERLAYS


def outlast_pods() -> None:
    """Has a kernel that is out of memory kill any pod before this process, or its containerd.

    Root may be refused that, as in a container without CAP_SYS_RESOURCE.
    """
    with contextlib.suppress(OSError):
        _OOM_SCORE.write_text(str(_KILLED_LAST))


def may_protect_pods() -> bool:
    """Whether pods can be given negative OOM scores, which `outlast_pods` has found out."""
    with contextlib.suppress(OSError):
        return int(_OOM_SCORE.read_text()) <= _KILLED_LAST
    return False


async def run(*command: str | Path, stdin: IO[bytes] | None = None) -> str:
    """Runs a program, and returns its output. Raises SetupError with its complaint if it fails."""
    process = await asyncio.create_subprocess_exec(
        *command,
        stdin=stdin or asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        output, complaint = await process.communicate()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        raise
    if process.returncode:
        why = " ".join(complaint.decode(errors="replace").split())
        raise SetupError(f"`{' '.join(map(str, command))}` failed: {why}")
    return output.decode(errors="replace")


async def feed(lines: Iterable[str], *command: str) -> None:
    """Runs a program on these lines. They come from a file, so it never acts on half a script."""
    with open(memory_file(), "w+b") as script:  # noqa: ASYNC230 - it is in memory
        script.write("".join(f"{line}\n" for line in lines).encode())
        script.seek(0)
        await run(*command, stdin=script)
