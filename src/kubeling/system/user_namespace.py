"""Makes an ordinary user's process root, in namespaces that belong to that user.

In a user namespace, a process may mount, make links and own files under many user IDs, but only
where that concerns nobody else. To the rest of the machine it is still the user.

There is no way back, not even to the machine's network, on which the API must listen. But each
thread has a network namespace of its own, and a socket stays in the one in which it was made. So
one thread is left outside, and makes those sockets.

The trap is that only a process with a single thread may enter, so that must come early.

Upstream: none; a kubelet with the gate KubeletInUserNamespace is started inside the namespaces.
"""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from kubeling.system.linux_calls import join_namespace

if TYPE_CHECKING:
    from concurrent.futures import Executor

T = TypeVar("T")


class Entered(NamedTuple):
    uid: int
    """Who this process is to the rest of the machine."""
    cgroup: Path
    """In version 2, that of the process whose namespaces were entered."""
    root: Path
    """The path that leads to that process's `/`."""


_entered: Entered | None = None
_outside: "Executor | None" = None


def entered() -> Entered | None:
    return _entered


def own_uid() -> int:
    """The user that this process is on the machine, though it may be root where it is now."""
    if sys.platform == "win32":
        raise NotImplementedError
    return _entered.uid if _entered else os.geteuid()


def enter(pid: int, *, wholly: bool) -> None:
    """Joins that process's user namespace or, if `wholly`, its others too. Raises OSError.

    Only without those do all paths, and 127.0.0.1, go on meaning what the user means by them.
    """
    global _entered, _outside
    groups = Path(f"/proc/{pid}/cgroup").read_text()
    cgroup = Path(groups.partition("0::/")[2].strip())
    found = Entered(own_uid(), cgroup, Path("/" if wholly else f"/proc/{pid}/root"))
    join_namespace(pid, "user")
    _entered = found
    if not wholly:
        return
    from concurrent.futures import ThreadPoolExecutor

    folder = os.readlink("/proc/self/cwd")
    for kind in ("uts", "ipc", "mnt"):  # the last also changes to the folder `/`
        join_namespace(pid, kind)
    with contextlib.suppress(OSError):  # it was deleted, or is closed to this user
        os.chdir(folder)
    _outside = ThreadPoolExecutor(1, "kubeling-outside")
    _outside.submit(int).result()  # starts the thread, while it is not too late
    join_namespace(pid, "net")


def on_machine(make_socket: Callable[[], T]) -> T:
    """Makes the call, which must not block, in the machine's own network."""
    return _outside.submit(make_socket).result() if _outside else make_socket()
