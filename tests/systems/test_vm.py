"""Runs tests in a virtual machine with systemd and cgroup v2. See `vm/machine.py`."""

import pytest

from tests.support.programs import ROOT
from tests.systems.vm.machine import machine, run_inside

INSIDE = "tests/systems/vm/inside"
SHORT = f"{INSIDE}/test_systemd.py::test_a_detached_cluster_outlasts_its_terminal_and_a_reload"
NEED_MORE_PROGRAMS = {"test_real_kubelet.py"}


def files_in(*folders):
    found = (path for folder in folders for path in sorted((ROOT / folder).rglob("test_*.py")))
    return [str(path.relative_to(ROOT)) for path in found if path.name not in NEED_MORE_PROGRAMS]


@pytest.fixture(scope="module", autouse=True)
def booted():
    with machine():
        yield


@pytest.mark.short
def test_a_pod_runs_under_systemd():
    assert run_inside("pytest", SHORT) == 0


@pytest.mark.parametrize("file", files_in(INSIDE, "tests/containers"))
def test_the_node(file):
    assert run_inside("pytest", "-m", "not reference", f"--deselect={SHORT}", file) == 0
