"""`kubeling sim`: what a Python test can do to a simulated cluster, from a shell.

Each command is one request to the simulation's API, which checks the arguments. A command prints
only its result, so that a script can keep it, as in `id=$(kubeling sim stall-requests)`.
"""

import json
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import click

from kubeling.assembly.manifests import read_manifest
from kubeling.cli.output import printable
from kubeling.cli.sim_client import SimulationClient
from kubeling.control.behaviour import Behaviour
from kubeling.machinery.errors import BadRequest
from kubeling.machinery.objects import Object, filled
from kubeling.machinery.setup_error import SetupError
from kubeling.machinery.times import parse_duration

Command = Callable[..., None]
Decorator = Callable[[Command], Command]
Pairs = tuple[tuple[str, str], ...]

_DAYS = re.compile(r"^([0-9]+)d")


def _duration(text: str) -> float:
    """As kubectl writes it, and with days too."""
    try:
        return parse_duration(_DAYS.sub(lambda days: f"{int(days[1]) * 24}h", text))
    except ValueError:
        fix = "write one such as 90s, 7m or 1d12h"
        raise click.BadParameter(f"{text!r} is no duration; {fix}") from None


def _name_of(kind: str) -> Callable[[str], str]:
    """Also takes what `kubectl get --output name` prints."""
    return lambda text: text.removeprefix(f"{kind}/")


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter(f"{text!r} has no = between a name and its value")
    return key, value


def _together(*options: Decorator) -> Decorator:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


_which_cluster = _together(
    click.option(
        "--kubeconfig",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The cluster, and who asks. [default: $KUBECONFIG]",
    ),
    click.option(
        "--state-dir",
        type=click.Path(file_okay=False, readable=False, path_type=Path),
        help="In place of a kubeconfig, the cluster of `kubeling up` there.",
    ),
)
_which_watches = _together(
    click.option("--resource", help="Such as pods, or pods/status."),
    click.option("--name", help="The object's."),
    click.option("-n", "--namespace"),
    click.option("--user", help="Such as system:serviceaccount:shop:operator."),
)
_which_requests = _together(
    click.option("--verbs", metavar="VERB,...", help="As RBAC names them."),
    _which_watches,
    click.option("--skip", type=int, help="Let so many matching requests pass first."),
    click.option("--times", type=int, help="End the fault after so many."),
)
_namespace = click.option("-n", "--namespace", help="[default: the context's, or default]")


@click.group()
@_which_cluster
@click.pass_context
def sim(context: click.Context, /, **which: Path | None) -> None:
    """Move a simulated cluster's clock, inject faults, or fork it."""
    given = {name: path for name, path in which.items() if path}
    context.default_map = dict.fromkeys(sim.commands, given)  # the flags may come first, too


def _command(function: Command) -> Command:
    """Makes a command of a function whose first argument is the cluster."""

    @wraps(function)
    def with_cluster(kubeconfig: Path | None, state_dir: Path | None, **arguments: Any) -> None:
        function(SimulationClient.find(kubeconfig, state_dir), **arguments)

    return sim.command(function.__name__.replace("_", "-"))(_which_cluster(with_cluster))


# Time


@_command
def settle(cluster: SimulationClient) -> None:
    """Wait until nothing is left to do at this instant."""
    cluster.perform("settle")


@_command
@click.argument("seconds", metavar="DURATION", type=_duration)
def advance(cluster: SimulationClient, seconds: float) -> None:
    """Move a virtual clock on, by 90s, 7m or 1d, and print its time."""
    click.echo(cluster.perform("advance", seconds=seconds)["now"])


@_command
@click.argument("switch", type=click.Choice(["on", "off"]), default="on")
@click.option("--step", type=_duration, metavar="DURATION", help="The longest jump. [default: 1m]")
def auto_advance(cluster: SimulationClient, switch: str, step: float | None) -> None:
    """Let a virtual clock jump whenever the cluster is idle."""
    cluster.perform("auto-advance", on=switch == "on", step=step)


