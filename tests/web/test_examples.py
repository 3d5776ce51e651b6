"""Runs each example of `examples/any_language` by the command that stands at its top."""

import os
import re
import shlex
from pathlib import Path

import pytest

from tests.support.programs import KUBELING, ROOT, program, run

FOLDER = ROOT / "examples" / "any_language"


@pytest.mark.slow
@pytest.mark.parametrize("file", sorted(each.name for each in FOLDER.glob("node_failure*")))
def test_an_example_passes_and_can_fail(file, tmp_path):
    command = re.search(r"kubeling (run .*)", (FOLDER / file).read_text())[1]
    folders = (Path(KUBELING).parent, Path(program("kubectl")).parent, os.environ["PATH"])
    environment = os.environ | {"PATH": os.pathsep.join(map(str, folders))}
    environment["GOCACHE"] = str(tmp_path)
    options = {"cwd": FOLDER, "env": environment}
    run(KUBELING, *shlex.split(command), **options)
    on_real_time = shlex.split(command.replace("--clock virtual", ""))
    failed = run(KUBELING, *on_real_time, check=False, **options)
    assert failed.returncode
    assert "real time cannot be advanced" in failed.stdout + failed.stderr
