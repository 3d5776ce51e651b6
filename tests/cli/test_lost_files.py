"""A cluster that has lost a file is refused, but one that never got so far is not."""

import pytest

from tests.support.objects import config_map
from tests.support.service import files_below

SIMULATED = "--runtime=simulated"
KILLED_AT = """
import os
steps = iter(range({}, -1, -1))
def fatal(rename):
    def step(*arguments, **options):
        if next(steps) == 0:
            os._exit(1)
        return rename(*arguments, **options)
    return step
os.rename, os.replace = fatal(os.rename), fatal(os.replace)
"""


@pytest.fixture
def stopped(service):
    service.up(SIMULATED)
    service.apply(config_map("mine"))
    service.kubeling("down")
    return service


@pytest.mark.parametrize(
    ("lost", "has_inventory"),
    [
        ("state.db", True),
        ("keys.pem", True),
        ("cluster.json state.db keys.pem", True),
        ("state.db", False),
        ("cluster.json", False),
    ],
)
def test_a_lost_file_is_named_and_nothing_is_changed(stopped, lost, has_inventory):
    folder = stopped.state_dir
    if not has_inventory:  # as in the first format
        (folder / "kubeling-inventory.json").unlink()
    for name in lost.split():
        (folder / name).unlink()
    before = files_below(folder)
    refusal = stopped.up(SIMULATED, check=False).stderr
    assert f"{folder / lost.split()[0]} is missing" in refusal
    assert "kubeling restore" in refusal
    assert files_below(folder) == before
    stopped.kubeling("down", "--delete")
    assert not folder.exists()


@pytest.mark.parametrize("lost", ["state.db", "keys.pem", "cluster.json"])
def test_a_backup_makes_up_for_it(stopped, lost, tmp_path):
    stopped.kubeling("backup", tmp_path / "backup")
    (stopped.state_dir / lost).unlink()
    stopped.kubeling("restore", tmp_path / "backup")
    stopped.up()
    assert stopped.get("configmap", "mine")


def test_new_keys_can_be_asked_for(stopped):
    (stopped.state_dir / "keys.pem").unlink()
    stopped.up("--new-keys")
    assert stopped.get("configmap", "mine")


def test_a_control_plane_does_not_forget_its_etcd(service, etcd):
    service.up(SIMULATED, f"--etcd={etcd.url}")
    service.kubeling("down")
    (service.state_dir / "cluster.json").unlink()
    assert "cluster.json is missing" in service.up(SIMULATED, check=False).stderr


def test_giving_up_without_the_keys_tells_that_the_objects_stay_in_etcd(service, etcd):
    service.up(SIMULATED, f"--etcd={etcd.url}")
    service.kubeling("down")
    (service.state_dir / "keys.pem").unlink()
    assert "etcdctl del --prefix /kubeling/" in service.kubeling("down", "--delete").stdout


def test_a_first_start_that_was_killed_at_any_step_can_be_made_again(service):
    plain = service.command
    for step in range(100):
        service.alter(KILLED_AT.format(step))
        if service.up(SIMULATED, check=False).returncode == 0:
            break
        service.command = plain
        service.up(SIMULATED)
        service.kubeling("down", "--delete")
        assert files_below(service.state_dir) == {}
    service.command = plain
    assert 4 <= step < 99
