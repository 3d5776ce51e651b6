"""The quick tests, on the newest Python and on the oldest dependencies that are allowed."""

import pytest
from packaging.version import Version

from tests.support.programs import ROOT, run
from tests.systems.environments import lower_bounds, newest_python, oldest_dependencies

QUICK = ("-m", "not containers and not reference and not slow")
# Between them, these use every dependency.
A_SAMPLE = [
    "tests/apiserver/handlers/test_paths.py::test_metrics_count_requests",
    "tests/cel/test_expressions.py::test_rules_hold_or_fail_as_listed",
    "tests/cli/test_up_and_down.py::test_data_and_running_pods_outlive_down_but_not_delete",
    "tests/network/test_dns.py",
    "tests/pki/test_tokens.py",
    "tests/registry/auth/test_oidc.py::test_a_request_acts_as_the_tokens_user",
    "tests/runtime/test_network_checks.py::test_a_probe_judges_the_answer",
    "tests/store/test_encryption.py::test_only_the_named_resources_are_encrypted",
    "tests/transport/test_client_certificates.py",
    "tests/transport/test_http2.py::test_each_stream_has_its_own_user",
    "tests/transport/test_upgrade.py",
]
VERSIONS = "import importlib.metadata as m, sys; print(*map(m.version, sys.argv[1:]))"
in_each_environment = pytest.mark.parametrize("environment", [newest_python, oldest_dependencies])


def pytest_passes(python, *arguments):
    run(python, "-m", "pytest", "--quiet", "--tb=short", *arguments, cwd=ROOT, timeout=3500)


@pytest.mark.short
def test_the_newest_python_is_3_14():
    assert run(newest_python(), "--version").stdout.startswith("Python 3.14.")


@pytest.mark.short
def test_the_oldest_dependencies_are_the_lower_bounds():
    bounds = lower_bounds()
    installed = run(oldest_dependencies(), "-c", VERSIONS, *bounds).stdout.split()
    assert list(map(Version, installed)) == list(map(Version, bounds.values()))


@pytest.mark.short
@in_each_environment
def test_a_sample_of_the_tests_passes(environment):
    pytest_passes(environment(), *QUICK, *A_SAMPLE)


@in_each_environment
def test_the_quick_tests_pass(environment):
    pytest_passes(environment(), *QUICK, "--numprocesses=2", "--dist=loadfile")


@pytest.mark.short
@in_each_environment
def test_real_containers_run(environment):
    """The newest Python is conda-forge's, whose `os` lacks some of Linux's calls."""
    pytest_passes(environment(), "tests/containers/rootless", "-k", "when_its_holder_ends")
