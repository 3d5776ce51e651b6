"""`kubeling run` and `kubeling envtest`: throw-away clusters for tests in any language."""

import itertools
import os
import signal
import subprocess
from pathlib import Path
from typing import Any

import click

from kubeling.cli.output import printable
from kubeling.cli.shared import config_option, notify, simulation_options
from kubeling.system import signals
from kubeling.system.programs import exit_code, located
from kubeling.system.shell import export

_NOT_RUNNABLE, _NOT_FOUND = 126, 127  # as a shell has them


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--nodes", type=int, help="How many nodes to simulate. [default: 1]")
@config_option
@click.option("--disable", metavar="COMPONENT,...", default="", help="As for `kubeling up`.")
@simulation_options
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
def run(command: tuple[str, ...], clock: Any, **options: Any) -> None:
    """Run a command with KUBECONFIG on a throw-away cluster, and exit with its code."""
    from kubeling.embedded.cluster import Cluster

    with Cluster(clock=clock or "real", **options) as cluster:
        code = _exit_code_of(command, cluster.kubeconfig)
        if options["pretend"]:
            for line in cluster.pretended():
                notify(printable(f"pretended: {line}"))
        elif code:
            _tell_what_pretending_would_lift(cluster.diagnose())
    raise SystemExit(code)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--controllers", is_flag=True, help="Also run the controllers and the scheduler.")
@click.option("--nodes", type=int, default=0, help="How many nodes to simulate. [default: 0]")
@simulation_options
def envtest(folder: Path, **options: Any) -> None:
    """Write stand-ins for the programs that a Go envtest suite starts."""
    from kubeling.testing.envtest import write_stand_ins

    write_stand_ins(folder, **options)
    click.echo(export("KUBEBUILDER_ASSETS", folder.absolute()))


def _tell_what_pretending_would_lift(diagnosis: str) -> None:
    """Helm says only that it has waited too long, and the cluster is about to be discarded."""
    from kubeling.rules.pretence import SWITCH

    unhealthy = itertools.takewhile(lambda line: line.startswith(" "), diagnosis.splitlines()[1:])
    for line in unhealthy:
        if SWITCH in line:
            notify(printable(line.strip()))


def _exit_code_of(command: tuple[str, ...], kubeconfig: Path) -> int:
    from kubeling.runtime.process.outer_pod import apart_from_outer_pod, without_api_links

    # kubectl would leave a cache for this port in the user's home for ever.
    ours = {"KUBECONFIG": str(kubeconfig), "KUBECACHEDIR": str(kubeconfig.with_name("cache"))}
    words, environment = apart_from_outer_pod(command, without_api_links(os.environ) | ours)
    process, early = None, list[int]()

    def pass_on(number: int, _: object) -> None:
        """The cluster outlives the command, which may need it in order to clean up."""
        if process is None:
            early.append(number)
        elif not signals.reached_children_too(number):
            signals.pass_to_child(process, number)

    # Before the command starts, or it would inherit what a shell ignores for a background job.
    for number in (signal.SIGINT, *signals.ENDINGS):
        is_hangup_ignored = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
        if not is_hangup_ignored:  # as it is under nohup
            signal.signal(number, pass_on)
    try:
        process = subprocess.Popen(located(words, environment, Path()), env=environment)
    except OSError as error:
        click.echo(f"Error: cannot run {command[0]} ({error.strerror}).", err=True)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
    for missed in early:
        signals.pass_to_child(process, missed)
    return exit_code(process.wait())
