"""`kubeling down`: stops the cluster's process, and cleans up whatever that leaves.

The process that holds the lock gets SIGINT and stops its own pods, while this one passes on its
progress. This one then takes the lock and removes any containers that are left, so `down` also
works after a crash, or after SIGTERM. A process that reports no progress for two minutes is killed.

Upstream: `kubeadm reset`, in cmd/kubeadm/app/cmd/reset.go.
Differs: the cluster's data stays unless `--delete` is given.
"""

import asyncio
import contextlib
import signal
from collections.abc import Iterator

from kubeling.daemon.node.rootless import enter_running_node, reach_pods_files
from kubeling.daemon.node.stopping import Notify, PodStopper, remove_containers
from kubeling.daemon.state.directory import InUse, LockHolder, StateDir
from kubeling.daemon.state.inventory import CLUSTER_FILES
from kubeling.machinery.setup_error import SetupError
from kubeling.system import signals

_PATIENCE_SECONDS = 120
"""A process that reports nothing for this long is stuck. One that waits for pods reports them."""
_HURRIED_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.01


async def take_down(
    state: StateDir, notify: Notify, *, now: bool, delete: bool, everything: bool
) -> str:
    """Returns a report for the user. The flags are `--now`, `--delete` and `--all`."""
    stopper, loop = PodStopper(state, notify), asyncio.get_running_loop()
    signals.handle(loop, (signal.SIGINT, signals.HURRY), lambda _: stopper.hurried.set())
    if now:
        stopper.hurried.set()
    with contextlib.ExitStack() as lock:
        if not await _take_over(state, lock, stopper, counting_leftovers=delete):
            return f"there is no cluster in {state.path}"
        stopper.mark_stopping()
        (reach_pods_files if delete else enter_running_node)(state, wholly=True)
        await remove_containers(state, stopper)
        if not delete:
            return f"stopped; the data stays in {state.path}"
        from kubeling.daemon.deleting import delete_cluster

        return await delete_cluster(state, lock.close, everything=everything)


async def _take_over(
    state: StateDir, stack: contextlib.ExitStack, stopper: PodStopper, *, counting_leftovers: bool
) -> bool:
    """Takes the lock from whoever has it, unless there is nothing here to take down."""
    while True:
        if holder := state.holder():
            await _interrupt(state, holder, stopper)
        if not _has_anything(state, counting_leftovers=counting_leftovers):
            return False
        try:
            stack.enter_context(state.locked())
        except InUse:
            # Another `down` is waited for. A cluster that systemd has started again is not fought.
            if (rival := state.holder()) and not rival.stopping:
                raise
        else:
            return True


def _has_anything(state: StateDir, *, counting_leftovers: bool) -> bool:
    """Leftovers are the log of a start that failed, and the data that a deletion has kept."""
    inventory = state.inventory()
    if inventory.has_cluster or (counting_leftovers and state.inventory_file.exists()):
        return True
    return any((state.path / name).exists() for name in inventory.made & {*CLUSTER_FILES})


async def _interrupt(state: StateDir, holder: LockHolder, stopper: PodStopper) -> None:
    """Returns once that process has given up the lock."""
    loop, pid = asyncio.get_running_loop(), holder.pid
    if not holder.stopping:
        with _reaching(pid):
            signals.send(pid, signal.SIGINT)
    progress, gives_up_at = "", loop.time() + _PATIENCE_SECONDS
    was_hurried = was_killed = False
    while (current := state.holder()) and current.pid == pid:
        if stopper.hurried.is_set() and not was_hurried:
            with _reaching(pid):
                signals.send(pid, signals.HURRY)
            was_hurried, gives_up_at = True, loop.time() + _HURRIED_PATIENCE_SECONDS
        if current.progress and current.progress != progress and not was_hurried:
            stopper.notify(progress := current.progress)
            gives_up_at = loop.time() + _PATIENCE_SECONDS
        if loop.time() > gives_up_at:
            if was_killed:
                raise SetupError(f"process {pid} outlives SIGKILL; look for a mount that hangs")
            stopper.notify(f"process {pid} does not stop, and is killed")
            with _reaching(pid):
                signals.kill(pid)
            was_killed, gives_up_at = True, loop.time() + _PATIENCE_SECONDS
        await asyncio.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def _reaching(pid: int) -> Iterator[None]:
    try:
        with contextlib.suppress(ProcessLookupError):
            yield
    except PermissionError:
        raise SetupError(f"process {pid} is another user's; run this as that user") from None