@_command
@click.argument("subject", metavar="KIND/NAME")
@click.argument("until", metavar="[CONDITION|deleted]", required=False)
@_namespace
@click.option("--timeout", type=_duration, metavar="DURATION", help="[default: 30s]")
@click.option("--advance/--no-advance", default=True, help="Whether a virtual clock moves on.")
def wait_for(cluster: SimulationClient, subject: str, namespace: str | None, **how: Any) -> None:
    """Wait for an object, and move a virtual clock on meanwhile."""
    resource, _, name = subject.partition("/")
    if not resource or not name:
        raise SetupError(f"{subject!r} is not KIND/NAME; write it as in deployment/web")
    namespace = namespace or cluster.namespace
    cluster.perform("wait-for", resource=resource, name=name, namespace=namespace, **how)


# Nodes and pods


@_command
@click.argument("count", type=int, default=1)
@click.option("--cpu", metavar="AMOUNT")
@click.option("--memory", metavar="AMOUNT")
@click.option("--pods", type=int)
@click.option("--zone")
@click.option("--resource", "resources", type=_pair, multiple=True, metavar="NAME=AMOUNT")
@click.option("--label", "labels", type=_pair, multiple=True, metavar="KEY=VALUE")
@click.option("--taint", "taints", multiple=True, metavar="KEY=VALUE:EFFECT")
def add_nodes(cluster: SimulationClient, resources: Pairs, labels: Pairs, **shape: Any) -> None:
    """Add simulated nodes, and print their names."""
    group = filled({}, resources=dict(resources), labels=dict(labels), **shape)
    for name in cluster.result_of("add-nodes", nodes=[group]):
        click.echo(name)


@_command
@click.argument("name", metavar="NODE", type=_name_of("node"))
def fail_node(cluster: SimulationClient, name: str) -> None:
    """Cut a node off from the cluster."""
    cluster.perform("fail-node", name=name)


@_command
@click.argument("name", metavar="NODE", type=_name_of("node"))
def recover_node(cluster: SimulationClient, name: str) -> None:
    """Connect a node again."""
    cluster.perform("recover-node", name=name)


@_command
@click.argument("pod", type=_name_of("pod"))
@click.option("-c", "--container", help="[default: all that run]")
@_namespace
def kill(cluster: SimulationClient, namespace: str | None, **which: Any) -> None:
    """Kill a pod's containers, as SIGKILL does."""
    cluster.perform("kill", namespace=namespace or cluster.namespace, **which)


def _script_option(keyword: str, wanted: object) -> Decorator:
    flag = f"--{keyword.replace('_', '-')}"
    if keyword == "creates":
        file = click.Path(exists=True, path_type=Path)
        return click.option(flag, type=file, multiple=True, help="A manifest, or a folder of them.")
    if get_origin(wanted) is Literal:
        return click.option(flag, type=click.Choice(get_args(wanted)))
    types: dict[object, tuple[Any, str]] = {
        float: (_duration, "DURATION"),
        bool: (bool, "true|false"),
        int: (int, "N"),
    }
    type_, metavar = types.get(wanted, (str, "TEXT"))
    return click.option(flag, type=type_, metavar=metavar)


@_command
@click.argument("image")
@_together(*(_script_option(*each) for each in get_type_hints(Behaviour).items()))
def script(cluster: SimulationClient, creates: tuple[Path, ...], **arguments: Any) -> None:
    """Say what an image's containers do, in place of what was said before."""
    try:
        objects = [document.obj for document in read_manifest(list(creates))]
    except BadRequest as error:
        raise SetupError(str(error)) from None
    if creates and not objects:
        raise SetupError(f"there are no objects in {creates[0]}")
    cluster.perform("script", creates=objects or None, **arguments)


