"""Writes the lines that a user is to paste into their shell.

Windows has three kinds, each with its own quoting: PowerShell, cmd, and the likes of Git Bash. No
variable tells them apart, since each passes its own on to the others. The nearest shell among this
process's parents does.
"""

import contextlib
import re
import shlex
import sys
from functools import cache
from typing import Literal

Shell = Literal["sh", "powershell", "cmd"]

_SHELLS: dict[str, Shell] = {
    "powershell.exe": "powershell",
    "pwsh.exe": "powershell",
    "cmd.exe": "cmd",
    "bash.exe": "sh",
    "sh.exe": "sh",
    "zsh.exe": "sh",
}
_PLAIN_ON_WINDOWS = re.compile(r"[\w:\\./-]+")
_POWERSHELL_QUOTES = re.compile("['\u2018-\u201b]")  # it takes typographic ones for quotes too


def quote(word: object, shell: Shell | None = None) -> str:
    """The word, such as a path, as one argument. By default that is for the user's shell."""
    text, shell = str(word), shell or users_shell()
    if shell == "sh":
        return shlex.quote(text)
    if _PLAIN_ON_WINDOWS.fullmatch(text):
        return text
    return f'"{text}"' if shell == "cmd" else _powershell_string(text)


def export(name: str, value: object, shell: Shell | None = None) -> str:
    """The command that sets an environment variable."""
    match shell or users_shell():
        case "powershell":
            return f"$env:{name} = {_powershell_string(str(value))}"
        case "cmd":
            return f'set "{name}={value}"'
        case "sh":
            return f"export {name}={shlex.quote(str(value))}"


@cache
def users_shell() -> Shell:
    if sys.platform != "win32":
        return "sh"
    import psutil

    with contextlib.suppress(psutil.Error):
        for parent in psutil.Process().parents():
            if shell := _SHELLS.get(parent.name().lower()):
                return shell
    return "powershell"


def _powershell_string(text: str) -> str:
    return "'" + _POWERSHELL_QUOTES.sub(r"\g<0>\g<0>", text) + "'"
