"""The command's entry point, and the commands that ask after a cluster or end it."""

from pkgutil import resolve_name
from typing import Any

import click

from kubeling.cli.shared import plain_errors, state_dir_option
from kubeling.cluster.state_dir import StateDir
from kubeling.model.conditions import condition_holds

_HOMES = {
    **{name: name for name in ("envtest", "history", "images", "run", "up")},
    "backup": "backups",
    "restore": "backups",
    "recover": "recovery",
    "join": "joining",
    "token": "joining",
}


class _Commands(click.Group):
    """Imports only the command that is run."""

    def list_commands(self, context: click.Context) -> list[str]:
        return sorted({*self.commands, *_HOMES})

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in self.commands:
            for each in [name] if name in _HOMES else _HOMES:  # a typo is compared with them all
                self.add_command(resolve_name(f"kubeling.cli.{_HOMES[each]}:{each}"))
        return self.commands.get(name)

    def invoke(self, context: click.Context) -> Any:
        with plain_errors():
            return super().invoke(context)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="kubeling")
def main() -> None:
    """Kubernetes 1.34 in Python."""


@main.command()
@state_dir_option
@click.option("--delete", is_flag=True, help="Also remove the cluster's data and images.")
def down(state: StateDir, delete: bool) -> None:
    """Stop the cluster and its pods, and clean up after them."""
    from kubeling.cluster.management import take_down

    click.echo(take_down(state, delete=delete))


@main.command()
@state_dir_option
def status(state: StateDir) -> None:
    """Show the cluster's state. Exits with 1 unless it is running."""
    from kubeling.cluster.management import running

    holder, facts = running(state), state.facts()
    lines = {
        "state": f"running (process {holder.pid})",
        "server": holder.url,
        "runtime": facts.runtime if facts else "unknown",
        "kubeconfig": holder.kubeconfig,
        "data": ",".join(facts.etcd.urls) if facts and facts.etcd else str(state.path),
    }
    if facts and facts.joined:
        from kubeling.cluster import loops
        from kubeling.cluster.joining.enquiry import node_lines

        del lines["kubeconfig"]
        lines |= loops.run(node_lines(state, facts.node_name, facts.joined))
    else:
        from kubeling.cluster.contexts import context_for

        context = context_for(state)
        for plural in ("nodes", "pods"):
            items = context.fetch(f"/api/v1/{plural}")["items"]
            ready = sum(condition_holds(item, "Ready") for item in items)
            lines[plural] = f"{ready} of {len(items)} ready"
    for label, text in lines.items():
        click.echo(f"{label + ':':12}{text}")
