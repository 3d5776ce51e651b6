"""What is installed must run with no checkout behind it."""

import os
import sys

import pytest

from tests.support.programs import ROOT, run

pytestmark = pytest.mark.slow

PIP = (sys.executable, "-m", "pip", "--quiet")
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index")


def wheel(folder):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return next(folder.glob("kubeling-*.whl"))


@pytest.mark.parametrize("source", [wheel, lambda _: f"git+{ROOT.as_uri()}"], ids=["wheel", "git"])
def test_an_installed_kubeling_starts(tmp_path, source):
    target = tmp_path / "installed"
    run(*PIP, "install", *OFFLINE, "--target", target, source(tmp_path))
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    where = run(sys.executable, "-c", "import kubeling; print(kubeling.__file__)", **outside)
    assert where.stdout.startswith(str(target))
    command, state = target / "bin" / "kubeling", f"--state-dir={tmp_path / 'state'}"
    try:
        started = run(
            command, "up", "--detach", "--port=0", "--runtime=simulated", state, **outside
        )
        assert started.stdout.startswith("ready")
    finally:
        run(command, "down", state, **outside)
