"""Hands a script to one of the machine's network programs."""

import os
from collections.abc import Iterable

from kubeling.runtime.containerd.host import run


async def feed(lines: Iterable[str], *command: str) -> None:
    """From a file rather than a pipe, so that the program never acts on half a script."""
    with open(os.memfd_create("script"), "w+b") as script:  # noqa: ASYNC230 - it is in memory
        script.write("".join(f"{line}\n" for line in lines).encode())
        script.seek(0)
        await run(*command, stdin=script)
