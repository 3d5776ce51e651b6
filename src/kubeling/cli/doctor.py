"""`kubeling doctor`."""

import click

from kubeling.runtime.containerd.requirements import REQUIREMENTS, ROOT, Lack, Requirement, examine
from kubeling.runtime.containerd.rootless.requirements import LIMITS, ROOTLESS

_Findings = dict[Requirement, Lack | None]


@click.command()
@click.option(
    "--runtime",
    type=click.Choice(["simulated", "containerd"]),
    help="Exit with 1 unless you can run this one.",
)
def doctor(runtime: str | None) -> None:
    """Say which runtimes this machine can have, and how to mend what it lacks.

    It changes nothing, and needs no root.
    """
    usable = [_report("simulated", {})] if runtime != "containerd" else []
    if runtime != "simulated":
        with_root = dict(examine(REQUIREMENTS))
        usable.append(_report("containerd", with_root))
        if with_root.get(ROOT):
            usable.append(_report("containerd without root", dict(examine([*ROOTLESS, LIMITS]))))
    if not any(usable):
        raise SystemExit(1)


def _report(title: str, findings: _Findings) -> bool:
    """Prints one way to run pods, and returns whether it works."""
    unmet = [requirement for requirement, lack in findings.items() if lack]
    click.secho(f"{title}: {_verdict(unmet)}", bold=True)
    for requirement, lack in findings.items():
        if lack is None:
            click.echo(f"  {click.style('ok', fg='green')}     {requirement.name}")
        elif requirement == LIMITS:
            click.echo(f"  {click.style('wants', fg='yellow')}  {lack.what}: {lack.remedy}")
        else:
            click.echo(f"  {click.style('needs', fg='red')}  {lack.what}: {lack.remedy}")
    return unmet in ([], [LIMITS])


def _verdict(unmet: list[Requirement]) -> str:
    if unmet == [ROOT]:
        return "can run with sudo"
    if unmet == [LIMITS]:
        return "can run, but enforces no limits"
    return "cannot run" if unmet else "can run"
