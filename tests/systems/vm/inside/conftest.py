"""These tests change the firewall and the units of the machine that they run on."""

import contextlib
import os
from pathlib import Path

import pytest

from tests.containers.conftest import leftovers_outside_network
from tests.containers.network.lab import Lab
from tests.support.programs import program, run
from tests.support.service import Service
from tests.support.waiting import eventually


@pytest.fixture(autouse=True, scope="session")
def only_in_the_virtual_machine():
    if "kubeling.disposable" not in Path("/proc/cmdline").read_text().split():
        pytest.exit("run these with `scripts/test --systems`, or `python -m tests.systems.vm`", 1)


@pytest.fixture
def lab(tmp_path):
    """Its node is the machine itself, since that is whose network the firewalls guard."""
    with Lab(tmp_path, _service_on_the_machine) as lab:
        lab.callback(lab.host.ip, "link delete uplink")
        yield lab


@contextlib.contextmanager
def _service_on_the_machine(state_dir):
    service = Service(state_dir, program("nsenter"), f"--net=/proc/{os.getpid()}/ns/net")
    try:
        yield service
    finally:
        service.kubeling("down", "--now")
    eventually(lambda: not run("systemctl", "list-units", "-aq", "kubeling*.scope").stdout, 10)
    assert leftovers_outside_network(service) == []
