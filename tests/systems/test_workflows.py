"""Only GitHub can run the workflows. actionlint reads them, and shellcheck their scripts."""

import pytest

from tests.support.programs import ROOT, run
from tests.support.systems import conda_packages

pytestmark = pytest.mark.short

WORKFLOWS = sorted(ROOT.glob(".github/workflows/*.yml"))


def findings(*files):
    programs = conda_packages("actionlint", "shellcheck")
    command = (programs / "actionlint", f"-shellcheck={programs / 'shellcheck'}")
    result = run(*command, *files, check=False)
    return result.returncode, result.stdout + result.stderr


def test_actionlint_finds_nothing():
    assert WORKFLOWS
    assert findings(*WORKFLOWS) == (0, "")


def test_a_misspelt_runner_and_an_unquoted_variable_are_found(tmp_path):
    workflow = tmp_path / "wrong.yml"
    workflow.write_text("on: push\njobs: {a: {runs-on: ubunut, steps: [{run: ls $HOME}]}}\n")
    _, text = findings(workflow)
    assert 'label "ubunut" is unknown' in text
    assert "SC2086" in text
