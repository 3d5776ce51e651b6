"""Takes an ordinary user's commands into the namespaces of their node.

A rootless node's sockets and mounts can be seen only from inside, and its pods' files belong to IDs
that the user has only there. So `up` enters, and so does each command that touches those. For root,
and for a cluster whose pods are simulated, nothing here does anything.
"""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Iterator

from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.inventory import DATA_FOLDERS
from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.layout import Layout
from kubeling.system import sudo, user_namespace
from kubeling.system.linux_calls import end_of_process

_NOT_YET = "cgroups were delegated too late, so run `kubeling down`, and log out and in again"
_log = logging.getLogger(__name__)


def is_rootless() -> bool:
    """Whether real containers, if this process had any, would be an ordinary user's."""
    return sys.platform == "linux" and not sudo.is_root()


@contextlib.contextmanager
def running_inside(state: StateDir) -> Iterator[list[str]]:
    """For `up`. Starts the holder if need be, and gives remarks for the user.

    If the holder ends, as at a logout, the pods have lost their way out. Then the cluster stops.
    """
    from kubeling.runtime.containerd.rootless.holder import find_member, start_holder
    from kubeling.runtime.containerd.rootless.requirements import lack_for_limits

    _find_system_programs()
    layout, loop = Layout(state.path), asyncio.get_running_loop()
    member = find_member(layout)
    if member and not member.is_holder:
        raise SetupError(f"rootlesskit has ended, but pods run on; run {state.command('down')}")
    lack = lack_for_limits()
    member = member or start_holder(layout, in_scope=not lack)
    _enter(member.pid, wholly=True)

    def stop() -> None:
        _log.error("stopping, since rootlesskit has ended, and the node's network with it")
        loop.remove_reader(ended)
        signal.raise_signal(signal.SIGINT)

    ended = end_of_process(member.pid)
    loop.add_reader(ended, stop)
    why = f"that takes {lack.what}, so {lack.remedy}" if lack else _NOT_YET
    try:
        yield [] if layout.scope else [f"Pods' limits are not enforced: {why}."]
    finally:
        loop.remove_reader(ended)
        os.close(ended)


def enter_running_node(state: StateDir, *, wholly: bool = False) -> None:
    """If there is one. Only a command that is to end its pods must enter `wholly`."""
    if is_rootless() and not user_namespace.entered() and Layout(state.path).home.exists():
        from kubeling.runtime.containerd.rootless.holder import find_member

        if member := find_member(Layout(state.path)):
            _find_system_programs()
            _enter(member.pid, wholly=wholly)


def reach_pods_files(state: StateDir, *, wholly: bool = False, are_coming: bool = False) -> None:
    """Enters the node or, if that is not running, a namespace with the same IDs.

    On a machine that can make none, the command goes on, and names any file that is beyond it.
    """
    enter_running_node(state, wholly=wholly)
    if not is_rootless() or user_namespace.entered():
        return
    places = (Layout(state.path).home, *(state.path / name for name in DATA_FOLDERS))
    if are_coming or any(map(os.path.exists, places)):
        from kubeling.runtime.containerd.requirements import lacks
        from kubeling.runtime.containerd.rootless.holder import enter_for_files
        from kubeling.runtime.containerd.rootless.requirements import FOR_FILES

        if not lacks(FOR_FILES):
            enter_for_files()


def finish_restore_in_a_child(state: StateDir) -> None:
    """For `up`, which could not start a node from inside another namespace.

    An error is not told here, since `up` then tries itself, and meets the same.
    """
    from kubeling.daemon.state.restore_commit import finish_abandoned_restore

    if (child := os.fork()) == 0:
        try:
            reach_pods_files(state)
            finish_abandoned_restore(state)
        finally:
            os._exit(0)
    os.waitpid(child, 0)


def _enter(pid: int, *, wholly: bool) -> None:
    if user_namespace.entered():
        return
    try:
        user_namespace.enter(pid, wholly=wholly)
    except OSError as error:
        raise SetupError(f"cannot enter the namespaces of process {pid}: {error}") from None


def _find_system_programs() -> None:
    """`nft`, `tc` and `runc` are in folders that an ordinary user's PATH lacks."""
    from kubeling.runtime.containerd.requirements import search_path

    os.environ["PATH"] = search_path()
