"""The rules beside those of other programs, in a network namespace that has no pods."""

import asyncio
import os
from ipaddress import IPv4Network
from random import Random

import pytest

from kubeling.clock import RealClock
from kubeling.network.firewall import proxier
from kubeling.network.firewall.back_ends import open_back_end, remove_rules
from kubeling.network.firewall.firewalld import Firewalld
from kubeling.network.firewall.iptables import hook
from kubeling.network.host.forwarding import Forwarding
from kubeling.network.site import NetworkSite
from kubeling.reconcile.manager import Manager
from kubeling.rules.ranges import Ranges
from kubeling.runtime.containerd.layout import Layout
from kubeling.system import systemd
from tests.support.namespaces import new_namespace
from tests.support.programs import program

pytestmark = pytest.mark.containers

BUSCTL = """#!/bin/sh
cd "$(dirname "$0")" && test -e on-the-bus || exit 1
case "$*" in
  *GetConnectionUnixProcessID*) echo "{\\"data\\": [$PPID]}" ;;
  *getZoneOfInterface*) echo "{\\"data\\": [\\"$(cat zone)\\"]}" ;;
  *addInterface*trusted*) echo trusted >zone && echo '{"data": ["trusted"]}' ;;
esac
"""


@pytest.fixture
def host():
    with new_namespace() as namespace, namespace.entered():
        yield namespace


@pytest.fixture
def layout(tmp_path):
    layout = Layout(tmp_path)
    layout.network = tmp_path
    return layout


@pytest.fixture
def site(layout):
    return NetworkSite("node", layout.bridge, IPv4Network("10.244.0.0/24"), Ranges())


def nft(host, script):
    return host.run(program("nft"), script)


def test_a_firewalld_that_writes_its_rules_before_it_answers_is_asked_again(
    host, layout, site, tmp_path, monkeypatch
):
    for name, text in {"busctl": BUSCTL, "firewall-cmd": "", "zone": ""}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(systemd, "has_bus", lambda: True)
    monkeypatch.setattr(proxier, "_CHECK_SECONDS", 0)

    async def zones_after_each_check():
        manager = Manager(None, RealClock(), Random(), None, {})
        back_end = await open_back_end("nftables", site, layout)
        rules = proxier.Proxier(manager, site, back_end, {}, Forwarding(layout), Firewalld(layout))
        await rules._sync()
        nft(host, "add table inet firewalld")
        await rules._sync()
        early = (tmp_path / "zone").read_text()
        (tmp_path / "on-the-bus").touch()
        await rules._sync()
        return early, (tmp_path / "zone").read_text()

    assert asyncio.run(zones_after_each_check()) == ("", "trusted\n")


@pytest.mark.parametrize(
    "theirs",
    [
        "add table ip filter; add set ip filter banned { type ipv4_addr; elements = { 1.2.3.4 }; }",
        "add table ip nat; add chain ip nat postrouting { type nat hook postrouting priority 99; }",
    ],
    ids=["a set", "an empty chain"],
)
def test_what_the_administrator_has_added_since_the_start_stays(host, layout, site, theirs):
    async def start_and_remove():
        kernel, _ = await open_back_end("iptables", site, layout)
        nft(host, theirs)
        before = nft(host, "list ruleset")
        await kernel.replace([*hook("filter", "INPUT", ()), *hook("nat", "OUTPUT", ())])
        assert nft(host, "list ruleset") != before
        await remove_rules(layout)
        return before

    before = asyncio.run(start_and_remove())
    assert nft(host, "list ruleset") == before
