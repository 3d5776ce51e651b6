"""`kubeling history`."""

import os
from pathlib import Path
from urllib.parse import urlencode

import click
from click.core import ParameterSource

from kubeling.cli.output import printable
from kubeling.cli.shared import kubeconfig_option, state_dir_option
from kubeling.daemon.state.directory import StateDir
from kubeling.machinery.setup_error import SetupError

_COLOURS = {"  +": "green", "  -": "red", "    +": "green", "    -": "red"}


@click.command()
@state_dir_option
@kubeconfig_option
@click.option("-n", "--namespace", help="[default: the context's, or default]")
@click.argument("subject", metavar="KIND/NAME")
def history(state: StateDir, kubeconfig: Path | None, namespace: str | None, subject: str) -> None:
    """Show who changed which fields of an object, and when."""
    from kubeling.control.history import history_lines
    from kubeling.daemon.admin_client import admin_client

    resource, _, name = subject.partition("/")
    if not resource or not name:
        raise SetupError(f"{subject!r} is not KIND/NAME; write it as in deployment/web")
    client = admin_client(state, kubeconfig or _kubectls_choice())
    query = {"resource": resource, "namespace": namespace or client.config.namespace, "name": name}
    found = client.fetch(f"/kubeling/history?{urlencode(query)}")
    for line in history_lines(found["before"], found["changes"]):
        colour = next((c for start, c in _COLOURS.items() if line.startswith(start)), None)
        click.secho(printable(line), fg=colour, bold=not line.startswith(" "))


def _kubectls_choice() -> Path | None:
    """As under `kubeling run`. A state directory that was asked for comes first."""
    source = click.get_current_context().get_parameter_source("state")
    if source is not ParameterSource.DEFAULT or os.environ.get("KUBELING_STATE_DIR"):
        return None
    path = os.environ.get("KUBECONFIG", "")
    return Path(path) if os.path.isfile(path) else None
