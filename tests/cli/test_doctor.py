"""`kubeling doctor` names each lack of a machine, with its remedy."""

import os
import platform
import sys

import pytest
from click.testing import CliRunner

from kubeling.cli.doctor import doctor
from kubeling.runtime.containerd import cni, requirements
from kubeling.system import systemd
from tests.support.programs import KUBELING, run

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the checks read /proc")
PROGRAMS = ("containerd-shim-runc-v2", "ctr", "runc", "ip", "tc", "nft", "modprobe")


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A folder with all the programs, on a machine whose user is not root."""
    for name in PROGRAMS:
        script(tmp_path / name, "")
    script(tmp_path / "containerd", "echo containerd github.com/containerd/containerd v2.1.4 75cb")
    for name in ("bridge", "host-local", "loopback", "tuning"):
        script(tmp_path / name, """echo '{"supportedVersions": ["0.4.0", "1.0.0", "1.1.0"]}'""")
    (tmp_path / "memory").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(sys, "argv", ["/my venv/bin/kubeling"])
    monkeypatch.setattr(cni, "_FOLDERS", [tmp_path])
    monkeypatch.setattr(requirements, "CGROUPS", tmp_path)
    monkeypatch.setattr(requirements, "_ROOTS_PATH", ())
    monkeypatch.setattr(requirements, "_NEEDED_CAPABILITIES", 0)
    return tmp_path


def report(*flags):
    return CliRunner().invoke(doctor, flags, catch_exceptions=False)


def test_it_runs_anywhere_and_makes_no_state_directory(tmp_path):
    variables = os.environ | {"KUBELING_STATE_DIR": str(tmp_path / "state")}
    assert run(KUBELING, "doctor", env=variables).stdout.startswith("simulated: can run\n")
    assert list(tmp_path.iterdir()) == []


def test_another_system_gets_no_advice_that_is_meant_for_linux(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert report().output.splitlines()[1:] == [
        "containerd: cannot run",
        "  needs  Linux: run Kubeling in a Linux machine",
    ]


@on_linux
def test_a_user_who_lacks_only_root_gets_a_command_that_sudo_finds(machine, monkeypatch):
    found = report("--runtime=containerd")
    assert found.exit_code == 1
    assert found.output.startswith("containerd: can run with sudo\n")
    assert "`sudo '/my venv/bin/kubeling' up --runtime containerd`" in found.output
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert report("--runtime=containerd").exit_code == 0


@on_linux
@pytest.mark.parametrize(
    ("release", "remedy"),
    [
        ({"ID": "debian"}, "run `sudo apt-get install iproute2`"),
        ({"ID": "rocky", "ID_LIKE": "rhel centos fedora"}, "run `sudo dnf install iproute-tc`"),
        ({"ID": "nixos"}, "install them"),
    ],
)
def test_packages_are_named_as_the_distribution_does(machine, monkeypatch, release, remedy):
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: release)
    (machine / "tc").unlink()
    assert f"needs  tc: {remedy}\n" in report().output


@on_linux
@pytest.mark.parametrize(
    ("program", "text", "lack"),
    [
        ("containerd", "echo containerd x 1.4.13~ds1", "containerd 1.6 or later, not 1.4"),
        ("containerd", "exit 1", "a containerd that runs"),
        ("runc", "exit 127", "a runc that runs"),
        ("tuning", "echo nonsense", "tuning does not say which versions it speaks"),
        ("bridge", """echo '{"supportedVersions": ["0.2.0"]}'""", "share none of the versions"),
    ],
)
def test_a_program_that_could_start_no_pod_stops_up_too(machine, monkeypatch, program, text, lack):
    script(machine / program, text)
    assert lack in report().output
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert lack in requirements.obstacle()


@on_linux
@pytest.mark.parametrize(("version", "is_needed"), [("1.7.24", False), ("v2.1.4", True)])
def test_without_root_only_containerd_2_needs_cgroups(machine, monkeypatch, version, is_needed):
    script(machine / "containerd", f"echo containerd github.com/containerd/containerd {version} 75")
    monkeypatch.setattr(systemd, "can_delegate", lambda: True)
    monkeypatch.setattr(systemd, "users_cgroup", lambda: None)
    lack = "(containerd 2 starts no pod without cgroups): run `loginctl enable-linger`"
    assert (f"needs  a systemd of the user's own {lack}" in report().output) == is_needed
