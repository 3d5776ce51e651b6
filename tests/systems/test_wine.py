"""Runs tests on Windows' Python under wine, which is close to Windows but is not Windows."""

import re

import pytest

from tests.support.wine import Wine

PYTEST = ("-m", "pytest", "--quiet", "--tb=short", "-p", "no:cacheprovider")
WINE_LACKS = {
    "junctions": ["tests/system/test_local_processes.py::test_a_writable_volume"],
    "handlers of Ctrl-Break": ["tests/system/test_commands.py::test_down_asks_local_processes"],
    "a kubectl": [
        "tests/embedded/test_embedded.py::test_a_fork_is_independent",
        "tests/control/test_connected.py::test_a_workload_runs_on_kubeling_up",
        "tests/control/test_connected.py::test_a_server_may_have_a_path_prefix",
        "tests/control/test_connected.py::test_a_service_accounts_kubeconfig",
        "tests/control/test_operations.py::test_a_service_accounts_kubeconfig",
        "tests/control/test_operations.py::test_a_kustomization_is_built_by_kubectl",
    ],
}
"""By what is missing. The GitHub workflow has these tests too."""


@pytest.fixture(scope="module")
def wine():
    return Wine()


def passed(wine, *arguments):
    return int(re.search(r"(\d+) passed", wine.python(*PYTEST, *arguments).stdout)[1])


@pytest.mark.short
def test_a_cluster_is_started_backed_up_restored_and_deleted(wine):
    assert passed(wine, "tests/system/test_commands.py", "-k", "a_detached_cluster") == 1


def test_all_that_runs_on_windows(wine):
    left_out = (f"--deselect={each}" for tests in WINE_LACKS.values() for each in tests)
    assert passed(wine, "@tests/systems/on_every_system.txt", *left_out)
