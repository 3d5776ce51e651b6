"""What a release has stored with real containers, every later one must run.

Each cluster has a Deployment `web` with a Service, and a StatefulSet `db` with data in a volume.
Its state directory lacks only `containerd/`, which holds images, and the log. It lay at another
path, on a machine of another name.
"""

import json
from pathlib import Path

import pytest

from tests.containers.conftest import isolated_service, start_with_image
from tests.support.programs import run
from tests.support.shells import await_event
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

FIRST, SECOND = (Path(__file__).parent / version / "containers" for version in "12")
LOOK = "cd /data; echo second >>hard; cat soft; tail -c 4 sparse; stat -c %u:%a:%s sparse"


@pytest.fixture
def node(tmp_path):
    with isolated_service(tmp_path / "state") as service:
        yield service


def unpack(folder, state_dir, *names):
    state_dir.mkdir(exist_ok=True)
    run("tar", "--extract", "--file", folder / "state.tar.xz", "--directory", state_dir, *names)


def check_that_all_is_there_and_runs(node, folder):
    def said(script):
        return node.kubectl("exec", "db-0", "--", "sh", "-c", script, check=False).stdout.split()

    eventually(lambda: said("echo running"))
    assert said(LOOK) == ["first", "second", "end", "999:600:1048580"]
    found = {o["metadata"]["uid"]: o for o in node.get("deploy,sts,po,svc,secrets,pvc")["items"]}
    for stored in json.loads((folder / "objects.json").read_text()):
        now = found.pop(stored.pop("uid"))
        assert {field: now[field] for field in stored} == stored
    assert found == {}
    eventually(lambda: said("timeout 2 wget -qO- http://web/") == ["hello"])
    (volume,) = node.get("pv")["items"]
    assert Path(volume["spec"]["local"]["path"]).parent == node.state_dir / "local-volumes"


@pytest.mark.parametrize("folder", [FIRST, SECOND], ids="12")
def test_a_state_directory_runs_with_its_data(node, folder):
    unpack(folder, node.state_dir)
    start_with_image(node)
    check_that_all_is_there_and_runs(node, folder)


def test_a_backup_of_version_1_leaves_the_volumes_in_its_state_directory(node):
    unpack(FIRST, node.state_dir)
    node.kubeling("restore", FIRST / "cluster.backup")
    start_with_image(node)
    check_that_all_is_there_and_runs(node, FIRST)


def test_a_backup_of_version_1_waits_elsewhere_until_its_volumes_are_brought(node):
    assert "default/data-db-0" in node.kubeling("restore", FIRST / "cluster.backup").stderr
    start_with_image(node)
    await_event(node, "db-0", "is missing")
    unpack(FIRST, brought := node.state_dir.with_name("brought"), "local-volumes")
    (brought / "local-volumes").rename(node.state_dir / "local-volumes")
    check_that_all_is_there_and_runs(node, FIRST)


def test_a_backup_of_version_2_brings_its_volumes_and_its_settings(node):
    node.kubeling("restore", SECOND / "cluster.backup")
    start_with_image(node)
    check_that_all_is_there_and_runs(node, SECOND)
    status = node.kubectl("exec", "db-0", "--", "cat", "/proc/self/status").stdout
    assert "Seccomp:\t2" in status


def test_a_directory_without_an_inventory_is_deleted_whole(node):
    start_with_image(node)
    node.kubectl("run", "app", "--image=app:1")
    node.kubectl("wait", "--for=condition=Ready", "pod/app")
    eventually((node.state_dir / "containerd" / "reserve").exists)
    node.kubeling("down")
    (node.state_dir / "kubeling-inventory.json").unlink()  # as in format version 1
    node.kubeling("down", "--delete")
    assert list(node.state_dir.rglob("*")) == []
