"""`kubeling recover`."""

import click

from kubeling.cli.shared import state_dir_option
from kubeling.daemon.state.directory import StateDir


@click.command()
@state_dir_option
def recover(state: StateDir) -> None:
    """Go on with what is left, after `up` has found that acknowledged writes are missing."""
    from kubeling.daemon.backups.recovery import recover_state

    click.echo(recover_state(state))
