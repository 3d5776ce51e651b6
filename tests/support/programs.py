"""Finds the programs that tests run. A missing one is a failure, never a skip."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.waiting import SLOWNESS

ROOT = Path(__file__).parents[2]
TOOLS = Path(os.environ.get("KUBELING_TOOLS") or ROOT / ".tools")
KUBELING = str(Path(sys.executable).with_name("kubeling"))


def program(name):
    found = shutil.which(name, path=f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}")
    if not found:
        raise FileNotFoundError(f"{name} is missing; scripts/test installs all that the tests need")
    return found


def run(*command, check=True, stdin=None, timeout=120, **options):
    words, timeout = list(map(str, command)), timeout and timeout * SLOWNESS
    result = subprocess.run(
        words, input=stdin, capture_output=True, encoding="utf-8", timeout=timeout, **options
    )
    assert not check or result.returncode == 0, f"{words}\n{result.stdout}\n{result.stderr}"
    return result


def kubectl_for(kubeconfig, *prefix, cache=None):
    """A function that runs kubectl, after the prefix if there is one, and returns its result."""
    cache = cache or Path(kubeconfig).parent / "kubectl-cache"
    command = (*prefix, program("kubectl"), f"--kubeconfig={kubeconfig}", f"--cache-dir={cache}")
    return lambda *arguments, **options: run(*command, *_patient(arguments), **options)


def _patient(arguments):
    """`kubectl wait` has a time limit of its own. One among the arguments overrules this one."""
    if SLOWNESS > 1 and arguments[:1] == ("wait",):
        return "wait", f"--timeout={30 * SLOWNESS}s", *arguments[1:]
    return arguments
