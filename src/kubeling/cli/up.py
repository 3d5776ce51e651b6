"""`kubeling up`."""

import gc
import logging
from pathlib import Path
from typing import Any

import click

from kubeling.cli.detaching import Announce, detach
from kubeling.cli.etcd_flags import etcd_facts, etcd_options
from kubeling.cli.shared import plain_errors, state_dir_option
from kubeling.cluster.state_dir import StateDir


@click.command()
@state_dir_option
@click.option(
    "--kubeconfig",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the admin's kubeconfig; other entries in it stay. "
    "[default: in the state directory]",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=6443,
    show_default=True,
    help="0 picks a free one.",
)
@click.option("--bind", "address", default="127.0.0.1", show_default=True, help="Where to listen.")
@click.option("--detach", "detached", is_flag=True, help="Return once the cluster is ready.")
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Settings, as YAML.",
)
@click.option(
    "--runtime",
    type=click.Choice(["auto", "containerd", "simulated"]),
    default="auto",
    show_default=True,
    help="auto is containerd where it can run.",
)
@click.option("--nodes", type=int, help="How many nodes to simulate. [default: 1]")
@click.option(
    "--disable",
    metavar="PART,...",
    multiple=True,
    help="scheduler, controllers, proxy, dns, or one controller's name.",
)
@etcd_options
@click.option("--join", metavar="TOKEN", help="From `kubeling token --control-plane`.")
def up(state: StateDir, detached: bool, **flags: Any) -> None:
    """Start a cluster. It runs until Ctrl-C or `kubeling down`."""
    flags["etcd"] = etcd_facts(flags)
    flags["disable"] = tuple(filter(None, ",".join(flags["disable"]).split(",")))

    def work(announce: Announce) -> None:
        gc.disable()  # a start makes no garbage; the service turns collection on when it is ready
        # Imported here, so that other commands, and the parent of a detached one, stay quick.
        from kubeling.cluster import loops
        from kubeling.cluster.options import Options
        from kubeling.cluster.service import serve

        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
        with plain_errors():
            loops.run(serve(Options(state, **flags), announce))

    if detached:
        detach(work, state.log)
    else:
        work(click.echo)
