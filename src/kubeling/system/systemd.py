"""Asks systemd for scopes: units that hold processes which somebody else has started.

systemd ends a unit by killing all that is in its cgroup, and a child starts in its parent's. So
neither a fork nor a new session saves a process from the end of the terminal that started it. Only
a unit of its own does. The trap is that an ordinary user's units all end at their last logout,
unless they linger, so for them a move can shorten a life.

Upstream: none; the kubelet is itself a unit, and leaves its calls of systemd to runc's library.
"""

import contextlib
import os
import shutil
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from kubeling.machinery.setup_error import SetupError
from kubeling.system.user_namespace import own_uid

CONTROLLERS = ("cpu", "memory", "pids")

_MANAGER = (
    "org.freedesktop.systemd1",
    "/org/freedesktop/systemd1",
    "org.freedesktop.systemd1.Manager",
)
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_PROCESSES = _CGROUPS / "init.scope/cgroup.procs"
_LINGERING = Path("/var/lib/systemd/linger")
_TIMEOUT_SECONDS, _POLL_SECONDS = 60, 0.005
_INFINITY = 2**64 - 1
_EVERY_SCOPE = {"TasksMax": _INFINITY, "CollectMode": "inactive-or-failed"}
_BUS_TYPES = {bool: "b", int: "t", str: "s"}

Properties = Mapping[str, bool | int | str | list[str]]


def has_bus() -> bool:
    """Whether the machine's services can be called."""
    return os.path.exists("/run/dbus/system_bus_socket") and bool(shutil.which("busctl"))


def is_running() -> bool:
    return os.path.isdir("/run/systemd/system") and has_bus()


def can_delegate() -> bool:
    """Whether systemd manages the cgroups that this process sees, and those are of version 2."""
    try:
        return "1" in _OWN_PROCESSES.read_text().split() and is_running()
    except OSError:
        return False


def leave_terminal() -> None:
    """Gives this process a scope of its own, if it would otherwise end with a terminal or a login.

    If a service has started it, it stays there, for that service to watch and to stop.
    """
    pid = os.getpid()
    if not is_running() or not (cgroup := cgroup_of(pid)):
        return
    is_desktop_program = cgroup.name.startswith("app-")
    if cgroup.suffix != ".scope" and not is_desktop_program:
        return
    if own_uid() != 0 and not _user_units_outlast(cgroup):
        return
    # Without delegation, systemd would end the whole scope when the kernel kills a local command.
    properties: Properties = {"Description": "Kubeling", "Delegate": True}
    start_scope(f"kubeling-{pid}.scope", pid, properties)


def start_scope(unit: str, pid: int, properties: Properties) -> None:
    """Returns once the process is in the new scope, or has ended. Raises SetupError."""
    every = {**_EVERY_SCOPE, **properties}
    words = [unit, "fail", str(1 + len(every)), "PIDs", "au", "1", str(pid)]
    for name, value in every.items():
        if isinstance(value, list):
            words += [name, "as", str(len(value)), *value]
        else:
            words += [name, _BUS_TYPES[type(value)], str(value)]
    answer = _call("StartTransientUnit", "ssa(sv)a(sa(sv))", *words, "0")
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while (cgroup := cgroup_of(pid)) and cgroup.name != unit:  # the call only queues a job
        if answer.returncode or time.monotonic() > deadline:
            why = answer.stderr.strip() or "it took too long"
            raise SetupError(f"systemd did not start {unit} ({why}); read `journalctl -u {unit}`")
        time.sleep(_POLL_SECONDS)


def attach(unit: str, inner: str, pid: int) -> None:
    """Moves the process to a cgroup in a scope, which an ordinary user cannot do from a login's."""
    answer = _call("AttachProcessesToUnit", "ssau", unit, f"/{inner}", "1", str(pid))
    if answer.returncode and cgroup_of(pid):
        raise SetupError(f"systemd did not move process {pid} to {unit}: {answer.stderr.strip()}")


def stop_unit(unit: str) -> None:
    """Returns once it has gone. It need not exist."""
    _run("systemctl", "stop", unit)


def users_cgroup() -> Path | None:
    """That of this user's own systemd, or None if it is not running."""
    uid = own_uid()
    cgroup = Path(f"user.slice/user-{uid}.slice/user@{uid}.service")
    is_there = (_CGROUPS / cgroup).exists() and os.path.exists(f"/run/user/{uid}/bus")
    return cgroup if is_there else None


def offers_controllers(cgroup: Path) -> bool:
    """Whether it has all that a pod's limits take."""
    with contextlib.suppress(FileNotFoundError):  # its unit has ended
        return set(CONTROLLERS) <= {*(_CGROUPS / cgroup / "cgroup.controllers").read_text().split()}
    return False


def _call(method: str, *words: str) -> subprocess.CompletedProcess[str]:
    return _run("busctl", "--", "call", *_MANAGER, method, *words)


def _run(program: str, *words: str) -> subprocess.CompletedProcess[str]:
    """Root asks the machine's systemd, and any other user their own, whatever the variables say."""
    uid = own_uid()
    users = {
        "XDG_RUNTIME_DIR": f"/run/user/{uid}",
        "DBUS_SESSION_BUS_ADDRESS": f"unix:path=/run/user/{uid}/bus",
    }
    command = [program, "--user" if uid else "--system", *words]
    return subprocess.run(command, env=os.environ | users, capture_output=True, text=True)


def _user_units_outlast(cgroup: Path) -> bool:
    """Whether a unit of the user's own systemd lasts at least as long as this cgroup."""
    return f"user@{own_uid()}.service" in cgroup.parts or _lingers()


def _lingers() -> bool:
    import getpass

    return (_LINGERING / getpass.getuser()).exists()


def cgroup_of(pid: int) -> Path | None:
    """In the hierarchy by which systemd tells its units apart. None if the process has ended."""
    try:
        lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None
    paths = dict(line.split(":", 2)[1:] for line in lines)
    return None if state == "Z" else Path(paths.get("name=systemd") or paths.get("", "/"))
