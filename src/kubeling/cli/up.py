"""`kubeling up`."""

import contextlib
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import click

from kubeling.cli.detaching import OnReady, run_service
from kubeling.cli.shared import (
    config_option,
    etcd_facts,
    etcd_options,
    notify,
    simulation_options,
    state_dir_option,
)
from kubeling.daemon.side_issuer import SideIssuer
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.lost_files import check_nothing_is_lost
from kubeling.system import sudo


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
@config_option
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
    metavar="COMPONENT,...",
    multiple=True,
    help="scheduler, controllers, proxy, dns, or one controller's name.",
)
@simulation_options
@etcd_options
@click.option("--join", metavar="TOKEN", help="From `kubeling token --control-plane`.")
@click.option("--new-keys", is_flag=True, help="Make new keys if keys.pem is lost.")
def up(state: StateDir, detached: bool, **flags: Any) -> None:
    """Start a cluster. It runs until Ctrl-C or `kubeling down`."""
    flags["etcd"] = etcd_facts(flags)
    flags["disable"] = tuple(filter(None, ",".join(flags["disable"]).split(",")))

    def serve(on_ready: OnReady) -> Coroutine[Any, Any, None]:
        return _serve(state, SideIssuer(), flags, on_ready)

    if state.staging.exists() and sys.platform == "linux" and not sudo.is_root():
        from kubeling.daemon.node.rootless import finish_restore_in_a_child

        finish_restore_in_a_child(state)
    if not (state.holder() or state.staging.exists()):
        # Here, a refusal changes not even the lock or the log.
        check_nothing_is_lost(state, new_keys=flags["new_keys"], token=flags["join"])
    run_service(serve, state, detached=detached)


async def _serve(
    state: StateDir, issuer: SideIssuer, flags: dict[str, Any], on_ready: OnReady
) -> None:
    # Imported here, so that the parent of a detached cluster stays quick.
    from kubeling.daemon import main
    from kubeling.daemon.options import UpOptions

    def ready(message: str) -> None:
        issuer.close()
        on_ready(message)

    with contextlib.closing(issuer):
        await main.serve(UpOptions(state, issuer, **flags), ready, notify)
