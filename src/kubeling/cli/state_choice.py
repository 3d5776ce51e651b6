"""Which state directory a command means, and as which user it must run there.

Real containers need root, so one person's commands come with and without sudo, and each of the two
users has a usual state directory. A command should reach that person's cluster either way:

- Without sudo, a command for root's cluster runs itself again through sudo. With no `--state-dir`
  that is the cluster meant if it was started last, and none of the user's own is running.
- Under sudo, a command for the user's own cluster gives up root first. With no `--state-dir` that
  is the cluster meant if it is running, and root has none.

The trap is root at work in a folder that the user can change. A state directory says which programs
to run, which process to kill and what to delete. So root starts no new cluster in such a folder.

Upstream: none.
"""

import contextlib
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import NoReturn

import click

from kubeling.daemon.state.across_sudo import is_selected, usual_state_of
from kubeling.daemon.state.directory import StateDir, default_path
from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.layout import Layout
from kubeling.system import shell, sudo
from kubeling.system.user_folders import become, passes_through, rights_of


def choose_state(context: click.Context, _option: object, given: Path | None) -> StateDir:
    """The callback of `--state-dir`. It does not return if the command has to go through sudo."""
    state = StateDir(given or default_path())
    is_named = bool(given or os.environ.get("KUBELING_STATE_DIR"))
    starts = context.command.name in ("up", "join")
    is_completing = context.resilient_parsing
    if is_completing or (not starts and _goes_by_kubeconfig(context, is_named=is_named)):
        return state
    may_look_around = not (is_named or starts)
    if sys.platform == "linux":
        if (user := sudo.caller()) is not None:
            if not is_named:
                state = _usual_under_sudo(state, user, may_be_theirs=may_look_around)
            return _take_role_for(state, user, starts=starts)
        if sudo.is_root():
            _become_owner_of_rootless(state)
        else:
            state = _usual_without_root(state) if may_look_around else state
            if _is_closed(state):
                _go_through_sudo(state)
    if may_look_around:
        _hint_at_kubectls_cluster(state)
    return state


def _goes_by_kubeconfig(context: click.Context, *, is_named: bool) -> bool:
    """Then no state directory is used. click has read the flags that were given by now."""
    if is_named:
        return False
    by_variable = context.command.name == "history" and os.environ.get("KUBECONFIG", "")
    return isinstance(context.params.get("kubeconfig"), Path) or os.path.isfile(by_variable or "")


def _usual_under_sudo(default: StateDir, user: int, *, may_be_theirs: bool) -> StateDir:
    """`default` is the user's if sudo has kept `HOME`."""
    is_roots = not passes_through(default.path, user) or _holds_roots_cluster(default)
    roots = default if is_roots else usual_state_of(0) or default
    theirs = usual_state_of(user) if is_roots else default
    if may_be_theirs and theirs and not roots.facts_file.exists():
        with rights_of(user):
            if _is_running(theirs):
                return theirs
    return roots


def _take_role_for(state: StateDir, user: int, *, starts: bool) -> StateDir:
    """Stays root, becomes the user, or refuses."""
    if not passes_through(state.path, user):
        return state
    if _holds_roots_cluster(state):
        if starts:
            risk = "so that user's programs could become root through it"
            fix = "move it to a folder such as /var/lib/kubeling while it is down"
            warning = f"Warning: {state.path} is in a user's folder, {risk}; {fix}."
            click.echo(warning, err=True)
        return state
    if starts:
        raise SetupError(
            f"{state.path} is in a folder of yours, where root's files would not be safe; leave "
            "out --state-dir and $KUBELING_STATE_DIR, or give one such as /var/lib/kubeling"
        )
    become(user)
    return state


def _become_owner_of_rootless(state: StateDir) -> None:
    """Root would look for such a cluster's containers in the wrong place, and find none."""
    with contextlib.suppress(OSError):
        owner = state.lock.stat().st_uid
        if owner and Layout(state.path).config.stat().st_uid == owner:
            become(owner)


def _holds_roots_cluster(state: StateDir) -> bool:
    """A user cannot make a lock that belongs to root, but could link to another cluster's."""
    with contextlib.suppress(OSError):
        links = (each for each in state.lock.parents if each.is_symlink())
        is_roots = all(each.lstat().st_uid == 0 for each in (state.lock, *links))
        return is_roots and state.last_holder() is not None
    return False


def _usual_without_root(own: StateDir) -> StateDir:
    assert sys.platform == "linux"
    roots, usual = usual_state_of(0), usual_state_of(os.getuid())
    if roots and usual and is_selected(roots, usual.kubeconfig) and not _is_running(own):
        return roots
    return own


def _is_running(state: StateDir) -> bool:
    with contextlib.suppress(OSError, SetupError):
        return state.holder() is not None
    return False


def _is_closed(state: StateDir) -> bool:
    """Whether it is root's, and this user cannot use it."""
    try:
        return state.lock.stat().st_uid == 0 and not os.access(state.lock, os.W_OK)
    except PermissionError:
        with contextlib.suppress(OSError):
            return state.path.stat().st_uid == 0
        return (roots := usual_state_of(0)) is not None and state.path == roots.path
    except OSError:
        return False


def _go_through_sudo(state: StateDir) -> NoReturn:
    """The last `--state-dir` counts, but none does after `--`."""
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    command = [*sudo.this_program(), *words[:end], f"--state-dir={state.path}", *words[end:]]
    if (program := shutil.which("sudo")) is None:
        raise SetupError(
            f"the cluster in {state.path} is root's; run `{shlex.join(command)}` as root"
        )
    click.echo(f"The cluster in {state.path} is root's, so this runs with sudo.", err=True)
    os.execv(program, ["sudo", *command])


def _hint_at_kubectls_cluster(state: StateDir) -> None:
    """Only a hint, since a variable that is meant for kubectl must not choose what is deleted."""
    kubeconfig = Path(os.environ.get("KUBECONFIG", "").partition(os.pathsep)[0])
    if kubeconfig.name != state.kubeconfig.name:
        return
    other = StateDir(kubeconfig.parent)
    if _is_running(other) and not _is_running(state):
        flag = f"--state-dir {shell.quote(other.path)}"
        click.echo(f"KUBECONFIG is for another cluster; to mean that one, add `{flag}`.", err=True)
