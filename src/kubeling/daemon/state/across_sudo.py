"""What lets a user reach the cluster that they started with sudo.

That cluster's state directory is root's, and must be: whoever can write in it can run programs as
root. So the user gets only an entry in the kubeconfig of their own usual state directory. The same
`export KUBECONFIG` then serves with and without sudo, and the entry, which names root's directory,
also tells the user's later commands which cluster was started last.

Upstream: none; after `kubeadm init` the user copies `admin.conf` by hand.
"""

import contextlib
import os
from pathlib import Path

from kubeling.daemon.state.directory import StateDir
from kubeling.system import sudo
from kubeling.system.user_folders import home_of


def usual_state_of(user: int) -> StateDir | None:
    """Where that user's cluster is when no variable says otherwise, as none does after sudo."""
    home = home_of(user)
    return StateDir(home / ".local/state/kubeling") if home else None


def callers_kubeconfig() -> Path | None:
    """None unless this runs under sudo, for a user who could own that file."""
    if (user := sudo.caller()) is None or (state := usual_state_of(user)) is None:
        return None
    nearest = next(each for each in state.kubeconfig.parents if os.path.exists(each))
    return state.kubeconfig if nearest.stat().st_uid == user else None


def is_selected(state: StateDir, kubeconfig: Path) -> bool:
    """Whether the current context of that shared kubeconfig is this directory's cluster."""
    with contextlib.suppress(OSError, ValueError):
        if b"stateDir" in (text := kubeconfig.read_bytes()):  # most files need no YAML library
            from kubeling.daemon.state.shared_kubeconfig import current_state_dir, parse_kubeconfig

            return current_state_dir(parse_kubeconfig(text)) == os.path.realpath(state.path)
    return False
