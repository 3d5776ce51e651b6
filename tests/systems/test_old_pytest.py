"""Every pytest run loads the plugin once Kubeling is installed, however old that pytest is."""

import pytest

from tests.systems.environments import old_pytest
from tests.testing.test_plugin import SUITE, UNRELATED, pytest_on


@pytest.fixture(
    scope="module",
    params=[
        ("6.2.5", "0.13.1"),  # the first pytest that runs on Python 3.10 and later
        pytest.param(("7.2.1", "1.0.0"), marks=pytest.mark.short),  # Debian 12's
    ],
    ids="-".join,
)
def python(request):
    return old_pytest(*request.param)


def test_a_run_that_uses_no_cluster_passes(python, tmp_path):
    assert "1 passed" in pytest_on(tmp_path, UNRELATED, python=python)


def test_the_fixture_works_and_a_failure_tells_of_the_cluster(python, tmp_path):
    output = pytest_on(tmp_path, SUITE, python=python)
    assert "1 failed, 3 passed" in output
    assert "Pod default/stuck" in output.partition("Kubernetes cluster kube_cluster")[2]
