"""The audit log's place in a state directory, where it goes unless `--config` names another."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kubeling.assembly.auditing import AUDIT_LOG, chosen_audit_log
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.inventory import Inventory
from kubeling.runtime.containerd.layout import own_entry

if TYPE_CHECKING:
    from kubeling.assembly.configuration import Configuration


def audit_log_for(state: StateDir, configuration: "Configuration") -> Path | None:
    """The name is claimed only by a cluster that has a Policy."""
    if configuration.audit_policy is None:
        return None
    if chosen := chosen_audit_log(configuration):
        return chosen
    with state.changing_inventory() as inventory:
        inventory.claim(state.path, AUDIT_LOG)
    return own_entry(state.path, AUDIT_LOG)


def full_audit_logs(state: StateDir, inventory: Inventory) -> Iterator[Path]:
    """The files that rotation has made, which the inventory does not list one by one."""
    if (log := own_entry(state.path, AUDIT_LOG)).name in inventory.made:
        from kubeling.registry.audit.log_file import full_files

        yield from full_files(log)
