"""`kubeling doctor`."""

import click

from kubeling.runtime.containerd.requirements import REQUIREMENTS, ROOT, Requirement, examine

_RUNTIMES: dict[str, tuple[Requirement, ...]] = {"simulated": (), "containerd": REQUIREMENTS}


@click.command()
@click.option(
    "--runtime", type=click.Choice(list(_RUNTIMES)), help="Exit with 1 unless this one can run."
)
def doctor(runtime: str | None) -> None:
    """Say which runtimes this machine can have, and how to mend what it lacks.

    It changes nothing, and needs no root.
    """
    usable = [_report(name) for name in ([runtime] if runtime else _RUNTIMES)]
    if not any(usable):
        raise SystemExit(1)


def _report(runtime: str) -> bool:
    """Prints one runtime's findings, and returns whether it can run."""
    findings = dict(examine(_RUNTIMES[runtime]))
    unmet = [requirement for requirement, lack in findings.items() if lack]
    verdict = "can run with sudo" if unmet == [ROOT] else "cannot run" if unmet else "can run"
    click.secho(f"{runtime}: {verdict}", bold=True)
    for requirement, lack in findings.items():
        if lack is None:
            click.echo(f"  {click.style('ok', fg='green')}     {requirement.name}")
        else:
            click.echo(f"  {click.style('needs', fg='red')}  {lack.what}: {lack.remedy}")
    return not unmet
