"""Says whether a start can have real containers, with root or without, and if not, how to get them.

The advice must work word for word. The simulated cluster still has the port, and its state
directory keeps its runtime for good, so the commands first put that cluster out of the way. An
ordinary user's is only stopped, since root's cluster gets a state directory of its own. Root's is
in the very place, and must be deleted.

Upstream: none.
"""

import shlex

from kubeling.daemon.state.directory import StateDir, default_path
from kubeling.runtime.containerd.requirements import (
    ROOT,
    START,
    Lack,
    Requirement,
    lacks,
    needs,
    obstacle,
)
from kubeling.runtime.containerd.rootless.requirements import ROOTLESS
from kubeling.system import user_namespace
from kubeling.system.sudo import kubeling_command

_WITHOUT_ROOT = "`kubeling doctor` says how to do without root"


def why_simulated(state: StateDir, flag_for_root: str) -> str:
    """For `--runtime auto`. Empty if the pods can be real."""
    found = lacks()
    if not found or (ROOT in found and not flag_for_root and not lacks(ROOTLESS)):
        return ""
    why = f"{needs(found)}{_with(flag_for_root, found)}"
    why += f"; {_WITHOUT_ROOT}" if ROOT in found and not flag_for_root else ""
    return f"{why}.\nFor real containers, {way_to_containers(state, found)}"


def why_no_containers(flag_for_root: str, *, is_new: bool) -> str | None:
    """For `--runtime containerd`. A user's cluster that exists would not be found under sudo."""
    if user_namespace.entered():
        return None
    if ROOT not in lacks():
        return obstacle()
    if flag_for_root:
        return f"with {flag_for_root}, {obstacle(f'{START} {flag_for_root} ...')}"
    if not is_new:
        return obstacle(requirements=ROOTLESS)
    return f"{obstacle()}; {_WITHOUT_ROOT}" if lacks(ROOTLESS) else None


def _with(flag_for_root: str, found: dict[Requirement, Lack]) -> str:
    return f", given {flag_for_root}" if flag_for_root and ROOT in found else ""


def way_to_containers(state: StateDir, found: dict[Requirement, Lack]) -> str:
    """The end of a sentence, with a command line between backticks if one can help."""
    others = [lack for requirement, lack in found.items() if requirement != ROOT]
    if beyond_commands := [lack.otherwise for lack in others if not lack.command]:
        return ", and ".join(beyond_commands)
    here = f" --state-dir {shlex.quote(str(state.path))}"
    if ROOT in found:
        stop = "down" if state.path == default_path() else f"down{here}"
        steps, warning = [kubeling_command(stop), found[ROOT].command], ""
    else:
        steps = [kubeling_command(f"down --delete{here}"), kubeling_command(START + here)]
        warning = ", which deletes this cluster"
    return f"run `{' && '.join([*(lack.command for lack in others), *steps])}`{warning}"
