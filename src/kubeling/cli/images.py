"""`kubeling images`."""

from pathlib import Path

import click

from kubeling.cli.shared import state_dir_option
from kubeling.daemon.state.directory import StateDir


@click.group()
def images() -> None:
    """Manage the images that real containers run."""


@images.command()
@state_dir_option
@click.argument("archives", metavar="FILE...", nargs=-1, required=True, type=Path)
def load(state: StateDir, archives: tuple[Path, ...]) -> None:
    """Load `docker save` or OCI archives, compressed or not."""
    from kubeling.assembly import loops
    from kubeling.daemon.node.images import load_images

    for archive in archives:
        for name in loops.run(load_images(state, archive)):
            click.echo(f"loaded {name}")


@images.command("list")
@state_dir_option
def list_(state: StateDir) -> None:
    """List the images that the node has."""
    from kubeling.assembly import loops
    from kubeling.daemon.node.images import list_images

    found = loops.run(list_images(state))
    width = max((len(image.name) for image in found), default=0)
    click.echo(f"{'IMAGE':{width}}  {'ID':12}  SIZE")
    for name, id_, size in found:
        click.echo(f"{name:{width}}  {id_.partition(':')[2][:12]}  {size / 1e6:.1f} MB")
