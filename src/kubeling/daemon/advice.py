"""Tells a user whose pods are simulated how to get real containers.

The advice must work word for word. The simulated cluster still has the port, and its state
directory keeps its runtime for good, so the commands first put that cluster out of the way. An
ordinary user's is only stopped, since root's cluster gets a state directory of its own. Root's is
in the very place, and must be deleted.

Upstream: none.
"""

import shlex

from kubeling.daemon.state.directory import StateDir, default_path
from kubeling.runtime.containerd.requirements import ROOT, START, Lack, Requirement
from kubeling.system.sudo import kubeling_command


def way_to_containers(state: StateDir, lacks: dict[Requirement, Lack]) -> str:
    """The end of a sentence, with a command line between backticks if one can help."""
    others = [lack for requirement, lack in lacks.items() if requirement != ROOT]
    if beyond_commands := [lack.otherwise for lack in others if not lack.command]:
        return ", and ".join(beyond_commands)
    here = f" --state-dir {shlex.quote(str(state.path))}"
    if ROOT in lacks:
        stop = "down" if state.path == default_path() else f"down{here}"
        steps, warning = [kubeling_command(stop), lacks[ROOT].command], ""
    else:
        steps = [kubeling_command(f"down --delete{here}"), kubeling_command(START + here)]
        warning = ", which deletes this cluster"
    return f"run `{' && '.join([*(lack.command for lack in others), *steps])}`{warning}"
