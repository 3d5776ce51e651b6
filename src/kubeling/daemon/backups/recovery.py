"""Accepts the loss of a cluster's latest writes, which a start refuses to do by itself.

Clients may have seen the lost revisions. Giving those to other writes would leave their caches
wrong for good, so what is left is renumbered as a restored backup is, and old watches get 410.
"""

from kubeling.daemon.backups.restoring import set_aside
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.restore_commit import finish_abandoned_restore
from kubeling.machinery.setup_error import SetupError
from kubeling.store import sqlite_file
from kubeling.store.acknowledged import last_acknowledged


def recover_state(state: StateDir) -> str:
    """Keeps what can still be read of the store. Returns a report for the user."""
    finish_abandoned_restore(state)
    facts = state.facts()
    if not state.database.exists() or (facts and facts.etcd):
        restore = f"bring a backup back with {state.command('restore FILE')}"
        fix = f"name another --state-dir, or {restore}"
        raise SetupError(f"no cluster keeps its objects in {state.database}; {fix}")
    start = f"{state.command('up')} starts the cluster"
    with state.locked():
        try:
            sqlite_file.read_snapshot(state.database)
        except SetupError:
            left = sqlite_file.read_what_is_left(state.database)
        else:
            return f"no write is missing, so nothing was changed; {start}"
        latest = max(last_acknowledged(state.database), left.revision)
        kept = set_aside(state)
        sqlite_file.install_snapshot(state.database, left._replace(revision=latest).renumbered())
    return (
        f"recovered {len(left.entries)} objects as they were at resourceVersion {left.revision}; "
        f"{start}\nthe files as they were found are kept in {kept}"
    )
