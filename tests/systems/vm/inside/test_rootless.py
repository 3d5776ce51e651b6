"""An ordinary user's pods get their limits through that user's own systemd."""

import contextlib
import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from kubeling.runtime.containerd.host import CGROUPS
from tests.containers.network.lab import NEIGHBOUR_ADDRESS, PORT, Lab
from tests.support.objects import container, pod
from tests.support.programs import KUBELING, program, run
from tests.support.service import Service, is_alive
from tests.support.shells import output_of, status_of
from tests.support.storage import apply_all, claim, said, user
from tests.support.waiting import eventually

UID = 1000
LIMITS = {"limits": {"cpu": "1500m", "memory": "64Mi"}}
USERS = CGROUPS / f"user.slice/user-{UID}.slice/user@{UID}.service"


def scopes():
    return list(USERS.glob("*/kubeling-*.scope/runtime"))


@contextlib.contextmanager
def as_user(state_dir):
    """From a login's scope, out of which the user alone can move no process."""
    login = ("systemd-run", "--quiet", "--scope", f"--slice=user-{UID}.slice", "env", "-C", "/")
    identity = (program("nsenter"), f"--setuid={UID}", f"--setgid={UID}", "--net=/proc/1/ns/net")
    service = Service(state_dir, *login, "HOME=/home/user", *identity)
    try:
        yield service
    finally:
        service.kubeling("down", "--now", "--delete")
    eventually(lambda: not scopes(), 10)


@pytest.fixture
def lab():
    (folder := Path("/home/user/lab")).mkdir()
    shutil.chown(folder, UID, UID)
    run("systemctl", "start", f"user@{UID}")
    with Lab(folder, as_user) as lab:
        lab.callback(lab.host.ip, "link delete uplink")
        yield lab
    run("systemctl", "stop", f"user@{UID}")
    shutil.rmtree(folder)


def test_limits_hold(lab):
    check_limits_hold(lab)


def check_limits_hold(lab):
    assert "not enforced" not in lab.up().stdout
    lab.load_image()
    script = "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/memory.max; tail /dev/zero"
    output = output_of(lab.node, "greedy", script, {"resources": LIMITS})
    assert output.split()[:3] == ["150000", "100000", str(64 << 20)]
    assert status_of(lab.node, "greedy")["state"]["terminated"]["reason"] == "OOMKilled"


def test_pods_are_measured_paused_and_adopted_and_end_with_the_users_systemd(lab):
    node = lab.node
    lab.up()
    lab.load_image()
    writing = "(while :; do echo >>/data/log; done &)"
    apply_all(node, claim("db"), user("db", writing), pod("web", containers=[container()]))
    said(node, "db")
    eventually(lambda: len(lab.api.items("/apis/metrics.k8s.io/v1beta1/pods")) == 2)
    assert "and 1 volume" in node.kubeling("backup", lab.folder / "saved").stdout

    running = status_of(node, "db")
    node.end(signal.SIGKILL)
    node.up()
    assert status_of(node, "db") == running

    pid = node.pid
    run("systemctl", "stop", f"user@{UID}")
    eventually(lambda: not is_alive(pid))


def test_pasta_serves_in_place_of_slirp4netns(lab):
    slirp = Path(program("slirp4netns"))
    slirp.chmod(0o644)
    lab.callback(slirp.chmod, 0o755)
    lab.host.ip(f"route add default via {NEIGHBOUR_ADDRESS}")
    lab.up()
    assert any(each.name().startswith("pas") for each in psutil.process_iter())
    lab.load_image()
    assert output_of(lab.node, "out", f"nc {NEIGHBOUR_ADDRESS} {PORT}").startswith("neighbour")


def test_doctors_command_gives_limits_where_systemd_delegates_too_little(lab):
    """As it does before version 252."""
    folder = Path("/etc/systemd/system/user@.service.d")
    folder.mkdir()
    lab.callback(run, "systemctl", "daemon-reload")
    lab.callback(shutil.rmtree, folder)
    (folder / "0-old.conf").write_text("[Service]\nDelegate=\nDelegate=pids memory\n")
    run("systemctl", "daemon-reload")
    run("systemctl", "restart", f"user@{UID}")
    report = run(*lab.node.prefix, KUBELING, "doctor").stdout
    assert "without root: can run, but enforces no limits" in report
    (command,) = re.findall("wants .*: run `(.*)`", report)
    run(*lab.node.prefix, "sh", "-c", command)
    assert "log out and in again" in lab.up().stdout
    lab.node.kubeling("down")
    run("systemctl", "restart", f"user@{UID}")
    check_limits_hold(lab)
