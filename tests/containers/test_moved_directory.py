"""A state directory that is moved while its pods run on, as they do after a crash."""

import pytest

from tests.support.programs import run
from tests.support.service import Service

pytestmark = pytest.mark.containers


def test_it_is_refused_until_it_is_moved_back(own_node, tmp_path):
    own_node.kubectl("run", "app", "--image=app:1")
    own_node.kubectl("wait", "--for=condition=Ready", "pod/app")
    own_node.end()
    moved = Service(own_node.state_dir.rename(tmp_path / "moved"), *own_node.prefix)
    try:
        for command in (["down"], ["backup", tmp_path / "backup"], ["up", "--detach"]):
            refusal = moved.kubeling(*command, check=False).stderr
            assert f"`kubeling down --state-dir {own_node.state_dir}`" in refusal
    finally:
        moved.state_dir.rename(own_node.state_dir)


def test_a_copy_is_deleted_and_the_pods_run_on(own_node, tmp_path):
    own_node.kubectl("run", "app", "--image=app:1")
    own_node.kubectl("wait", "--for=condition=Ready", "pod/app")
    own_node.end()
    run("cp", "--archive", own_node.state_dir, copy := tmp_path / "copy")
    Service(copy, *own_node.prefix).kubeling("down", "--delete")
    own_node.up()
    assert not copy.exists()
    assert own_node.get("pod", "app")["status"]["containerStatuses"][0]["restartCount"] == 0
