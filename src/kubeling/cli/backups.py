"""`kubeling backup` and `kubeling restore`."""

from pathlib import Path
from typing import Any

import click

from kubeling.cli.etcd_flags import etcd_facts, etcd_options
from kubeling.cli.shared import state_dir_option
from kubeling.cluster.state_dir import StateDir


@click.command()
@state_dir_option
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(state: StateDir, file: Path) -> None:
    """Write the cluster's objects and keys to FILE. The cluster may be running."""
    from kubeling.cluster import loops, restoring

    click.echo(f"wrote {loops.run(restoring.back_up(state, file))} objects to {file}")


@click.command()
@state_dir_option
@etcd_options
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(state: StateDir, file: Path, **flags: Any) -> None:
    """Put the cluster of FILE in a state directory that is new, or whose cluster is stopped."""
    from kubeling.cluster import loops, restoring

    count, kept = loops.run(restoring.restore(state, file, etcd_facts(flags)))
    click.echo(f"restored {count} objects; `kubeling up` starts the cluster")
    if kept:
        click.echo(f"what was there before is kept in {kept}")
