"""Users' machines differ from a build machine in ways that containers must not notice."""

import os
import resource
import tempfile
from pathlib import Path

import pytest

from kubeling.assembly.private_files import write_private
from kubeling.runtime.containerd import host, requirements
from tests.containers.conftest import isolated_service, start_with_image
from tests.support.programs import run
from tests.support.shells import output_of

pytestmark = pytest.mark.containers

STRICT_SHELL = """
import os, resource
os.umask(0o077)
resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
"""


@pytest.fixture
def overlay(tmp_path):
    """As the root of a container is."""
    folders = {name: tmp_path / name for name in ("lowerdir", "upperdir", "workdir")}
    for folder in (*folders.values(), merged := tmp_path / "merged"):
        folder.mkdir()
    options = ",".join(f"{name}={folder}" for name, folder in folders.items())
    run("mount", "--types=overlay", f"--options={options}", "overlay", merged)
    yield merged
    run("umount", "--lazy", merged)


def test_pods_run_from_a_strict_shell_in_a_container(overlay):
    with isolated_service(overlay / "state") as node:
        node.alter(STRICT_SHELL)
        start_with_image(node)
        script = "grep nameserver /etc/resolv.conf; ulimit -n"
        log = output_of(node, "plain", script, securityContext={"runAsUser": 9})
    most = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 2**20)
    *resolver, files = log.split()
    assert resolver == ["nameserver", "10.96.0.10"]
    assert int(files) >= most - 1  # Go may keep one back


def test_layers_are_not_stacked_under_a_name_that_mount_options_cannot_hold(tmp_path):
    (folder := tmp_path / "12:30,a").mkdir()
    assert host.snapshotter(folder) == "native"


def test_under_sudo_a_kubeconfig_in_the_callers_home_is_the_callers(monkeypatch):
    monkeypatch.setenv("SUDO_UID", "1234")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # pytest's are closed to that user
        os.chmod(folder, 0o755)
        (home := Path(folder, "home")).mkdir()
        os.chown(home, 1234, 1234)
        for file in (theirs := home / ".kube/config", roots := Path(folder, "config")):
            write_private(file, b"secret")
        assert [each.stat().st_uid for each in (theirs.parent, theirs, roots)] == [1234, 1234, 0]


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({"cgroup.controllers": "cpu pids", "cgroup.procs": "1"}, "cgroup_enable=memory"),
        ({"cgroup.controllers": "memory", "cgroup.procs": "1", "cgroup.type": "domain"}, "mkdir"),
        ({"cgroup.controllers": "memory", "cgroup.procs": "", "cgroup.type": "domain"}, None),
        ({"cgroup.controllers": "memory", "cgroup.procs": "1"}, None),
    ],
)
def test_cgroups_that_cannot_hold_pods_get_advice(tmp_path, monkeypatch, files, advice):
    monkeypatch.setattr(requirements, "CGROUPS", tmp_path)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert advice in requirements.obstacle() if advice else requirements.obstacle() is None
