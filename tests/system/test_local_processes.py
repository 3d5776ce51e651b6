"""Local commands on any system."""

import json
import sys
from pathlib import Path

import pytest

from kubeling import Cluster
from kubeling.runtime.process import folders
from kubeling.system.programs import located
from tests.support.objects import config_map, container, pod
from tests.support.service import is_alive
from tests.support.waiting import eventually

COMMANDS = {
    "app": [sys.executable, Path(__file__).with_name("pod_program.py")],
    "python": [sys.executable, "-c"],
}
on_windows = pytest.mark.skipif(sys.platform != "win32", reason="is about Windows")


@pytest.fixture
def cluster():
    with Cluster(clock="virtual", commands=COMMANDS) as cluster:
        yield cluster


def start(cluster, image, *arguments, mounts=(), volumes=()):
    containers = [container(image=image, args=list(arguments), volumeMounts=list(mounts))]
    cluster.apply(pod("p", containers=containers, volumes=list(volumes), restartPolicy="Never"))
    cluster.settle()


def exit_code(cluster):
    def state(pod):
        return pod["status"]["containerStatuses"][0]["state"]["terminated"]

    return state(cluster.wait_for("pod", "p", state, advance=False))["exitCode"]


def test_an_exit_ends_all_that_the_process_started(cluster):
    start(cluster, "app", "brief", 'a "b" & c')
    assert exit_code(cluster) == 3
    report = json.loads(cluster.logs("p"))
    assert report["arguments"] == ["brief", 'a "b" & c']
    eventually(lambda: not any(map(is_alive, report["pids"])))


def test_much_output_arrives_whole(cluster):
    start(cluster, "python", "for number in range(20_000): print(number)")
    assert exit_code(cluster) == 0
    assert cluster.logs("p").split() == [str(number) for number in range(20_000)]


@pytest.mark.parametrize("has_symlinks", sorted({False, folders.HAS_SYMLINKS}))
def test_mounted_files_follow_their_config_map_but_for_a_sub_path(
    cluster, monkeypatch, has_symlinks
):
    monkeypatch.setattr(folders, "HAS_SYMLINKS", has_symlinks)
    cluster.apply(config_map("settings", {"colour": "red\n", "size": "1"}))
    mounts = [{"name": "files", "mountPath": "/etc/app"}]
    mounts += [{"name": "files", "mountPath": "/colour", "subPath": "colour"}]
    volumes = [{"name": "files", "configMap": {"name": "settings"}}]
    start(cluster, "app", mounts=mounts, volumes=volumes)
    root = Path(json.loads(eventually(lambda: cluster.logs("p")))["root"])
    assert (root / "colour").read_bytes() == (root / "etc/app/colour").read_bytes() == b"red\n"
    assert (root / "var/run/secrets/kubernetes.io/serviceaccount/token").read_text()
    cluster.apply(config_map("settings", {"colour": "blue"}))
    cluster.settle()
    assert {file.name: file.read_text() for file in root.glob("etc/app/[!.]*")} == {
        "colour": "blue"
    }
    assert has_symlinks or (root / "colour").read_text() == "red\n"


def test_a_writable_volume_is_one_folder_at_each_mount(cluster):
    program = (
        "import os, pathlib; root = pathlib.Path(os.environ['KUBELING_ROOT']);"
        "(root / 'a/note').write_text('shared'); print((root / 'b/note').read_text())"
    )
    mounts = [{"name": "scratch", "mountPath": path} for path in ("/a", "/b")]
    start(cluster, "python", program, mounts=mounts, volumes=[{"name": "scratch", "emptyDir": {}}])
    assert cluster.get("pod", "p")["status"]["phase"] != "Pending"
    assert (exit_code(cluster), cluster.logs("p").strip()) == (0, "shared")


@on_windows
def test_the_code_of_a_crash_fits_the_api(cluster):
    start(cluster, "python", "import ctypes; ctypes.windll.kernel32.ExitProcess(0xC0000005)")
    assert exit_code(cluster) == -1073741819


@on_windows
def test_a_mount_cannot_leave_the_root(cluster, tmp_path):
    cluster.apply(config_map("settings", {"colour": "red"}))
    mounts = [{"name": "files", "mountPath": "/..\\..\\elsewhere"}]
    volumes = [{"name": "files", "configMap": {"name": "settings"}}]
    start(cluster, "app", mounts=mounts, volumes=volumes)
    assert "Windows can have no file named" in str(cluster.list("events"))


@on_windows
def test_a_batch_file_is_found_but_gets_no_word_that_cmd_would_run(tmp_path):
    (tmp_path / "tool.cmd").write_text("@echo %1")
    path = {"PATH": str(tmp_path)}
    assert Path(located(["tool", "plain"], path, Path())[0]) == tmp_path / "tool.cmd"
    with pytest.raises(OSError, match="cmd would misread"):
        located(["tool", "a&b"], path, Path())
