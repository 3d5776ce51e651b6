"""Advice names only the packages that are missing, since apt removes Docker to install others."""

import os
import platform
import sys

import pytest

from kubeling.runtime.containerd import requirements

DOCKERS = ("containerd", "containerd-shim-runc-v2", "ctr", "runc", "iptables")
IPROUTE = ("ip", "tc")
UBUNTU = {"ID": "ubuntu", "ID_LIKE": "debian"}


@pytest.mark.parametrize(
    ("programs", "has_plugins", "packages"),
    [
        ((*DOCKERS, *IPROUTE), False, "containernetworking-plugins"),
        (DOCKERS, True, "iproute2"),
        ((*DOCKERS[:-1], *IPROUTE), True, "nftables"),
        (("runc", "nft", *IPROUTE), True, "containerd"),
        ((), False, "containerd runc iproute2 containernetworking-plugins nftables"),
    ],
)
def test_only_what_is_missing_is_named(tmp_path, monkeypatch, programs, has_plugins, packages):
    for name in programs:
        (tmp_path / name).touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(os, "geteuid", lambda: 0, raising=False)
    monkeypatch.delenv("SUDO_UID", raising=False)
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: UBUNTU)
    monkeypatch.setattr(requirements, "cni_folder", lambda: tmp_path if has_plugins else None)
    programs_only = requirements.REQUIREMENTS[:2]
    assert requirements.obstacle(requirements=programs_only).endswith(
        f"run `apt-get install {packages}`"
    )
