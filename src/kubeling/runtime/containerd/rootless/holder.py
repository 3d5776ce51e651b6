"""Starts, finds and ends the process that holds a rootless node's namespaces.

Pods outlive Kubeling, and so must their network and their mounts. So a rootlesskit of its own holds
those, with a command that does nothing, and each Kubeling that needs the node enters it. It is
known by a word on its command line that comes from the state directory. No file could say where it
is, since the node's `/run` can be seen only from inside.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.scope import start_users_scope
from kubeling.system import user_namespace

NETWORK_DRIVERS = ("slirp4netns", "pasta")
"""The better one first: rootlesskit calls its use of pasta experimental."""

_COPIED = (Path("/etc"), Path("/run"), Path("/var/lib"))
"""rootlesskit covers each with a folder in memory, which has a link to each of the real entries."""
_AFTER_A_LINE = 'read -r _ && exec "$@"'
_PREPARE = """
for folder in /run/kubeling /run/containerd /run/cni /run/mount /var/lib/cni; do
  rm -f $folder; mkdir $folder; mount -t tmpfs -o mode=755 tmpfs $folder
done
ln -sfn cni/xtables.lock /run/xtables.lock
if [ -L "$1" ]; then
  real=$(readlink -f "$1"); rm "$1"; mkdir "$1"; mount --rbind "$real" "$1"
fi
for folder in /etc /run /var/lib; do mount -o remount,ro $folder; done
echo $$
exec sleep infinity
"""
"""Gives the node the paths that are fixed in containerd, and keeps the state directory's as it is.

A `hostPath` that made a new folder in one of the copies would lose its data, so they are closed.
"""
_TIMEOUT_SECONDS, _POLL_SECONDS = 10, 0.01


class Member(NamedTuple):
    """A process in the node's namespaces."""

    pid: int
    is_holder: bool


def find_member(layout: Layout) -> Member | None:
    """Seen from outside. If the holder has been killed, containerd or a shim may have lived on."""
    found = [
        Member(pid, _mark(layout) in words)
        for pid, words in _own_processes()
        if {_mark(layout), str(layout.config), str(layout.socket)}.intersection(words)
        and _namespace(pid, "user") not in (_namespace(os.getpid(), "user"), None)
    ]
    return max(found, key=lambda member: member.is_holder, default=None)


def start_holder(layout: Layout, *, in_scope: bool) -> Member:
    driver = next(each for each in NETWORK_DRIVERS if shutil.which(each))
    options = [
        f"--net={driver}",
        "--mtu=65520",
        "--disable-host-loopback",  # or pods would reach the machine's 127.0.0.1 at their gateway
        "--slirp4netns-sandbox=auto",
        "--slirp4netns-seccomp=auto",
        "--propagation=rslave",
        "--utsns",  # a pod on the node's network joins this and the next, so they must be ours
        "--ipcns",
        *(f"--copy-up={each}" for each in _COPIED),
    ]
    command = ["sh", "-ec", _PREPARE, _mark(layout), _covered_entry(layout.home)]
    move = partial(start_users_scope, layout) if in_scope else None
    with _rootlesskit(*options, *command, before_it_forks=move) as pid:
        return Member(pid, is_holder=True)


def enter_for_files() -> None:
    """Gives this process the right to the files of every user in a pod, and no node."""
    with _rootlesskit("sh", "-c", "echo $$; read -r _") as pid:
        user_namespace.enter(pid, wholly=False)


def end_holder(layout: Layout) -> None:
    """From inside. Kills any container that is left too, since there may be no cgroup to tell."""
    users, processes = (_namespace(os.getpid(), kind) for kind in ("user", "pid"))
    for pid in _pids():
        if _namespace(pid, "user") == users and _namespace(pid, "pid") not in (processes, None):
            _signal(pid, signal.SIGKILL)
    for number in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        for pid in _holders(layout):
            _signal(pid, number)
        while _holders(layout) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def _rootlesskit(
    *words: str, before_it_forks: Callable[[int], None] | None = None
) -> Iterator[int]:
    """Gives the ID that the command prints once it is ready. Its input ends with the block.

    rootlesskit needs its folder only in order to start, and would leave it behind if it was killed.
    """
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        complaints = stack.enter_context(tempfile.TemporaryFile())
        process = subprocess.Popen(
            ["sh", "-c", _AFTER_A_LINE, "sh", "rootlesskit", f"--state-dir={folder}", *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=complaints,
            cwd="/",
            start_new_session=True,  # Ctrl-C is for Kubeling, which still needs it to clean up
            umask=0o022,
        )
        assert process.stdin
        assert process.stdout
        stack.enter_context(process.stdin)
        if before_it_forks:
            before_it_forks(process.pid)
        os.write(process.stdin.fileno(), b"\n")
        if not (answer := stack.enter_context(process.stdout).readline()):
            complaints.seek(0)
            why = " ".join(complaints.read().decode(errors="replace").split())
            raise SetupError(f"rootlesskit did not start ({why}); run `kubeling doctor`")
        yield int(answer)


def _covered_entry(path: Path) -> str:
    """The link that the path would lead through, such as `/run/media`. Empty if there is none."""
    return next((str(each) for each in path.parents if each.parent in _COPIED), "")


def _holders(layout: Layout) -> list[int]:
    """rootlesskit is two processes, one on each side."""
    return [pid for pid, words in _own_processes() if _mark(layout) in words]


def _mark(layout: Layout) -> str:
    return f"{layout.name}-holder"


def _own_processes() -> Iterator[tuple[int, list[str]]]:
    for pid in _pids():
        with contextlib.suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid == os.geteuid():
                yield pid, os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")


def _pids() -> Iterator[int]:
    return (int(name) for name in os.listdir("/proc") if name.isdecimal())


def _namespace(pid: int, kind: str) -> str | None:
    """None if the process has ended, or is beyond this one's reach."""
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/{kind}")
    return None


def _signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
