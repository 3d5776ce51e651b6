"""Volumes of the built-in class, through backups, restores and moves."""

import contextlib
import os
import signal
import subprocess

import psutil
import pytest

from tests.containers.conftest import isolated_service
from tests.support.images import docker_archive
from tests.support.objects import pod
from tests.support.shells import await_event, shell, status_of
from tests.support.storage import apply_all, claim, said, user
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers

# At any instant, each file in this list holds the same number as the next, or one more.
COUNTING = """
trap 'touch /a/flushed; exit 0' TERM; i=0
while i=$((i + 1)); do for file in /b/z /a/z /a/a; do echo $i >>$file; done; done
"""
# Stops in the middle of a volume, until its input ends.
DAWDLING = """
import sys
from kubeling.daemon.backups.volume_archive import packing
copy = packing._copy
packing._copy = lambda *arguments: (print(flush=True), sys.stdin.read(), copy(*arguments))
"""


def directory(node, claim_name):
    return node.state_dir / "local-volumes" / node.get("pvc", claim_name)["spec"]["volumeName"]


def start(node):
    node.up()
    (archive := node.state_dir.with_name("app.tar")).write_bytes(docker_archive("app:1"))
    node.kubeling("images", "load", archive)


def read(node, name, file):
    return eventually(lambda: node.kubectl("exec", name, "--", "cat", file, check=False).stdout)


def await_true_path(node, claim_name):
    there = directory(node, claim_name)
    eventually(lambda: node.get("pv", there.name)["spec"]["local"]["path"] == str(there))


@pytest.fixture(scope="module")
def counter(node):
    """Writes to two volumes without rest, and is restarted if it fails one probe. Gives a file."""
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in "ab"]
    mounts[1]["subPath"] = "part"
    probe = {"httpGet": {"port": 80}, "periodSeconds": 1, "failureThreshold": 1}
    probe |= {"timeoutSeconds": 3, "initialDelaySeconds": 2}
    main = shell(f"httpd -h /www; {COUNTING}", volumeMounts=mounts, livenessProbe=probe)
    main["resources"] = {"limits": {"cpu": "200m"}}
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in "ab"]
    apply_all(node, claim("a"), claim("b"), pod("counter", containers=[main], volumes=volumes))
    node.kubectl("wait", "pod/counter", "--for=condition=Ready")
    eventually((file := directory(node, "a") / "a").exists)
    return file


def await_growth(file):
    size = file.stat().st_size
    eventually(lambda: file.stat().st_size > size)


@contextlib.contextmanager
def backup_in_mid_volume(node, file):
    plain = node.command
    node.alter(DAWDLING)
    command = [*node.prefix, *node.command, "backup", file, "--state-dir", node.state_dir]
    node.command = plain
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        assert process.stdout.readline() == b"\n"
        yield process
        process.communicate()


def test_the_volumes_of_a_busy_pod_are_of_one_instant(node, counter, service, tmp_path):
    (counter.parent / "m").write_bytes(os.urandom(20 << 20))
    node.kubeling("backup", tmp_path / "b")
    await_growth(counter)
    service.kubeling("restore", tmp_path / "b")
    a, b = (service.state_dir / "local-volumes" / directory(node, name).name for name in "ab")
    counts = [len(file.read_text().split()) for file in (b / "part/z", a / "z", a / "a")]
    assert counts == sorted(counts, reverse=True)
    assert counts[0] - 1 <= counts[2] > 0


def test_a_paused_pod_is_not_restarted_for_failing_its_probes(node, counter, tmp_path):
    with backup_in_mid_volume(node, tmp_path / "b") as backup:
        size = counter.stat().st_size
        await_event(node, "counter", "paused for a backup")
        assert counter.stat().st_size == size
    await_growth(counter)
    assert backup.returncode == 0
    assert "Killing" not in node.kubectl("events", "--for=pod/counter").stdout
    assert status_of(node, "counter")["restartCount"] == 0


def test_a_killed_backup_resumes_its_pods_with_no_help_from_the_cluster(node, counter, tmp_path):
    with backup_in_mid_volume(node, tmp_path / "b") as backup:
        node.signal(signal.SIGSTOP)
        try:
            os.killpg(backup.pid, signal.SIGKILL)
            await_growth(counter)
        finally:
            node.signal(signal.SIGCONT)


def test_the_kubelet_resumes_pods_if_all_of_a_backup_is_killed(node, counter, tmp_path):
    with backup_in_mid_volume(node, tmp_path / "b") as backup:
        for process in (*psutil.Process(backup.pid).children(), backup):
            process.kill()
    await_growth(counter)


