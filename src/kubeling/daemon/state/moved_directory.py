"""Refuses a state directory that was moved while its containers ran on, as after a crash.

Their sockets, cgroup and bridge are named after the directory's path, so from a new path they
cannot be found. `down` would say that they had stopped, `backup` would not pause them, and `up`
would start a second database on the volume of one that still runs.
"""

import os
import sys
from pathlib import Path

from kubeling.daemon.state.directory import StateDir
from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.layout import Layout
from kubeling.system import sudo


def check_not_moved(state: StateDir) -> None:
    """containerd's settings tell where the directory was at the last start."""
    layout = Layout(state.path)
    if not os.path.exists(layout.config):
        return
    import tomllib

    try:
        settings = tomllib.loads(layout.config.read_text())
        old_home, old_run = Path(settings["root"]).parent, Path(settings["state"]).parent
        has_moved = old_run.parent == layout.run.parent and old_run != layout.run
        was_left_running = has_moved and _is_running(old_run, old_home.parent)
        is_copy = old_home.exists() and not old_home.samefile(layout.home)
    except (OSError, ValueError, KeyError):  # the file is another program's, or another user's
        return
    if was_left_running and not is_copy:
        old = StateDir(old_home.parent)
        raise SetupError(
            f"{state.path} was moved from {old.path}, where its pods were not stopped; move it "
            f"back, run {old.command('down')}, and then move it again"
        )


def _is_running(run: Path, state_dir: Path) -> bool:
    """A rootless node's folder in `/run` cannot be seen from outside."""
    if sys.platform != "linux" or sudo.is_root():
        return run.exists()
    from kubeling.runtime.containerd.rootless.holder import find_member

    return find_member(Layout(state_dir)) is not None
