"""What an ordinary user must have for real containers, and the command that mends each lack."""

import os
import shlex
from pathlib import Path

from kubeling.runtime.containerd.requirements import (
    CONTAINERD,
    ENGINE,
    LINUX,
    Lack,
    Requirement,
    containerd_version,
    find_program,
    missing_programs,
    output_of,
)
from kubeling.runtime.containerd.rootless.holder import NETWORK_DRIVERS
from kubeling.system import systemd

_ID_FILES = (Path("/etc/subuid"), Path("/etc/subgid"))
_IDS, _FIRST_ID = 65_536, 100_000
_TUN = Path("/dev/net/tun")
_SWITCHES = {
    "user.max_user_namespaces": ("0", "15000"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
}
"""The sysctls that can forbid user namespaces, with the value that does and one that does not."""
_DROP_IN = Path("/etc/systemd/system/user@.service.d/delegate.conf")


def _programs() -> Lack | None:
    driver = next(filter(find_program, NETWORK_DRIVERS), NETWORK_DRIVERS[0])
    wanted = ("rootlesskit", "newuidmap", driver, "nft")
    return missing_programs([name for name in wanted if not find_program(name)])


def _subordinate_ids() -> Lack | None:
    """A pod's users, other than root, are IDs that the machine has set aside for this user."""
    import pwd

    try:
        name = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return Lack("an account", otherwise=f"add the user {os.geteuid()} to /etc/passwd")
    ranges = [_ranges_in(file) for file in _ID_FILES]
    own = (name, str(os.geteuid()))
    if all(sum(len(ids) for user, ids in each if user in own) >= _IDS for each in ranges):
        return None
    first = max([_FIRST_ID, *(ids.stop for each in ranges for _, ids in each)])
    span = f"{first}-{first + _IDS - 1}"
    command = f"sudo usermod --add-subuids {span} --add-subgids {span} {shlex.quote(name)}"
    return Lack(f"{_IDS} subordinate user and group IDs", command)


def _ranges_in(file: Path) -> list[tuple[str, range]]:
    lines = file.read_text(errors="replace").split() if os.access(file, os.R_OK) else []
    entries = (line.split(":") for line in lines if line.count(":") == 2)
    return [
        (user, range(int(first), int(first) + int(count)))
        for user, first, count in entries
        if first.isdecimal() and count.isdecimal()
    ]


def _tun() -> Lack | None:
    if os.access(_TUN, os.R_OK | os.W_OK):
        return None
    return Lack(str(_TUN), f"sudo chmod 666 {_TUN}" if _TUN.exists() else "sudo modprobe tun")


def _user_namespaces() -> Lack | None:
    """Only a trial can tell, since a profile of AppArmor or a filter of seccomp may decide."""
    if output_of(find_program("rootlesskit"), "true") is not None:
        return None
    for name, (forbids, allows) in _SWITCHES.items():
        file = Path("/proc/sys", *name.split("."))
        if file.exists() and file.read_text().strip() == forbids:
            return Lack("user namespaces", f"sudo sysctl {name}={allows}")
    return Lack("user namespaces", otherwise="mend what `rootlesskit true` complains of")


def lack_for_limits() -> Lack | None:
    """What keeps pods from having cgroups. On containerd 1 they run anyway, without limits."""
    if not systemd.can_delegate():
        return Lack("cgroup v2 under systemd", otherwise="run Kubeling with sudo to have limits")
    if (cgroup := systemd.users_cgroup()) is None:
        return Lack("a systemd of the user's own", "loginctl enable-linger")
    if not systemd.offers_controllers(cgroup):
        text = f"[Service]\\nDelegate={' '.join(systemd.CONTROLLERS)}\\n"
        script = f'mkdir -p {_DROP_IN.parent} && printf "{text}" >{_DROP_IN}'
        command = f"sudo sh -c {shlex.quote(f'{script} && systemctl daemon-reload')}"
        return Lack("delegated cgroups, which come with the next login", command)
    return None


def _cgroups_for_containerd() -> Lack | None:
    """containerd 2 has no `disable_cgroup`, and runc fails if it may not make a pod's cgroup."""
    if (version := containerd_version()) and version >= (2, 0) and (lack := lack_for_limits()):
        return lack._replace(what=f"{lack.what} (containerd 2 starts no pod without cgroups)")
    return None


_PROGRAMS = Requirement("programs for user namespaces", _programs, LINUX)
_SUBORDINATE_IDS = Requirement("subordinate IDs", _subordinate_ids, _PROGRAMS)
_USER_NAMESPACES = Requirement("user namespaces", _user_namespaces, _SUBORDINATE_IDS, is_slow=True)
_CGROUPS = Requirement("containerd's cgroups", _cgroups_for_containerd, CONTAINERD, is_slow=True)

FOR_FILES = (LINUX, _PROGRAMS, _SUBORDINATE_IDS, _USER_NAMESPACES)
"""To read, make or remove the files that pods own."""
ROOTLESS = (*ENGINE, *FOR_FILES[1:], Requirement(str(_TUN), _tun, LINUX), _CGROUPS)
"""In the order in which to mend them."""
LIMITS = Requirement("cgroups, for limits", lack_for_limits, LINUX)
