"""What several commands have: some flags, and errors of one sentence."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from kubeling.cli.state_choice import choose_state
from kubeling.daemon.state.facts import EtcdFacts
from kubeling.machinery.setup_error import SetupError

state_dir_option = click.option(
    "--state-dir",
    "state",
    type=click.Path(file_okay=False, readable=False, path_type=Path),
    callback=choose_state,
    help="Where the cluster keeps its data. [default: $KUBELING_STATE_DIR, or "
    "~/.local/state/kubeling, or on Windows %LOCALAPPDATA%\\kubeling]",
)
kubeconfig_option = click.option(
    "--kubeconfig",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An administrator's, for a cluster that runs elsewhere.",
)


def _only_one(context: click.Context, _: click.Parameter, files: tuple[Path, ...]) -> Path | None:
    """Taking the last in silence could, say, leave out the file that turns encryption on."""
    if len(files) > 1:
        raise click.BadParameter("give one file, with `---` between its documents", context)
    return files[0] if files else None


config_option = click.option(
    "--config",
    multiple=True,
    callback=_only_one,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Settings, as YAML.",
)

_ETCD_FILES = {
    "cafile": "The authority of etcd's certificates.",
    "certfile": "A client certificate for etcd.",
    "keyfile": "The key of that certificate.",
}


def etcd_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--etcd` and its three certificate flags to a command."""
    file = click.Path(exists=True, dir_okay=False, path_type=Path)
    for name, text in reversed(_ETCD_FILES.items()):
        command = click.option(f"--etcd-{name}", type=file, help=text)(command)
    where = "Keep the cluster in etcd, not SQLite. A state directory remembers this."
    return click.option("--etcd", metavar="URL,...", help=where)(command)


def simulation_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--clock`, `--seed` and `--pretend` to a command that starts a cluster."""
    for option in (
        click.option("--pretend", is_flag=True, help="Stand in for simulated programs."),
        click.option("--seed", type=int, help="With a virtual clock, makes a run repeatable."),
        click.option(
            "--clock",
            type=click.Choice(["real", "virtual"]),
            help="A virtual one stands still until `kubeling sim` moves it. [default: real]",
        ),
    ):
        command = option(command)
    return command


def etcd_facts(flags: dict[str, Any]) -> EtcdFacts | None:
    """Removes the flags of `etcd_options` from `flags`, and returns what they say."""
    urls, files = flags.pop("etcd"), [flags.pop(f"etcd_{name}") for name in _ETCD_FILES]
    if urls is None:
        if any(files):
            raise SetupError("the certificates for etcd need --etcd too; add it")
        return None
    ca_file, cert_file, key_file = (str(file.absolute()) if file else "" for file in files)
    return EtcdFacts([url.strip() for url in urls.split(",")], ca_file, cert_file, key_file)


def notify(message: str) -> None:
    """Prints what is not a command's result, such as its progress, on standard error."""
    click.echo(message, err=True)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turns a SetupError, or an OSError about a file, into a message without a traceback."""
    try:
        yield
    except SetupError as error:
        raise click.ClickException(f"{str(error).rstrip('.')}.") from None
    except OSError as error:
        if error.filename is None:
            raise
        fix = "make room" if error.errno == errno.ENOSPC else "run this as its owner"
        what = f"cannot use {error.filename} ({error.strerror})"
        raise click.ClickException(f"{what}; {fix}, or use another --state-dir.") from None
