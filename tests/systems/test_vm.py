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
# A test takes a minute or two there, so all of tests/containers would take most of a day. These are
# the ones that cgroup v2, systemd or a newer containerd could change.
OF_CONTAINERS = (
    "test_autoscaling.py",
    "test_hung_runtime.py",
    "test_life_cycle.py",
    "test_machine_settings.py",
    "test_pods.py",
    "test_restarts.py",
    "test_stopping.py",
    "test_streams.py",
    "test_surroundings.py",
    "test_volumes.py",
    "network/test_policies.py",
    "storage/test_backups.py",
)
FILES = [
    *(f"{INSIDE}/{path.name}" for path in sorted((ROOT / INSIDE).glob("test_*.py"))),
    *(f"tests/containers/{name}" for name in OF_CONTAINERS),
]


@pytest.fixture(scope="module", autouse=True)
def booted():
    with machine():
        yield


@pytest.mark.short
def test_pods_run_under_systemd_with_root_and_without():
    assert run_inside(*PYTEST, *SHORT) == 0


@pytest.mark.parametrize("file", FILES)
def test_the_node(file):
    done = (f"--deselect={each}" for each in SHORT)
    assert run_inside(*PYTEST, "-m", "not reference", *done, file) == 0
