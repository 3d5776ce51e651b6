"""The examples in CONTRIBUTING.md are those that a contributor would get by following it."""

import os
import re
import shutil
import sys
import textwrap

import pytest

from tests.support.programs import ROOT, run

PAGE = (ROOT / "CONTRIBUTING.md").read_text()


@pytest.mark.slow
def test_the_steps_for_a_controller_give_one_that_works(tmp_path):
    for folder in ("src", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for path, code in re.findall(r"^```python\n# (\S+\.py)[^\n]*\n(.*?)^```", PAGE, re.S | re.M):
        with (tmp_path / path).open("a") as file:
            file.write(code)

    tests = ("tests/controllers/test_temporary.py", "tests/assembly/test_lazy_start.py")
    command = (sys.executable, "-m", "pytest", "--quiet", "-k", "temporary or every_need", *tests)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "src")}
    assert "3 passed" in run(*command, cwd=tmp_path, env=environment).stdout


def test_the_example_of_a_kind_is_the_real_one():
    shown = re.search(r"^   ```python\n(.*?)^   ```", PAGE, re.S | re.M)[1]
    real = (ROOT / "src" / "kubeling" / "registry" / "kinds" / "coordination.py").read_text()
    assert real.endswith(textwrap.dedent(shown))
