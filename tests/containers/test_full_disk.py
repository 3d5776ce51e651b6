"""containerd shares the disk, and must write too before it tells of an exit or removes a pod."""

import json
import subprocess

import pytest

from tests.containers.conftest import isolated_service
from tests.support.images import docker_archive
from tests.support.objects import kubelet_configuration, names
from tests.support.programs import program
from tests.support.shells import script_pod, status_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

WAITS = "until [ -e /dev/shm/go ]; do sleep 0.05; done"
FILLS = "while :; do cat /dev/zero >> /v/filler 2>/dev/null; sleep 0.01; done"


@pytest.fixture
def small_node(tmp_path):
    """Its disk is seen only by its own processes. No pod is evicted for filling it."""
    (disk := tmp_path / "disk").mkdir()
    settings = kubelet_configuration(evictionHard={"nodefs.available": "100%"})
    (config := tmp_path / "config.yaml").write_text(json.dumps(settings))
    script = 'mount -t tmpfs -o size=96m tmpfs "$0" && echo && exec cat'
    holder = [program("unshare"), "--mount", "sh", "-c", script, disk]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        with isolated_service(disk / "state") as service:
            service.prefix += (f"--mount=/proc/{process.pid}/ns/mnt",)
            service.up("--runtime=containerd", f"--config={config}")
            archive = tmp_path / "app.tar"
            archive.write_bytes(docker_archive("app:1"))
            service.kubeling("images", "load", archive)
            yield service


def test_exits_are_reported_and_deleting_the_pod_that_fills_the_disk_makes_room(small_node):
    node, volume = small_node, {"name": "v", "emptyDir": {}}
    mounted = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    node.apply(script_pod("dying", f"{WAITS}; exit 3"))
    node.apply(
        script_pod(
            "runaway",
            f"{WAITS}; {FILLS}",
            mounted,
            volumes=[volume],
            terminationGracePeriodSeconds=1,
        )
    )
    node.kubectl("wait", "pods", "--all", "--for=condition=Ready")
    node.kubectl("exec", "runaway", "--", "touch", "/dev/shm/go")
    eventually(lambda: "the disk is full" in node.kubeling("status", check=False).stderr)

    node.kubectl("exec", "dying", "--", "touch", "/dev/shm/go", check=False)
    assert eventually(lambda: status_of(node, "dying")["state"].get("terminated"))["exitCode"] == 3

    node.kubectl("delete", "pod/runaway", "--timeout=60s")
    eventually(lambda: node.kubeling("status", check=False).returncode == 0)
    node.kubectl("delete", "pod/dying", "--timeout=60s")
    assert names(node.get("pods")["items"]) == []
