"""Builds the other systems that `tests/systems` runs on, and keeps them for the next run."""

import hashlib
import os
import re
import shutil
import sys
from pathlib import Path

from tests.support.programs import ROOT, TOOLS, run

SYSTEMS = TOOLS / "systems"
PROJECT, LOCK = ROOT / "pyproject.toml", ROOT / "requirements.lock"


def built(name, build, *inputs):
    """A folder that `build(folder)` has filled. It is made anew when one of the inputs changes.

    An input is a text, or the `Path` of a file. The stamp is written last, so a build that broke
    off is not taken for a whole one.
    """
    folder, stamp = SYSTEMS / name, SYSTEMS / f"{name}.built-from"
    contents = [each.read_bytes() if isinstance(each, Path) else each for each in inputs]
    wanted = hashlib.sha256(repr(contents).encode()).hexdigest()
    if not (folder.exists() and stamp.exists() and stamp.read_text() == wanted):
        stamp.unlink(missing_ok=True)
        if folder.exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True)
        build(folder)
        stamp.write_text(wanted)
    return folder


def conda_packages(*names):
    """The folder with the programs of these packages, in the versions of `install_tools.py`."""
    script = ROOT / "scripts/install_tools.py"

    def install(folder):
        environment = os.environ | {"KUBELING_TOOLS": str(folder)}
        run(sys.executable, script, *names, env=environment, timeout=1200)

    return built("-".join(names), install, script) / "bin"


def uv(*arguments, **options):
    return run(sys.executable, "-m", "uv", "--quiet", *arguments, timeout=1200, **options)


def no_newer_than_the_lock(folder):
    """Writes constraints under which tomorrow's releases cannot change what a resolver picks."""
    path = folder / "no-newer.txt"
    path.write_text(re.sub(r"^([\w.-]+)==", r"\1<=", LOCK.read_text(), flags=re.MULTILINE))
    return path
