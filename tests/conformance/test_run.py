import os
import sys
from xml.etree import ElementTree

import psutil
import pytest

from tests.support.programs import ROOT, run


@pytest.fixture
def conformance(tmp_path):
    for name in ("e2e.test", "skopeo"):
        script = f"#!{sys.executable}\nfrom tests.conformance.stand_in import main\nmain()\n"
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "scratch").mkdir()
    environment = os.environ | {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]),
        "TMPDIR": str(tmp_path / "scratch"),
        "E2E_IMAGES": "",
    }
    command = (sys.executable, "-m", "tests.conformance.run")
    return lambda *arguments, **variables: run(
        *command, *arguments, cwd=tmp_path, env=environment | variables, check=False
    )


@pytest.mark.containers
def test_a_run_counts_only_what_passed_and_leaves_nothing(conformance, tmp_path):
    result = conformance("e2e.test")
    assert result.stdout.splitlines()[-1] == "2 passed, 3 failed", result
    assert result.returncode == 1
    cases = ElementTree.parse(tmp_path / "conformance-results/junit.xml").iter("testcase")
    assert {c.get("name"): c.findtext("failure", "").split("\n")[0] for c in cases} == {
        "has two nodes (and no way out) [Conformance]": "",
        "has the image [Serial] [Conformance]": "",
        "fails [Conformance]": "no",
        "skips itself [Conformance]": "skipped",
        "crashes [Conformance]": "e2e.test ended with status 2",
    }
    assert not list((tmp_path / "scratch").iterdir())
    commands = (" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))
    assert not [command for command in commands if str(tmp_path) in command]


def test_what_cannot_be_run_is_named(conformance):
    assert "missing is not a program" in conformance("missing").stderr
    assert "nowhere, which is not a folder" in conformance("e2e.test", E2E_IMAGES="nowhere").stderr
    assert "no test matches" in conformance("e2e.test", "label", "--skip=lacks").stderr
    assert "( is no pattern" in conformance("e2e.test", "--skip=(").stderr
