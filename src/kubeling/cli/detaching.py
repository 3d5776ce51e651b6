"""Runs `up` or `join`: in this process or, with `--detach`, in a child in the background.

`kubeling up --detach && kubectl get nodes` must work, and a failed start must show its error. So
the parent waits on a pipe until the child sends either its ready message or its error, and prints
that. All else that the child writes goes to `kubeling.log`.
"""

import contextlib
import gc
import logging
import sys
import traceback
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

import click

from kubeling.cli.shared import plain_errors
from kubeling.daemon.state.directory import StateDir
from kubeling.machinery.setup_error import SetupError
from kubeling.system.background import run_in_background

OnReady = Callable[[str], None]
"""Is called with the message that says that the cluster or the node is ready."""

_MOST_FILES = 10_240 if sys.platform == "darwin" else 2**20


def run_service(
    serve: Callable[[OnReady], Coroutine[Any, Any, None]], state: StateDir, *, detached: bool
) -> None:
    """Runs the coroutine that `serve` makes. `serve` may fork, since no thread exists yet."""

    def work(on_ready: OnReady) -> None:
        if detached and sys.platform == "linux":
            on_ready = _leave_terminal(on_ready)
        gc.disable()  # a start makes no garbage; the service turns collection on when it is ready
        with contextlib.closing(serve(on_ready)) as service, plain_errors():
            from kubeling.assembly import loops

            _allow_many_files()
            logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
            loops.run(service)

    if detached:
        state.create()
        _detach(work, state.log)
    else:
        work(_print_ready)


def _leave_terminal(on_ready: OnReady) -> OnReady:
    """If systemd refuses, the cluster starts all the same, and its ready message has a warning."""
    from kubeling.system import systemd

    try:
        systemd.leave_terminal()
    except SetupError as error:
        warning = f"warning: it will end with this terminal, since {error}"
        return lambda message: on_ready(f"{message}\n{warning}")
    return on_ready


def _print_ready(message: str) -> None:
    with contextlib.suppress(click.ClickException):  # a full disk is no reason to end the cluster
        click.echo(message)


def _allow_many_files() -> None:
    """A shell's limit, of 1024 or on macOS 256, is too low for a server and for its containers."""
    if sys.platform == "win32":
        return
    import resource

    with contextlib.suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def _detach(work: Callable[[OnReady], None], log: Path) -> None:
    message = run_in_background(partial(_in_background, work), log)
    if not message.startswith("ready"):
        raise click.ClickException(message or f"the cluster ended as it started; read {log}.")
    click.echo(message)


def _in_background(work: Callable[[OnReady], None], tell_parent: OnReady) -> int:
    def on_ready(message: str) -> None:
        print(message, file=sys.stderr, flush=True)
        tell_parent(message)

    try:
        work(on_ready)
    except click.ClickException as error:
        on_ready(error.message)
        return 1
    except Exception:
        traceback.print_exc()
        return 1
    return 0
