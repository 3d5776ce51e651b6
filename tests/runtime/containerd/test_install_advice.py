"""Advice names only the packages that are missing, since apt removes Docker to install others."""

import pytest

from kubeling.runtime.containerd import host

DOCKERS = ("containerd", "containerd-shim-runc-v2", "ctr", "runc", "iptables")
IPROUTE = ("ip", "tc")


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
    monkeypatch.setattr(host.sys, "platform", "linux")
    monkeypatch.setattr(host.os, "geteuid", lambda: 0, raising=False)
    monkeypatch.setattr(host, "cni_folder", lambda: tmp_path if has_plugins else None)
    assert host.obstacle().endswith(f"run `apt-get install {packages}`")
