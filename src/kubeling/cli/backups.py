"""`kubeling backup`, `kubeling restore` and `kubeling recover`."""

import signal
from pathlib import Path
from typing import Any

import click

from kubeling.cli.progress import ProgressLines
from kubeling.cli.shared import etcd_facts, etcd_options, state_dir_option
from kubeling.daemon.state.directory import StateDir
from kubeling.system.signals import ENDINGS

_no_volumes_option = click.option(
    "--no-volumes", is_flag=True, help="Leave out the data in the default class's volumes."
)


@click.command()
@state_dir_option
@_no_volumes_option
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(state: StateDir, file: Path, no_volumes: bool) -> None:
    """Write the cluster's objects, keys, settings and volumes to FILE.

    The cluster may be running. A pod is paused while its volumes are read.
    """
    from kubeling.daemon.backups.backing_up import back_up

    _clean_up_when_terminated()
    with ProgressLines() as progress:
        done = back_up(state, file, progress, with_volumes=not no_volumes)
    _warn(done.warnings)
    click.echo(f"wrote {_contents(done.objects, done.volumes)} to {file}")


@click.command()
@state_dir_option
@etcd_options
@_no_volumes_option
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(state: StateDir, file: Path, no_volumes: bool, **flags: Any) -> None:
    """Put the cluster of FILE in a state directory that is new, or whose cluster is stopped."""
    from kubeling.daemon.backups import restoring

    _clean_up_when_terminated()
    with ProgressLines() as progress:
        etcd = etcd_facts(flags)
        done = restoring.restore(state, file, etcd, progress, with_volumes=not no_volumes)
    _warn(done.warnings)
    contents = _contents(done.objects, done.volumes)
    click.echo(f"restored {contents}; {state.command('up')} starts the cluster")
    if done.kept_volumes:
        click.echo(f"the volumes that were there before are kept in {done.kept_volumes}")
    if done.kept:
        click.echo(f"what was there before is kept in {done.kept}")


@click.command()
@state_dir_option
def recover(state: StateDir) -> None:
    """Go on with what is left, after `up` has found that acknowledged writes are missing."""
    from kubeling.daemon.backups.recovery import recover_state

    click.echo(recover_state(state))


def _clean_up_when_terminated() -> None:
    """As after Ctrl-C, since a half-written copy of the volumes may be large."""
    for number in ENDINGS:
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` has SIGHUP ignored
            signal.signal(number, signal.default_int_handler)


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {warning}.", err=True)


def _contents(objects: int, volumes: int) -> str:
    and_volumes = f" and {volumes} volume{'' if volumes == 1 else 's'}"
    return f"{objects} objects{and_volumes if volumes else ''}"
