"""What a machine must have for real containers, and the command that mends each lack.

This is where a first `kubeling up` fails. So `up`, `join` and `kubeling doctor` all read one table,
`REQUIREMENTS`, and a further check is a further row. A check changes nothing, and gives the same
answer without root, so that a user learns all that is missing before the first `sudo`.

The trap is advice that names too much. Docker's own packages supply containerd and runc, and apt
removes Docker to make room for the distribution's. So only what is missing is named.

Upstream: kubeadm's checks, in cmd/kubeadm/app/preflight.
"""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.cni import cni_folder, cni_version
from kubeling.runtime.containerd.host import CGROUPS
from kubeling.system import sudo

START = "up --runtime containerd"
_PLUGINS = "the CNI plugins"
_PACKAGES = {
    "containerd": "containerd",
    "containerd-shim-runc-v2": "containerd",
    "ctr": "containerd",
    "runc": "runc",
    "ip": "iproute2",
    "tc": "iproute2",
    _PLUGINS: "containernetworking-plugins",
    "nft": "nftables",
}
"""Debian's package of each program. Of any other program, it has the same name."""
_INSTALLERS = {
    "debian": ("apt-get install", {"newuidmap": "uidmap"}),
    "fedora": ("dnf install", {"ip": "iproute", "tc": "iproute-tc", "newuidmap": "shadow-utils"}),
    "arch": ("pacman -S", {_PLUGINS: "cni-plugins", "newuidmap": "shadow"}),
    "alpine": (
        "apk add",
        {_PLUGINS: "cni-plugins", "ctr": "containerd-ctr", "newuidmap": "shadow-subids"},
    ),
}
"""By a distribution's ID in os-release: its command, and the packages that it names otherwise."""
_ROOTS_PATH = ("/usr/local/sbin", "/usr/sbin", "/sbin")
_OLDEST_CONTAINERD = (1, 6)
_NEEDED_CAPABILITIES = 1 << 12 | 1 << 21  # NET_ADMIN and SYS_ADMIN
_PATIENCE_SECONDS = 60


class Lack(NamedTuple):
    """Reads as "real containers need WHAT, so run COMMAND"."""

    what: str
    command: str = ""
    otherwise: str = ""
    """What to do, where no command can."""

    @property
    def remedy(self) -> str:
        return f"run `{self.command}`" if self.command else self.otherwise


class Requirement(NamedTuple):
    name: str
    check: Callable[[], Lack | None]
    after: "Requirement | None" = None
    """Another one, without which this cannot be checked."""
    is_slow: bool = False
    """Whether it runs programs. A start that cannot have containers anyway leaves it out."""


def _linux() -> Lack | None:
    if sys.platform == "linux":
        return None
    return Lack("Linux", otherwise="run Kubeling in a Linux machine")


def _programs() -> Lack | None:
    return missing_programs([name for name in _PACKAGES if not _has(name)])


def missing_programs(missing: list[str]) -> Lack | None:
    if not missing:
        return None
    what = ", ".join(missing)
    if (installer := _installer()) is None:
        return Lack(what, otherwise="install them")
    install, renamed = installer
    packages = dict.fromkeys(renamed.get(name, _PACKAGES.get(name, name)) for name in missing)
    return Lack(what, sudo.as_root(f"{install} {' '.join(packages)}"))


def _has(name: str) -> bool:
    if name == _PLUGINS:
        return cni_folder() is not None
    return bool(find_program(name) or (name == "nft" and find_program("iptables")))


def find_program(program: str) -> str | None:
    return shutil.which(program, path=search_path())


def search_path() -> str:
    """An ordinary user's PATH lacks some of the folders that root's has."""
    more = () if sudo.is_root() else _ROOTS_PATH
    return os.pathsep.join(dict.fromkeys([*os.get_exec_path(), *more]))


def _installer() -> tuple[str, dict[str, str]] | None:
    import platform

    with contextlib.suppress(OSError):
        release = platform.freedesktop_os_release()
        kin = [release["ID"], *release.get("ID_LIKE", "").split()]
        return next((_INSTALLERS[each] for each in kin if each in _INSTALLERS), None)
    return None


def _containerd() -> Lack | None:
    program = find_program("containerd")
    if output_of(program, "--version") is None:
        return Lack(f"a containerd that runs, which {program} does not", otherwise="reinstall it")
    if (found := containerd_version()) and found < _OLDEST_CONTAINERD:
        wanted = "containerd {}.{} or later, not {}.{}".format(*_OLDEST_CONTAINERD, *found)
        return Lack(wanted, otherwise=f"upgrade {program}")
    return None


def containerd_version() -> tuple[int, int] | None:
    """None for a build that does not say."""
    output = output_of(find_program("containerd"), "--version")
    found = re.search(r" v?(\d+)\.(\d+)\.", output or "")
    return (int(found[1]), int(found[2])) if found else None


def _runc() -> Lack | None:
    if output_of(program := find_program("runc"), "--version") is None:
        return Lack(f"a runc that runs, which {program} does not", otherwise="reinstall it")
    return None


