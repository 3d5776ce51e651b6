"""The command's entry point, and the commands that ask after a cluster or end it."""

import sys
from typing import Any

import click

from kubeling.cli.output import printable, protect_output
from kubeling.cli.shared import notify, plain_errors, state_dir_option
from kubeling.daemon.state.directory import StateDir

_FOR_A_CLUSTER = ("up", "join", "token", "backup", "restore", "recover", "history", "images")
_LAZY = (*_FOR_A_CLUSTER, "run", "envtest", "sim", "doctor")
"""The commands that are not defined in this module."""


def _import_commands(name: str) -> list[click.Command]:
    """Imports the module that has this command, and returns all the commands in that module.

    For an unknown name it imports every module, so that click can suggest what was meant.
    """
    match name:
        case "up":
            from kubeling.cli.up import up

            return [up]
        case "run" | "envtest":
            from kubeling.cli.testing import envtest, run

            return [run, envtest]
        case "sim":
            from kubeling.cli.sim import sim

            return [sim]
        case "join" | "token":
            from kubeling.cli.joining import join, token

            return [join, token]
        case "backup" | "restore" | "recover":
            from kubeling.cli.backups import backup, recover, restore

            return [backup, restore, recover]
        case "history":
            from kubeling.cli.history import history

            return [history]
        case "images":
            from kubeling.cli.images import images

            return [images]
        case "doctor":
            from kubeling.cli.doctor import doctor

            return [doctor]

    return [command for each in _LAZY for command in _import_commands(each)]


class _Commands(click.Group):
    """Imports only the command that is run."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        protect_output()
        # On Windows click expands `~`, `*` and variables, but `run` must pass its words on whole.
        options["windows_expand_args"] = sys.argv[1:2] != ["run"]
        return super().main(*arguments, **options)

    def list_commands(self, context: click.Context) -> list[str]:
        return sorted({*self.commands, *_LAZY})

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in self.commands:
            for command in _import_commands(name):
                self.add_command(command)
        return self.commands.get(name)

    def invoke(self, context: click.Context) -> Any:
        with plain_errors():
            return super().invoke(context)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kubeling")
def main() -> None:
    """Kubernetes 1.34 in Python."""


@main.command()
@state_dir_option
@click.option("--now", is_flag=True, help="Give pods two seconds, not their grace periods.")
@click.option("--delete", is_flag=True, help="Also remove the cluster's data and images.")
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="With --delete, remove even Retain volumes and what restores have replaced.",
)
def down(state: StateDir, **flags: bool) -> None:
    """Stop the cluster and its pods, and clean up after them."""
    from kubeling.assembly import loops
    from kubeling.daemon.down import take_down

    if flags["everything"] and not flags["delete"]:
        raise click.UsageError("--all goes with --delete.")
    click.echo(loops.run(take_down(state, notify, **flags)))


@main.command()
@state_dir_option
def status(state: StateDir) -> None:
    """Show the cluster's state. Exits with 1 unless it is running and well."""
    from kubeling.daemon.status import status_of

    lines, faults, pretended = status_of(state)
    for label, text in lines.items():
        click.echo(f"{label + ':':12}{text}")
    for line in pretended:
        click.echo(printable(f"{'pretended:':12}{line}"))
    for fault in faults:
        notify(f"Error: {fault.rstrip('.')}.")
    if faults:
        raise SystemExit(1)
