"""Gets the pods' traffic past an iptables that drops by default, as Docker and ufw have it do.

A packet must pass every table, so only a rule in that very chain can save it. Ours come after the
others, so that they overrule the policy but no rule of the administrator's. The trap is ufw, whose
last rules are a part of its policy: they log the packet as blocked, and may reject it. Ours go just
before those, in the built-in chain, which `ufw reload` does not empty.

Upstream: the chain KUBE-FORWARD, in pkg/proxy/iptables.
Differs: that comes first in its chain, and leaves what pods send to their node to the machine.
"""

import contextlib
import re

from kubeling.machinery.setup_error import SetupError
from kubeling.network.firewall.entries import Entry
from kubeling.network.firewall.iptables import Iptables, flavours, hook
from kubeling.network.site import NetworkSite

_CHAINS = ("INPUT", "FORWARD", "OUTPUT")
_DROPS_BY_DEFAULT = re.compile(f"^:({'|'.join(_CHAINS)}) DROP ", re.MULTILINE)
_FILTER_TABLE = re.compile(r"^\*filter$.*?^COMMIT$", re.MULTILINE | re.DOTALL)
_PASS = "_PASS_"
_UFW, _UFW_POLICY = "-j ufw-", "-j ufw-after-logging-"


async def override_drop_policy(site: NetworkSite) -> None:
    wanted, prefix = _passes(site), _prefix(site.bridge)
    for program in flavours():
        with contextlib.suppress(SetupError):  # the kernel may lack this flavour
            passes = Iptables(program, prefix)
            table = "".join(_FILTER_TABLE.findall(await passes.saved()))
            if not _DROPS_BY_DEFAULT.search(table):
                continue
            chains = {chain: _rules_before_policy(table, chain) for chain in _CHAINS}
            is_in_place = all(_follows_ufw(rules, prefix) for rules in chains.values())
            if not is_in_place or not await passes.holds(wanted):
                places = {chain: _last_place(rules, prefix) for chain, rules in chains.items()}
                await Iptables(program, prefix, places).replace(wanted)


async def remove_passes(bridge: str) -> None:
    for program in flavours():
        await Iptables(program, _prefix(bridge)).remove()


def _passes(site: NetworkSite) -> list[Entry]:
    """What is closed to other machines is dropped by our own rules, whatever these accept."""
    forwarded = (f"-s {site.subnet} -j ACCEPT", f"-d {site.subnet} -j ACCEPT")
    translated = "-m conntrack --ctstate DNAT"
    relayed = (f"{end} {site.ranges.pods} {translated} -j ACCEPT" for end in ("-s", "-d"))
    return [
        *hook("filter", "INPUT", (f"-i {site.bridge} -s {site.subnet} -j ACCEPT",)),
        *hook("filter", "FORWARD", (*forwarded, *relayed)),
        *hook("filter", "OUTPUT", (f"-d {site.ranges.pods} -j ACCEPT",)),
    ]


def _prefix(bridge: str) -> str:
    return f"{bridge.upper()}{_PASS}"


def _rules_before_policy(table: str, chain: str) -> list[str]:
    before_policy = table.partition(f"-A {chain} {_UFW_POLICY}")[0]
    return re.findall(f"^-A {chain} (.*)$", before_policy, re.MULTILINE)


def _follows_ufw(rules: list[str], prefix: str) -> bool:
    """A ufw that is enabled later adds its rules after ours, where they would not count."""
    jumps = [rule for rule in rules if rule.startswith((_UFW, f"-j {prefix}"))]
    return bool(jumps) and not jumps[-1].startswith(_UFW)


def _last_place(rules: list[str], prefix: str) -> int:
    """Counted from one, once our present jump has been taken out."""
    return 1 + sum(not rule.startswith(f"-j {prefix}") for rule in rules)
