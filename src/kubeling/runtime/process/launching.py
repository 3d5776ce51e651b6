"""Puts `launcher.py` in front of a command, and finds out which of its steps this machine allows.

Seccomp, AppArmor and the kernel's settings may each refuse a step, so only a trial tells.
"""

import json
import os
import shutil
import socket
import stat
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from kubeling.system.socket_calls import can_edit_calls_of

SERVICE_ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_LAUNCHER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py")))


def launched(
    command: Sequence[str],
    account_files: Mapping[str, str] | None = None,
    channel: socket.socket | None = None,
) -> Sequence[str]:
    """The command that runs this one with these files as its ServiceAccount's, if any are given.

    With a `channel`, which it must inherit, it reports its socket calls there.
    """
    steps: dict[str, object] = {}
    if account_files is not None:
        steps["cover"] = str(SERVICE_ACCOUNT_FOLDER), account_files
    if channel:
        steps["channel"] = channel.fileno()
    return [*_LAUNCHER, json.dumps(steps), *command] if steps else command


@cache
def can_cover_account_folder() -> bool:
    if sys.platform != "linux":
        return False
    trial = subprocess.run(launched([], {}), input=b"", capture_output=True, check=False)
    return trial.returncode == 0


@cache
def can_watch_socket_calls() -> bool:
    if sys.platform != "linux":
        return False
    ours, theirs = socket.socketpair()
    command, inherited = launched([], channel=theirs), [theirs.fileno()]
    quiet = subprocess.DEVNULL
    with (
        ours,
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=quiet, pass_fds=inherited) as trial,
    ):
        theirs.close()
        return bool(ours.recv(16)) and can_edit_calls_of(trial.pid)


def gains_privileges(program: str) -> bool:
    """Whether it is one such as sudo or a snap, which would fail after either of the steps."""
    if (found := shutil.which(program)) is None:
        return False
    return Path(found).resolve().name == "snap" or bool(os.stat(found).st_mode & stat.S_ISUID)