def _plugins() -> Lack | None:
    try:
        cni_version()
    except SetupError as error:
        return Lack(f"CNI plugins that work ({error})", otherwise="install newer ones")
    return None


def _bridge_filter() -> Lack | None:
    """Kubeling loads the module itself, if the kernel has it."""
    is_loaded = Path("/proc/sys/net/bridge").exists()
    if is_loaded or output_of(find_program("modprobe"), "--dry-run", "br_netfilter") is not None:
        return None
    return Lack("the kernel module br_netfilter", sudo.as_root("modprobe br_netfilter"))


@cache
def output_of(program: str | None, *arguments: str) -> str | None:
    """None if the program is missing or fails."""
    if program:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            return subprocess.run(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
                timeout=_PATIENCE_SECONDS,
            ).stdout.decode(errors="replace")
    return None


def _cgroups() -> Lack | None:
    offered = CGROUPS / "cgroup.controllers"
    if not offered.exists():
        usable = (CGROUPS / "memory").exists()
    elif (CGROUPS / "cgroup.type").exists() and (CGROUPS / "cgroup.procs").read_text():
        # Only the machine's true root may both hold processes and hand controllers down.
        procs, inner = CGROUPS / "cgroup.procs", CGROUPS / "init"
        script = f"mkdir {inner}; xargs -rn1 <{procs} >{inner / procs.name}"
        command = sudo.as_root(f"sh -c {shlex.quote(script)}")
        return Lack(f"a cgroup without processes at {CGROUPS}", command)
    else:
        usable = "memory" in offered.read_text().split()
    if not usable:
        return Lack("the memory cgroup", otherwise="boot Linux with cgroup_enable=memory")
    return None


def _capabilities() -> Lack | None:
    """For an ordinary user, it is the bounding set that tells what root would have."""
    field = "CapEff:" if sudo.is_root() else "CapBnd:"
    held = int(Path("/proc/self/status").read_text().partition(field)[2].split()[0], 16)
    if held & _NEEDED_CAPABILITIES == _NEEDED_CAPABILITIES:
        return None
    return Lack("CAP_SYS_ADMIN and CAP_NET_ADMIN", otherwise="run Kubeling privileged")


def _root() -> Lack | None:
    return None if sudo.is_root() else Lack("root", sudo.kubeling_command(START, needs_root=True))


LINUX = Requirement("Linux", _linux)
_PROGRAMS = Requirement("programs", _programs, LINUX)
_CAPABILITIES = Requirement("capabilities", _capabilities, LINUX)
CONTAINERD = Requirement("containerd", _containerd, _PROGRAMS, is_slow=True)
ROOT = Requirement("root", _root, LINUX)

ENGINE = (
    LINUX,
    _PROGRAMS,
    CONTAINERD,
    Requirement("runc", _runc, _PROGRAMS, is_slow=True),
    Requirement("CNI plugins", _plugins, _PROGRAMS, is_slow=True),
)
"""What is needed with root and without."""
REQUIREMENTS = (
    *ENGINE,
    Requirement("br_netfilter", _bridge_filter, LINUX, is_slow=True),
    Requirement("cgroups", _cgroups, LINUX),
    _CAPABILITIES,
    ROOT,
)
"""In the order in which to mend them."""
FOR_REMOVAL = (LINUX, _PROGRAMS, _CAPABILITIES, ROOT)
"""A machine that can no longer start pods must still be able to end them."""


def examine(requirements: Iterable[Requirement]) -> Iterator[tuple[Requirement, Lack | None]]:
    """Each one that can be checked, with its lack if it has one."""
    met: set[Requirement | None] = {None}
    for requirement in requirements:
        if requirement.after in met:
            if (lack := requirement.check()) is None:
                met.add(requirement)
            yield requirement, lack


def lacks(requirements: Iterable[Requirement] = REQUIREMENTS) -> dict[Requirement, Lack]:
    """What keeps a start from having containers. Slow checks are made only if the others pass."""
    every = list(requirements)
    for chosen in ([each for each in every if not each.is_slow], every):
        if found := {requirement: lack for requirement, lack in examine(chosen) if lack}:
            return found
    return {}


def obstacle(words: str = START, requirements: Iterable[Requirement] = REQUIREMENTS) -> str | None:
    """Why `kubeling WORDS` cannot have containers here, and what to do about it."""
    if ROOT in (found := lacks(requirements)):
        found[ROOT] = found[ROOT]._replace(command=sudo.kubeling_command(words, needs_root=True))
    if not found:
        return None
    return f"{needs(found)}, so {', and then '.join(lack.remedy for lack in found.values())}"


def needs(found: dict[Requirement, Lack]) -> str:
    """The lacks as half a sentence. Root comes first, since it is the usual one."""
    first_root = sorted(found, key=lambda requirement: requirement != ROOT)
    return f"real containers need {' and '.join(found[each].what for each in first_root)}"
