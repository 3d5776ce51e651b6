"""Types the tutorial's commands into one shell, and compares what they print with the page."""

import doctest
import os
import re
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.programs import KUBELING, ROOT, program, run

pytestmark = pytest.mark.slow

SEPARATOR = "--- the next command ---"
OFFLINE = {
    # pip finds the dependencies already installed, and builds with the hatchling among them.
    "PYTHONPATH": sysconfig.get_path("purelib"),
    "PIP_NO_INDEX": "1",
    "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this as the value of `build_isolation`
}


def steps_of(page):
    """Yields each command with its output. A block that starts with `# NAME` saves that file."""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language == "console":
            for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                command, _, output = step.partition("\n")
                yield command, output
        else:
            name = block.partition("\n")[0].removeprefix("# ")
            yield f"cat >{name} <<'END'\n{block}END", ""


def test_each_command_prints_what_the_tutorial_shows(tmp_path):
    steps = list(steps_of((ROOT / "docs" / "tutorial.md").read_text()))
    script = "exec 2>&1\n" + "".join(f"{command}\necho '{SEPARATOR}'\n" for command, _ in steps)
    folders = (Path(sys._base_executable).parent, Path(program("kubectl")).parent)
    path = os.pathsep.join([*map(str, folders), os.defpath])
    environment = OFFLINE | {"HOME": str(tmp_path), "PATH": path, "COLUMNS": "200"}
    try:
        printed = run("bash", "-c", script, cwd=ROOT, env=environment, timeout=200).stdout
    finally:
        run(KUBELING, "down", "--state-dir", tmp_path / "kubeling-tutorial" / "cluster")

    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    outputs = printed.split(f"{SEPARATOR}\n")[:-1]
    for (command, shown), output in zip(steps, outputs, strict=True):
        assert doctest.OutputChecker().check_output(shown, output, flags), f"{command}\n{output}"
    assert (tmp_path / "kubeling-tutorial" / ".venv" / "bin" / "kubeling").exists()
