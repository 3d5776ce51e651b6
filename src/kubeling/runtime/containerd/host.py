"""What the machine must have for real containers, and the running of its programs.

Each check says how to mend what it finds, since this is where a first `kubeling up` fails.

Upstream: kubeadm's checks, in cmd/kubeadm/app/preflight.
"""

import asyncio
import contextlib
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from kubeling.machinery.setup_error import SetupError

CGROUPS = Path("/sys/fs/cgroup")

_PACKAGES = {
    "containerd": "containerd",
    "containerd-shim-runc-v2": "containerd",
    "ctr": "containerd",
    "runc": "runc",
    "ip": "iproute2",
    "tc": "iproute2",
}
"""Debian's package of each program."""
_CNI_FOLDERS = ("/usr/lib/cni", "/opt/cni/bin", "/usr/libexec/cni")
_CNI_PLUGINS = ("bridge", "host-local", "loopback", "tuning")
_WITHOUT_OVERLAYS = ("overlay", "ecryptfs", "fuse", "virtiofs", "9p", "nfs")
_NEEDED_CAPABILITIES = 1 << 12 | 1 << 21  # NET_ADMIN and SYS_ADMIN


def obstacle() -> str | None:
    """Why containers cannot run here, and what to do about it."""
    if sys.platform != "linux":
        return "real containers need Linux, so run Kubeling in a Linux machine"
    if os.geteuid() != 0:
        return "real containers need root, so run `sudo kubeling up --runtime containerd`"
    if missing := _missing_packages():
        packages = " ".join(dict.fromkeys(missing.values()))
        return f"real containers need {', '.join(missing)}, so run `apt-get install {packages}`"
    if _capabilities() & _NEEDED_CAPABILITIES != _NEEDED_CAPABILITIES:
        return "real containers need CAP_SYS_ADMIN and CAP_NET_ADMIN, so run Kubeling privileged"
    return _cgroup_obstacle()


def _missing_packages() -> dict[str, str]:
    """The Debian packages to install, by what is missing.

    Advice must name no more than these. Docker's own packages supply containerd and runc, and apt
    removes Docker to make room for the distribution's.
    """
    missing = {name: package for name, package in _PACKAGES.items() if not shutil.which(name)}
    if not cni_folder():
        missing["the CNI plugins"] = "containernetworking-plugins"
    if not shutil.which("nft") and not shutil.which("iptables"):
        missing["nft"] = "nftables"
    return missing


def _cgroup_obstacle() -> str | None:
    offered = CGROUPS / "cgroup.controllers"
    if not offered.exists():
        usable = (CGROUPS / "memory").exists()
    elif (CGROUPS / "cgroup.type").exists() and (CGROUPS / "cgroup.procs").read_text():
        # Only the machine's true root may both hold processes and hand controllers down.
        return (
            f"real containers need a cgroup without processes at {CGROUPS}, so run `mkdir "
            f"{CGROUPS}/init; xargs -rn1 <{CGROUPS}/cgroup.procs >{CGROUPS}/init/cgroup.procs`"
        )
    else:
        usable = "memory" in offered.read_text().split()
    if not usable:
        return "real containers need the memory cgroup, so boot Linux with cgroup_enable=memory"
    return None


def snapshotter(folder: Path) -> str:
    """How containerd is to store layers. Where overlayfs cannot be used, images are copied."""
    device = folder.stat().st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    kinds = [line.rpartition(" - ")[2] for line in mounts if line.split()[2] == number]
    breaks_options = any(mark in str(folder) for mark in ",:\\")
    cannot_stack = breaks_options or any(kind.startswith(_WITHOUT_OVERLAYS) for kind in kinds)
    return "native" if cannot_stack else "overlayfs"


def cni_folder() -> Path | None:
    """The first of the usual folders that has all the CNI plugins that Kubeling needs."""
    folders = map(Path, _CNI_FOLDERS)
    return next((f for f in folders if all((f / name).exists() for name in _CNI_PLUGINS)), None)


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
    with open(os.memfd_create("script"), "w+b") as script:  # noqa: ASYNC230 - it is in memory
        script.write("".join(f"{line}\n" for line in lines).encode())
        script.seek(0)
        await run(*command, stdin=script)


def _capabilities() -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("CapEff:")[2].split()[0], 16)
