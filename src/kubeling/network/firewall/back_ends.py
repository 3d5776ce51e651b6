"""Chooses a back end, and removes all its rules again."""

import contextlib
import json
import shutil
from functools import partial
from pathlib import Path

from kubeling.machinery.setup_error import SetupError
from kubeling.network.firewall import iptables_rules, nftables_rules
from kubeling.network.firewall.drop_policy import remove_passes
from kubeling.network.firewall.entries import Kernel
from kubeling.network.firewall.entry_counts import EntryCounts
from kubeling.network.firewall.iptables import TABLES, Iptables, flavours
from kubeling.network.firewall.nftables import Nftables, is_empty, list_objects
from kubeling.network.plan import rules
from kubeling.network.site import NetworkSite
from kubeling.runtime.containerd.host import run
from kubeling.runtime.containerd.layout import Layout

_BUILT_IN = {"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"}
_SAMPLE = (
    rules.NoTransit(()),
    *(rules.Quarantine(each, None) for each in rules.Direction),
    rules.Forward(rules.Frontend("192.0.2.1", "tcp", 1), (rules.Endpoint("192.0.2.2", 1),)),
)
"""Rules with which to test, in a dry run, whether this machine's nftables is new enough."""


async def open_back_end(mode: str, site: NetworkSite, layout: Layout) -> tuple[Kernel, EntryCounts]:
    """Takes nftables if it can, and removes what an earlier start left in the other back end."""
    await _note_shared_chains(layout)
    nftables = _nftables(site.bridge)
    skeleton = list(nftables_rules.skeleton(site))
    render = partial(nftables_rules.render, site=site)
    sample = [*skeleton, *(entry for rule in _SAMPLE for entry in render(rule))]
    if mode != "iptables" and await nftables.accepts(sample):
        for program in flavours():
            await _iptables(program, site.bridge).remove()
        return nftables, EntryCounts(skeleton, render)
    if mode == "nftables":
        advice = "upgrade them" if shutil.which("nft") else "run `apt-get install nftables`"
        raise SetupError(
            "the proxy mode nftables needs nft 1.0.1 and Linux 5.13; "
            f"{advice}, or choose the mode iptables"
        )
    if not shutil.which("iptables-restore"):
        raise SetupError("the pods' network needs a firewall, so run `apt-get install iptables`")
    await nftables.remove()
    render = partial(iptables_rules.render, site=site)
    return _iptables("iptables", site.bridge), EntryCounts(iptables_rules.skeleton(site), render)


async def remove_rules(layout: Layout) -> None:
    await _nftables(layout.bridge).remove()
    for program in flavours():
        await _iptables(program, layout.bridge).remove()
    await remove_passes(layout.bridge)
    await _remove_shared_chains(layout)


def _nftables(bridge: str) -> Nftables:
    return Nftables(f"kubeling-{bridge}")


def _iptables(program: str, bridge: str) -> Iptables:
    return Iptables(program, f"{bridge.upper()}-")


def _record(layout: Layout) -> Path:
    return layout.network / "shared-chains.json"


async def _note_shared_chains(layout: Layout) -> None:
    """iptables makes its tables and built-in chains on first use, and never takes them away."""
    if shutil.which("nft") and not _record(layout).exists():
        with contextlib.suppress(SetupError):
            _record(layout).write_text(json.dumps(await _shared_chains()))


async def _remove_shared_chains(layout: Layout) -> None:
    """Those that have come since the start, if iptables has made them and they do nothing."""
    if not _record(layout).exists():
        return
    before = json.loads(_record(layout).read_text())
    for table in await _shared_chains():
        used = {rule["chain"] for rule in await list_objects("rule", "table", "ip", table)}
        found = await list_objects("chain", "table", "ip", table)
        accepting = {chain["name"] for chain in found if chain.get("policy") == "accept"}
        for chain in sorted((accepting & _BUILT_IN) - used - set(before.get(table, ()))):
            await run("nft", "delete", "chain", "ip", table, chain)
        if table not in before and await is_empty(table):
            await run("nft", "delete", "table", "ip", table)


async def _shared_chains() -> dict[str, list[str]]:
    tables = [t["name"] for t in await list_objects("table", "tables", "ip") if t["name"] in TABLES]
    chains = await list_objects("chain", "chains", "ip") if tables else []
    return {table: [c["name"] for c in chains if c["table"] == table] for table in tables}
