"""Makes a restore all or nothing, though it replaces several files and directories.

The new cluster is first built in a staging folder, where nothing looks for it. One step then
commits it: a plan appears in that folder, or, for a cluster in etcd, etcd switches to the new
objects. Only afterwards is anything moved, in steps that can be repeated. A command that reads the
cluster first calls `finish_restore`, which completes a committed restore and discards any other. So
wherever a restore is killed, the next command finds all of the old cluster or all of the new.
"""

import os
from functools import partial

import msgspec

from kubeling.assembly import loops
from kubeling.assembly.private_files import write_private
from kubeling.daemon.state.directory import StateDir
from kubeling.machinery.setup_error import SetupError
from kubeling.system.files import once_closed, replace
from kubeling.system.flushing import flush


class RestorePlan(msgspec.Struct):
    """What is left to move once a restore is committed."""

    outgoing: list[str]
    """The directories in `local-volumes` that make way."""
    kept_in: str
    """Where they go, from the state directory."""
    etcd_offset: int | None = None
    """If set, the restore counts only if etcd's record of the cluster has this offset."""


class Staging:
    """The places where a restore builds the new cluster."""

    def __init__(self, state: StateDir) -> None:
        self.cluster = StateDir(state.staging)
        self.plan = self.cluster.path / "plan.json"
        self.volumes = state.path / "local-volumes" / f".{state.staging.name}"
        """Among the others, which may have a disk of their own that no rename can reach."""

    def write_plan(self, plan: RestorePlan) -> None:
        """Flushes all that is staged, and then writes the plan. On SQLite, that is the commit."""
        flush(self.cluster.path.parent)
        flush(self.cluster.path)
        write_private(self.plan, msgspec.json.encode(plan))


def finish_abandoned_restore(state: StateDir) -> None:
    """Takes the lock for `finish_restore`, and so is refused while a restore is at work."""
    if state.staging.exists():
        with state.locked():
            loops.run(finish_restore(state))


async def finish_restore(state: StateDir) -> None:
    """Completes a committed restore, and discards any other. The caller has the lock."""
    if not state.staging.exists():
        return
    from kubeling.runtime.mounts import remove_tree

    staging = Staging(state)
    if staging.plan.exists():
        plan = msgspec.json.decode(staging.plan.read_bytes(), type=RestorePlan)
        if plan.etcd_offset is None or await _has_etcd_switched(staging, plan):
            _move_volumes(state, staging, plan)
            _move_files(state, staging.cluster)
        staging.plan.unlink()
        flush(staging.cluster.path)
    remove_tree(staging.volumes)
    remove_tree(staging.cluster.path)


async def _has_etcd_switched(staging: Staging, plan: RestorePlan) -> bool:
    """If it has, this control plane joins the cluster there, and the plan stops depending on it."""
    from kubeling.daemon.state import shared_store
    from kubeling.store.etcd import keyspace

    facts = staging.cluster.facts()
    if facts is None or facts.etcd is None:
        return False
    try:
        async with shared_store.connected(facts.etcd) as etcd:
            record = await keyspace.read_record(etcd, shared_store.START_SECONDS)
            if record is None or record.offset != plan.etcd_offset:
                return False
            member = await shared_store.as_member(etcd, facts.etcd)
    except SetupError as error:
        raise SetupError(
            f"a restore was cut short, and only etcd knows whether it took effect ({error}); try "
            f"again when etcd is back, or remove {staging.plan} to give that restore up"
        ) from None
    staging.cluster.write_facts(msgspec.structs.replace(facts, etcd=member))
    staging.write_plan(msgspec.structs.replace(plan, etcd_offset=None))
    return True


def _move_volumes(state: StateDir, staging: Staging, plan: RestorePlan) -> None:
    folder, kept = staging.volumes.parent, state.path / plan.kept_in
    for name in plan.outgoing:
        if not os.path.lexists(kept / name) and os.path.lexists(folder / name):
            (folder / name).rename(kept / name)
    if plan.outgoing:
        flush(kept)
    if staging.volumes.exists():
        for volume in list(staging.volumes.iterdir()):
            volume.rename(folder / volume.name)
        flush(folder)


def _move_files(state: StateDir, staged: StateDir) -> None:
    """The facts go last. Until then, the old store's files may be there, and must not stay."""
    from kubeling.store.sqlite_file import files_of

    if (facts := staged.facts()) is None:
        return
    if facts.etcd or staged.database.exists():
        for path in files_of(state.database):
            once_closed(partial(path.unlink, missing_ok=True))
        flush(state.path)
    for path in (staged.database, staged.keys, staged.facts_file):
        if path.exists():
            replace(path, state.path / path.name)
            flush(state.path)
