"""`kubeling token` and `kubeling join`."""

import contextlib
from typing import Any

import click

from kubeling.cli.detaching import OnReady, run_service
from kubeling.cli.shared import config_option, kubeconfig_option, notify, state_dir_option
from kubeling.daemon.state.directory import StateDir
from kubeling.machinery.addresses import parse_address
from kubeling.machinery.setup_error import SetupError
from kubeling.machinery.times import parse_duration

_LONGEST_LIFE = 366 * 86400
_ONLY_HERE = (
    "This token works on this machine only, since the API listens on loopback. "
    "For other machines, start the cluster with `kubeling up --bind ADDRESS`."
)


def _seconds(_context: click.Context, _option: click.Parameter, text: str) -> float:
    with contextlib.suppress(ValueError):
        if 1 <= (seconds := parse_duration(text)) <= _LONGEST_LIFE:
            return seconds
    raise click.BadParameter("give a duration from 1s to a year, such as 30m or 48h")


@click.command()
@state_dir_option
@kubeconfig_option
@click.option(
    "--ttl", default="24h", show_default=True, callback=_seconds, help="How long it works."
)
@click.option(
    "--server",
    "servers",
    metavar="HOST:PORT",
    multiple=True,
    help="Where other machines reach the API. [default: where it listens]",
)
@click.option("--control-plane", is_flag=True, help="For `up --join`. It gives the cluster's keys.")
def token(state: StateDir, ttl: float, servers: tuple[str, ...], **flags: Any) -> None:
    """Print a token with which other machines may join."""
    from kubeling.assembly import loops
    from kubeling.daemon.joining.token_creation import create_token
    from kubeling.daemon.joining.tokens import is_loopback

    made = loops.run(create_token(state, ttl, servers, **flags))
    if all(map(is_loopback, made.servers)):
        click.echo(_ONLY_HERE, err=True)
    click.echo(str(made))


@click.command()
@click.argument("token", required=False)
@state_dir_option
@click.option("--name", help="The node's name. [default: the host's]")
@click.option("--address", help="The node's IP address. [default: the one that reaches the API]")
@click.option("--detach", "detached", is_flag=True, help="Return once the node is ready.")
@config_option
@click.option(
    "--runtime", type=click.Choice(["containerd", "simulated"]), help="[default: containerd]"
)
def join(state: StateDir, detached: bool, **flags: Any) -> None:
    """Make this machine a node of the cluster that made TOKEN.

    It runs until Ctrl-C or `kubeling down`. To start it again, leave TOKEN out.
    """
    if flags["address"] is not None and not parse_address(flags["address"]):
        raise SetupError(f"--address takes an IP address, which {flags['address']!r} is not")

    async def serve(on_ready: OnReady) -> None:
        from kubeling.daemon.joining.enrolment import JoinOptions
        from kubeling.daemon.joining.main import serve_node

        await serve_node(JoinOptions(state, **flags), on_ready, notify)

    run_service(serve, state, detached=detached)
