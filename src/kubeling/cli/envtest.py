"""`kubeling envtest`."""

import shlex
from pathlib import Path

import click


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--controllers", is_flag=True, help="Also run the controllers and the scheduler.")
@click.option("--nodes", type=int, default=0, help="How many nodes to simulate. [default: 0]")
def envtest(folder: Path, controllers: bool, nodes: int) -> None:
    """Write stand-ins for the programs that a Go envtest suite starts."""
    from kubeling.testing.envtest import write_stand_ins

    write_stand_ins(folder, controllers=controllers, nodes=nodes)
    click.echo(f"export KUBEBUILDER_ASSETS={shlex.quote(str(folder.absolute()))}")
