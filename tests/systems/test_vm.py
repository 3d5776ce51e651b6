"""Runs tests in a virtual machine with systemd and cgroup v2. See `vm/machine.py`."""

import pytest

from tests.support.programs import ROOT
from tests.systems.vm.machine import machine, run_inside

PYTEST = ("python", "-m", "pytest")
INSIDE = "tests/systems/vm/inside"
SHORT = (
    f"{INSIDE}/test_systemd.py::test_a_detached_cluster_outlasts_its_terminal_and_a_reload",
    f"{INSIDE}/test_rootless.py::test_limits_hold",
)
NEED_MORE_PROGRAMS = {"test_real_kubelet.py"}


def files_in(*folders):
    found = (path for folder in folders for path in sorted((ROOT / folder).rglob("test_*.py")))
    return [str(path.relative_to(ROOT)) for path in found if path.name not in NEED_MORE_PROGRAMS]


@pytest.fixture(scope="module", autouse=True)
def booted():
    with machine():
        yield


@pytest.mark.short
def test_pods_run_under_systemd_with_root_and_without():
    assert run_inside(*PYTEST, *SHORT) == 0


@pytest.mark.parametrize("file", files_in(INSIDE, "tests/containers"))
def test_the_node(file):
    done = (f"--deselect={each}" for each in SHORT)
    assert run_inside(*PYTEST, "-m", "not reference", *done, file) == 0