@_command
@click.argument("service")
@click.argument("port", type=int)
@_namespace
def address(cluster: SimulationClient, namespace: str | None, **which: Any) -> None:
    """Print the HOST:PORT at which a Service leads to local code."""
    namespace = namespace or cluster.namespace
    click.echo(cluster.result_of("address", namespace=namespace, **which))


# Faults


@_command
@click.argument("code", type=int)
@_which_requests
def fail_requests(cluster: SimulationClient, **arguments: Any) -> None:
    """Answer matching requests with an error, and print the fault's number."""
    click.echo(cluster.result_of("fail-requests", **arguments)["id"])


@_command
@_which_requests
def stall_requests(cluster: SimulationClient, **arguments: Any) -> None:
    """Hold matching requests until `lift`, and print the fault's number."""
    click.echo(cluster.result_of("stall-requests", **arguments)["id"])


@_command
@click.argument("code", type=int, required=False)
@_which_requests
def lose_replies(cluster: SimulationClient, **arguments: Any) -> None:
    """Serve matching requests, and then hang up, or answer with an error."""
    click.echo(cluster.result_of("lose-replies", **arguments)["id"])


@_command
@click.argument("seconds", metavar="[DURATION]", type=_duration, required=False)
@_which_watches
def delay_watches(cluster: SimulationClient, **arguments: Any) -> None:
    """Hold back the events of matching watches, for so long or until `lift`."""
    click.echo(cluster.result_of("delay-watches", **arguments)["id"])


@_command
@click.argument("resource", required=False)
def expire_watches(cluster: SimulationClient, resource: str | None) -> None:
    """End watches with 410 Gone, so that clients must list again."""
    cluster.perform("expire-watches", resource=resource)


@_command
@click.argument("number", metavar="[FAULT]", type=int, required=False)
def lift(cluster: SimulationClient, number: int | None) -> None:
    """End one fault, or all."""
    cluster.perform("lift", id=number)


@_command
@click.argument("number", metavar="FAULT", type=int)
def hits(cluster: SimulationClient, number: int) -> None:
    """Print how many requests a fault has struck."""
    faults = {fault["id"]: fault for fault in cluster.state()["faults"]}
    if number not in faults:
        raise SetupError(f"this cluster has no fault {number}")
    click.echo(faults[number]["hits"])


# The whole cluster


@_command
def fork(cluster: SimulationClient) -> None:
    """Copy the cluster, and print the path of the copy's kubeconfig."""
    made = cluster.result_of("fork")
    click.echo(cluster.at_port(made["port"]).write_kubeconfig(Path(made["folder"])))


@_command
@click.argument("name", required=False)
def end_fork(cluster: SimulationClient, name: str | None) -> None:
    """End the fork that the kubeconfig is for, or the cluster's fork of this name."""
    if name is None:
        state = cluster.state()
        if not state["parent_port"]:
            raise SetupError("this cluster is no fork; give the fork's file to --kubeconfig")
        cluster, name = cluster.at_port(state["parent_port"]), state["name"]
    cluster.perform("end-fork", name=name)


@_command
def diagnose(cluster: SimulationClient) -> None:
    """Show unhealthy objects, recent events and the logs of local code."""
    for line in cluster.result_of("diagnose").splitlines():
        click.echo(printable(line))


@_command
def status(cluster: SimulationClient) -> None:
    """Show the clock, the faults in force, the forks, and what was pretended."""
    state = cluster.state()
    moves = ", advancing by itself" if state["auto_advance"] else ""
    in_force = (each for each in state["faults"] if not each["ended"])
    lines = [
        ("now", state["now"]),
        ("clock", state["clock"] + moves),
        *((f"fault {each['id']}", _fault_line(each)) for each in in_force),
        *((each["name"], each["server"]) for each in state["forks"]),
        *(("pretended", line) for line in state["pretended"]),
    ]
    for label, text in lines:
        click.echo(printable(f"{label + ':':12}{text}"))


def _fault_line(fault: Object) -> str:
    return f"{fault['operation']} {json.dumps(fault['arguments'])}, {fault['hits']} hits"
