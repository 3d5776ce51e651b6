"""What every command has: `--state-dir`, and errors of one sentence."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from kubeling.daemon.state.directory import StateDir, default_path
from kubeling.machinery.setup_error import SetupError

state_dir_option = click.option(
    "--state-dir",
    "state",
    type=click.Path(file_okay=False, readable=False, path_type=Path),
    callback=lambda _context, _option, path: StateDir(path or default_path()),
    help="Where the cluster keeps its data. [default: $KUBELING_STATE_DIR, or "
    "~/.local/state/kubeling]",
)
kubeconfig_option = click.option(
    "--kubeconfig",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An administrator's, for a cluster that runs elsewhere.",
)
config_option = click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Settings, as YAML.",
)


def notify(message: str) -> None:
    """For what is not a command's result, such as its progress."""
    click.echo(message, err=True)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        raise click.ClickException(f"{str(error).rstrip('.')}.") from None
    except OSError as error:
        if error.filename is None:
            raise
        remedy = "make room" if error.errno == errno.ENOSPC else "run this as its owner"
        fix = f"{remedy}, or use another --state-dir"
        raise click.ClickException(
            f"cannot use {error.filename} ({error.strerror}); {fix}."
        ) from None
