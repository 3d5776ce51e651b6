"""Who ran `sudo`, and how to spell a command so that it works under sudo.

sudo replaces `PATH`, so `sudo kubeling` does not find a Kubeling in a virtual environment or in
`~/.local/bin`. Advice therefore names this very program by its whole path.

Upstream: none.
"""

import os
import shlex
import shutil
import sys
from pathlib import Path

from kubeling.system.user_namespace import own_uid


def is_root() -> bool:
    """On the machine. Being root in a rootless node does not count."""
    return sys.platform != "win32" and own_uid() == 0


def caller() -> int | None:
    """The user who ran sudo, if this process is root on an ordinary user's behalf."""
    uid = os.environ.get("SUDO_UID", "")
    return int(uid) or None if uid.isdecimal() and is_root() else None


def this_program() -> list[str]:
    """The words that run this installation of Kubeling, whatever `PATH` is."""
    script = Path(sys.argv[0]).absolute()
    return [str(script)] if script.name == "kubeling" else [sys.executable, "-m", "kubeling"]


def as_root(command: str) -> str:
    """The command, as the person at the terminal must type it for it to run as root."""
    return command if is_root() and caller() is None else f"sudo {command}"


def kubeling_command(words: str, *, needs_root: bool = False) -> str:
    """A command line for advice. It runs as this process does, or else as root."""
    program = this_program()
    if caller() is not None or (needs_root and not is_root()):
        return f"sudo {shlex.join(program)} {words}"
    is_on_path = [shutil.which("kubeling")] == program
    return f"{'kubeling' if is_on_path else shlex.join(program)} {words}"
