"""`kubeling down --delete`: removes what Kubeling made, but not data that is to outlive it.

As in Kubernetes, a volume goes with its claim only if its reclaim policy is `Delete`. All others
stay, among them those whose PersistentVolume is gone or cannot be read.
"""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from kubeling.assembly.private_files import DRAFT_SUFFIX
from kubeling.daemon.state.audit_log import full_audit_logs
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.facts import EtcdFacts
from kubeling.daemon.state.inventory import DATA_FOLDERS, Inventory
from kubeling.daemon.state.kubeconfig_files import remove_from_kubeconfigs
from kubeling.daemon.state.restore_commit import finish_restore
from kubeling.daemon.state.stored import stored_objects
from kubeling.machinery.objects import Object, dig
from kubeling.machinery.resources import PERSISTENT_VOLUMES
from kubeling.machinery.setup_error import SetupError
from kubeling.rules.local_storage import directory_of
from kubeling.runtime.mounts import remove_tree
from kubeling.store.sqlite_file import files_of


async def delete_cluster(state: StateDir, unlock: Callable[[], None], *, everything: bool) -> str:
    """Returns a report for the user. The caller has the lock, and has stopped the pods."""
    await finish_restore(state)
    inventory = state.inventory()
    data = [each for name in DATA_FOLDERS for each in inventory.data_in(state.path / name)]
    kept = {} if everything else await _data_to_keep(state, data)
    _remove(each for each in data if each not in kept)
    remarks = [await _leave_cluster(state), *remove_from_kubeconfigs(state)]
    _remove(_cluster_entries(state, inventory))
    _forget_cluster(state, inventory, keeps_data=bool(kept))
    unlock()  # on Windows, a file that is open may keep its folder from being removed
    _remove_empty_folders(state, inventory)
    lines = ["; ".join(["stopped and deleted", *filter(None, remarks)])]
    if kept:
        lines += [f"kept {path} ({why})" for path, why in kept.items()]
        lines.append(f"{state.command('down --delete --all')} removes what was kept")
    return "\n".join(lines)


async def _data_to_keep(state: StateDir, data: list[Path]) -> dict[Path, str]:
    """The entries of `data` that are to stay, each with the reason."""
    if not data:
        return {}
    volumes = {directory_of(each): each for each in await _volumes(state, data)}
    reasons = {path: _reason_to_keep(path, volumes.get(path.name)) for path in data}
    return {path: reason for path, reason in reasons.items() if reason}


async def _volumes(state: StateDir, data: list[Path]) -> list[Object]:
    with contextlib.suppress(SetupError, OSError):
        if (facts := state.facts()) and facts.joined:
            from kubeling.daemon.joining.queries import volumes_named

            return await volumes_named(state, facts.joined, [path.name for path in data])
    return await stored_objects(state, PERSISTENT_VOLUMES)


def _reason_to_keep(path: Path, volume: Object | None) -> str:
    if not path.name.startswith("pvc-"):
        return "what a restore replaced"
    if volume is None:
        return "a volume whose reclaim policy is not known"
    if (policy := volume["spec"]["persistentVolumeReclaimPolicy"]) == "Delete":
        return ""
    claim = dig(volume, "spec", "claimRef")
    owner = f" of the claim {claim.get('namespace')}/{claim.get('name')}" if claim else ""
    return f"the {policy} volume{owner}"


async def _leave_cluster(state: StateDir) -> str:
    with contextlib.suppress(SetupError, OSError):  # a damaged directory must still be removable
        if (facts := state.facts()) and facts.joined:
            return f"remove its Node with `kubectl delete node {facts.node_name}`"
        if facts and facts.etcd:
            return await _leave_etcd(state, facts.etcd)
    return ""


async def _leave_etcd(state: StateDir, etcd: EtcdFacts) -> str:
    """Only the keys prove that the cluster there is this one."""
    from kubeling.daemon.state.shared_store import leave
    from kubeling.store.etcd.keyspace import ROOT

    try:
        keys = state.read_keys()
    except (SetupError, OSError):
        return (
            "its keys are lost, so its objects stay in etcd; if no other control plane needs them, "
            f"`etcdctl del --prefix {ROOT.decode()}` removes them"
        )
    return await leave(etcd, keys)


def _cluster_entries(state: StateDir, inventory: Inventory) -> Iterator[Path]:
    """The facts and the lock come last, so that a deletion which fails can be done again."""
    last = [state.facts_file.name, state.lock.name]
    yield from full_audit_logs(state, inventory)
    # The kubeconfig may have gained others' entries, so it is not removed by its name.
    yield from (state.path / name for name in sorted(inventory.made - {*last, "kubeconfig"}))
    if state.database.name in inventory.made:
        yield from files_of(state.database)
    for name in ("keys.pem", "node.pem", "cluster.json", "kubeconfig", state.inventory_file.name):
        yield from state.path.glob(f".{name}.*{DRAFT_SUFFIX}")  # what a crash left
    yield from (state.path / name for name in last if name in inventory.made)


def _forget_cluster(state: StateDir, inventory: Inventory, *, keeps_data: bool) -> None:
    """While any data is kept, so is the knowledge that it is Kubeling's."""
    if keeps_data:
        folders = inventory.folders & {".", *DATA_FOLDERS}
        state.write_inventory(Inventory(folders=folders, found=inventory.found))
    else:
        state.inventory_file.unlink(missing_ok=True)


def _remove_empty_folders(state: StateDir, inventory: Inventory) -> None:
    for name in sorted(inventory.folders, reverse=True):
        with contextlib.suppress(OSError):
            (state.path / name).rmdir()


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        try:
            remove_tree(path)
        except OSError as error:
            name = str(error.filename)  # it may be relative to a folder somewhere below
            what = name if os.path.isabs(name) else f"{name} in {path}"
            raise SetupError(f"cannot delete {what}: {error.strerror}") from None
