"""Moves `up` into the background, and reports in the foreground how its start went."""

import contextlib
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

import click

Announce = Callable[[str], None]


def detach(work: Callable[[Announce], None], log: Path) -> None:
    log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    reading, writing = os.pipe()
    if os.fork() == 0:
        os.close(reading)
        os._exit(_in_background(work, output, writing))
    os.close(writing)
    with open(reading) as pipe:
        message = pipe.read()
    if not message.startswith("ready"):
        raise click.ClickException(message or f"the cluster ended as it started; read {log}.")
    click.echo(message)


def _in_background(work: Callable[[Announce], None], output: int, pipe: int) -> int:
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    with open(pipe, "w") as parent:

        def announce(message: str) -> None:
            print(message, file=sys.stderr, flush=True)
            if not parent.closed:
                with contextlib.suppress(BrokenPipeError), parent:
                    parent.write(message)

        try:
            work(announce)
        except click.ClickException as error:
            announce(error.message)
            return 1
        except Exception:
            traceback.print_exc()
            return 1
    return 0