def test_down_lets_a_paused_pod_shut_down(node, counter, tmp_path):
    """Comes after the others that need the counter, since it ends the cluster."""
    with backup_in_mid_volume(node, tmp_path / "b") as backup:
        node.kubeling("down")
    assert (backup.returncode, (counter.parent / "flushed").exists()) == (0, True)


def test_a_cluster_has_its_data_wherever_it_is_restored_or_moved(own_node, tmp_path):
    owner = {"securityContext": {"runAsUser": 999}}
    script = "umask 77; test -e /data/f || echo $RANDOM$RANDOM >/data/f"
    apply_all(own_node, claim("db"), user("db", script, **owner))
    written = read(own_node, "db", "/data/f")
    own_node.kubeling("backup", tmp_path / "b")
    with isolated_service(tmp_path / "elsewhere") as other:
        other.alter("import socket; socket.gethostname = lambda: 'another-machine'")
        other.up("--runtime=containerd")
        other.kubeling("down")
        other.kubeling("restore", tmp_path / "b")
        start(other)
        assert read(other, "db", "/data/f") == written
        await_true_path(other, "db")
    (tmp_path / "elsewhere").rename(tmp_path / "moved")
    with isolated_service(tmp_path / "moved") as moved:
        moved.up()
        assert read(moved, "db", "/data/f") == written
        await_true_path(moved, "db")


def test_a_restore_stops_the_pods_that_still_use_what_it_replaces(own_node, tmp_path):
    apply_all(own_node, claim("db"), user("db", "test -e /data/f || echo early >/data/f"))
    said(own_node, "db")
    own_node.kubeling("backup", tmp_path / "b")
    (directory(own_node, "db") / "f").write_text("late\n")
    own_node.end(signal.SIGTERM)
    own_node.kubeling("restore", tmp_path / "b")
    own_node.up()
    assert read(own_node, "db", "/data/f") == "early\n"


def test_a_pod_waits_for_data_that_is_missing(own_node, tmp_path):
    apply_all(own_node, claim("db"), user("db", "echo row >>/data/f"))
    said(own_node, "db")
    original = directory(own_node, "db")
    own_node.kubeling("backup", "--no-volumes", tmp_path / "b")
    with isolated_service(tmp_path / "elsewhere") as other:
        warning = f"no data was restored for volume {original.name} of claim default/db"
        assert warning in other.kubeling("restore", tmp_path / "b").stderr
        start(other)
        await_event(other, "db", f"{directory(other, 'db')} does not exist")
        assert "running" not in status_of(other, "db")["state"]
        assert not directory(other, "db").exists()
        assert "lacks the data of volume" in other.kubeling("backup", tmp_path / "b").stderr
        other.kubectl("annotate", "pv", original.name, "kubeling.io/create-directory=true")
        assert read(other, "db", "/data/f") == "row\n"
        assert "create-directory" not in other.kubectl("get", "pv", "--output=yaml").stdout


def test_a_container_that_restarts_waits_for_data_that_has_gone(own_node, tmp_path):
    apply_all(own_node, claim("db"), user("db", "echo row >>/data/f"))
    said(own_node, "db")
    (data := directory(own_node, "db")).rename(tmp_path / "away")
    own_node.kubectl("exec", "db", "--", "kill", "1", check=False)
    await_event(own_node, "db", f"{data} does not exist")
    assert not data.exists()
    (tmp_path / "away").rename(data)
    eventually(lambda: read(own_node, "db", "/data/f") == "row\nrow\n")


def test_a_recycler_in_a_backup_spares_the_cluster_that_it_came_from(own_node, tmp_path):
    apply_all(own_node, claim("db"), user("db", "echo row >/data/f"))
    said(own_node, "db")
    original = directory(own_node, "db")
    own_node.end(signal.SIGTERM)
    own_node.alter(
        "import asyncio; from kubeling.kubelet.volumes.manager import VolumeManager\n"
        "VolumeManager.recycle = lambda *_: asyncio.Event().wait()"
    )
    own_node.up()
    own_node.kubectl("delete", "pod/db", "pvc/db")
    eventually(lambda: own_node.get("pods", "--namespace=kube-system")["items"])
    own_node.kubeling("backup", tmp_path / "b")
    with isolated_service(tmp_path / "elsewhere") as other:
        other.kubeling("restore", tmp_path / "b")
        other.up()
        eventually(lambda: not other.get("pv")["items"])
        assert os.listdir(other.state_dir / "local-volumes") == []
    assert (original / "f").read_text() == "row\n"
