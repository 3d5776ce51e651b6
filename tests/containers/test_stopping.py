"""Containers get their grace periods, and a shared state directory keeps what is not ours."""

import signal

import pytest

from tests.containers.conftest import isolated_service, start_with_image
from tests.support.objects import pod
from tests.support.service import files_below, plant
from tests.support.shells import script_pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

WITHOUT_ANNOTATION = """
from kubeling.runtime.containerd import configs
configs.STOPPING_ANNOTATION = "another"
"""


def start_database(node, folder, flush_seconds):
    flush = f"sleep {flush_seconds}; echo flushed >>/v/story; exit"
    script = f"trap '{flush}' TERM; touch /v/runs; sleep 1d & wait"
    fields = {
        "volumeMounts": [{"name": "v", "mountPath": "/v"}],
        "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", "echo hook >>/v/story"]}}},
    }
    volumes = [{"name": "v", "hostPath": {"path": str(folder), "type": "DirectoryOrCreate"}}]
    node.apply(script_pod("db", script, fields, volumes=volumes, terminationGracePeriodSeconds=900))
    eventually((folder / "runs").exists)


@pytest.mark.parametrize("before", ["running", "crashed", "crashed in the first release"])
def test_down_lets_a_database_finish(own_node, tmp_path, before):
    plain = own_node.command
    if "first release" in before:
        own_node.end(signal.SIGTERM)
        own_node.alter(WITHOUT_ANNOTATION)
        own_node.up()
    start_database(own_node, tmp_path / "v", 6)
    if before != "running":
        own_node.end()
    own_node.command = plain
    assert "default/db (up to 900s)" in own_node.kubeling("down").stderr
    assert (tmp_path / "v/story").read_text() == "hook\nflushed\n"


@pytest.mark.parametrize("crashed", [False, True])
def test_now_does_not_wait(own_node, tmp_path, crashed):
    start_database(own_node, tmp_path / "v", 800)
    if crashed:
        own_node.end()
    own_node.kubeling("down", "--now")
    assert not (tmp_path / "v/story").exists()


def test_the_folders_of_another_kubernetes_are_left_alone(tmp_path):
    theirs = {"kubelet/pods/1/data": b"a pod's", "containerd/config.toml": b"Docker's"}
    plant(tmp_path / "state", theirs)
    with isolated_service(tmp_path / "state") as node:
        start_with_image(node)
        node.apply(pod("web"))
        node.kubectl("wait", "pod/web", "--for=condition=Ready")
        node.kubeling("down", "--delete", "--all")
    assert files_below(tmp_path / "state") == theirs
    assert {path.name for path in node.state_dir.iterdir()} == {"kubelet", "containerd"}
