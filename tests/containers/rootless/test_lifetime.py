"""A rootless cluster's first start, its crashes and backups, and its end."""

import contextlib
import signal

import psutil
import pytest

from tests.containers.conftest import leftovers
from tests.containers.rootless.service import AS_1234, holder, processes_of_ann, rootless_service
from tests.support.accounts import ANN, SUBORDINATES, machine_with_ann
from tests.support.images import docker_archive
from tests.support.service import Service, is_alive
from tests.support.shells import status_of
from tests.support.storage import apply_all, claim, said, user
from tests.support.waiting import eventually

pytestmark = pytest.mark.containers


@pytest.fixture
def node(tmp_path):
    """It has the pod `db`, which has written a file that only the user 1234 may read."""
    with rootless_service(tmp_path / "state") as node:
        start(node)
        script = "cd /data; [ -d own ] || { mkdir -m 700 own; echo first >own/file; }; cat own/file"
        apply_all(node, claim("db"), user("db", script, securityContext=AS_1234))
        assert said(node, "db") == ["first"]
        yield node


def start(node):
    assert "with real containers" in node.up().stdout
    (archive := node.state_dir.with_name("app.tar")).write_bytes(docker_archive("app:1"))
    node.kubeling("images", "load", archive)


def test_pods_outlast_a_crash_and_a_volume_a_backup_and_all_is_deleted(node, tmp_path):
    running = status_of(node, "db")
    node.end()
    node.up()
    assert status_of(node, "db") == running
    assert "and 1 volume" in node.kubeling("backup", tmp_path / "live").stdout

    node.end(signal.SIGTERM)
    node.kubeling("down")
    eventually(lambda: processes_of_ann() == [], seconds=10)
    assert "and 1 volume" in node.kubeling("backup", tmp_path / "stopped").stdout
    assert node.kubeling("down", "--delete").stdout == "stopped and deleted\n"
    assert not node.state_dir.exists()

    node.kubeling("restore", tmp_path / "live")
    (file,) = node.state_dir.glob("local-volumes/*/own/file")
    assert file.stat().st_uid == SUBORDINATES[1234 - 1]
    assert (tmp_path / "live").stat().st_uid == ANN
    node.kubeling("restore", tmp_path / "stopped")
    start(node)
    eventually(
        lambda: node.kubectl("exec", "db", "--", "cat", "/data/own/file").stdout == "first\n"
    )
    assert "what a restore replaced" in node.kubeling("down", "--now", "--delete").stdout
    node.kubeling("down", "--delete", "--all")
    assert not node.state_dir.exists()


def test_the_pods_come_back_after_a_reboot(node):
    """All of the user's processes end at once, and with them the namespaces."""
    for process in psutil.process_iter(["uids"]):
        if process.info["uids"].real == ANN or process.info["uids"].real in SUBORDINATES:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    eventually(lambda: processes_of_ann() == [])
    node.up()
    eventually(lambda: status_of(node, "db")["restartCount"] == 1)
    assert said(node, "db") == ["first"]


def test_the_cluster_stops_when_its_holder_ends(node):
    pid = node.pid
    holder().kill()
    eventually(lambda: not is_alive(pid))
    assert "since rootlesskit has ended" in (node.state_dir / "kubeling.log").read_text()
    eventually(lambda: processes_of_ann() == [])


def test_pods_that_outlive_kubeling_and_their_holder_are_found(node, tmp_path):
    node.end()
    moved = Service(node.state_dir.rename(tmp_path / "moved"), *node.prefix)
    assert "was moved from" in moved.kubeling("down", check=False).stderr
    moved.state_dir.rename(node.state_dir)

    holder().kill()
    eventually(lambda: "rootlesskit" not in str(processes_of_ann()))
    assert "but pods run on" in node.up(check=False).stderr
    as_root = (word for word in node.prefix if not word.startswith(("--setuid", "--setgid")))
    Service(node.state_dir, *as_root).kubeling("down")
    eventually(lambda: processes_of_ann() == [])


def test_doctor_and_up_agree_on_what_a_user_lacks():
    with machine_with_ann() as machine:
        machine.replace_in_etc("subuid", "bob:100000:65536\n")
        machine.replace_in_etc("subgid", "bob:200000:65536\n")
        found = machine.type("kubeling doctor --runtime containerd", check=False)
        assert found.returncode == 1
        assert "sudo usermod --add-subuids 265536-331071 --add-subgids 265536-331071 ann" in (
            found.stdout
        )
        assert "`kubeling doctor` says how" in machine.type("kubeling up --detach").stdout
        machine.type("kubeling down --delete")

        machine.allow_rootless()
        assert (
            "without root: can run" in machine.type("kubeling doctor --runtime containerd").stdout
        )
        open_to_others = machine.type("kubeling up --detach --bind 0.0.0.0").stdout
        machine.type("kubeling down --delete")
        assert "real containers need root, given --bind" in open_to_others

        assert "with real containers" in machine.type("kubeling up --detach").stdout
        assert "is in use" in machine.type("kubeling up --state-dir second", check=False).stderr
        machine.sudo("down --delete")
        assert not machine.own.exists()
        assert leftovers(Service(machine.own, *machine.enter)) == processes_of_ann() == []
