"""Refuses to start a cluster that has lost one of its files.

A start makes whatever is not there. That is right the first time, but later it would pass off an
empty cluster, or a new certificate authority, as the cluster that was here.
"""

from pathlib import Path

from kubeling.daemon.state.directory import StateDir
from kubeling.machinery.setup_error import SetupError

_FROM_PEER = "fetch the keys from another control plane with --join TOKEN, "
_NEW_KEYS = "keep the objects with --new-keys (all credentials must then be issued anew), "


def check_nothing_is_lost(
    state: StateDir, *, new_keys: bool = False, token: str | None = None
) -> None:
    """Keys may be missing if new ones are asked for or, on etcd, if a token can fetch them."""
    facts = state.facts()
    if facts is None:
        if state.inventory().has_cluster or _has_objects(state):
            raise _refusal(state, state.facts_file)
    elif not facts.joined:  # a node can get a new certificate with a token
        if not facts.etcd and not state.database.exists():
            raise _refusal(state, state.database)
        if not state.keys.exists() and not (token if facts.etcd else new_keys):
            raise _refusal(state, state.keys, _FROM_PEER if facts.etcd else _NEW_KEYS)


def _has_objects(state: StateDir) -> bool:
    """None is written before `cluster.json`, so a first start that was killed has left none."""
    if not state.database.exists() or state.database.name not in state.inventory().made:
        return False
    from kubeling.store import StoreError, sqlite_file

    try:
        return bool(sqlite_file.read_snapshot(state.database).entries)
    except StoreError:
        return True


def _refusal(state: StateDir, lost: Path, other_way: str = "") -> SetupError:
    return SetupError(
        f"{lost} is missing, though this directory held a cluster, and nothing was changed; put "
        f"the file back, bring back a backup with {state.command('restore FILE')}, "
        f"{other_way}or give the cluster up with {state.command('down --delete')}"
    )
