"""Keeps one table of nftables, by running `nft`. Each change to it is one transaction.

Upstream: none; kube-proxy uses the library sigs.k8s.io/knftables.
"""

import json
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator

from kubeling.machinery.objects import Object
from kubeling.machinery.setup_error import SetupError
from kubeling.network.firewall.entries import Chain, Entry, Member, MemberSet, Sizes, sizes_of
from kubeling.runtime.containerd.host import feed, run


async def list_objects(kind: str, *what: str) -> list[Object]:
    """Those of a kind, such as `chain`, among what `nft list` shows."""
    return [each[kind] for each in await _listing(*what) if kind in each]


async def is_empty(table: str) -> bool:
    """Whether it has no chain, set, counter or anything else."""
    kinds = {kind for each in await _listing("table", "ip", table) for kind in each}
    return kinds <= {"metainfo", "table"}


async def _listing(*what: str) -> list[Object]:
    listing: list[Object] = json.loads(await run("nft", "--json", "list", *what))["nftables"]
    return listing


class Nftables:
    def __init__(self, name: str) -> None:
        self._name, self._table = name, f"ip {name}"

    async def accepts(self, entries: Collection[Entry]) -> bool:
        """Asks the program and the kernel, and changes nothing."""
        try:
            await feed(self._whole(entries), "nft", "--check", "--file=/dev/stdin")
        except (SetupError, OSError):
            return False
        return True

    async def change(self, removed: Collection[Entry], added: Collection[Entry]) -> int:
        await feed(self._changes(removed, added), "nft", "--file=/dev/stdin")
        return 1

    async def replace(self, entries: Collection[Entry]) -> int:
        await feed(self._whole(entries), "nft", "--file=/dev/stdin")
        return 1

    async def holds(self, entries: Collection[Entry]) -> bool:
        try:
            listing = await _listing("table", "ip", self._name)
        except SetupError:
            return False
        found = Sizes(each["rule"]["chain"] for each in listing if "rule" in each)
        for each in listing:
            member_set = each.get("set") or each.get("map")
            if member_set and "timeout" not in member_set:  # packets fill those that have one
                found[member_set["name"]] = len(member_set.get("elem", ()))
        return found == sizes_of(entries)

    async def remove(self) -> None:
        if shutil.which("nft") and await self.accepts(()):
            await feed(self._deletion(), "nft", "--file=/dev/stdin")

    def _deletion(self) -> list[str]:
        return [f"add table {self._table}", f"delete table {self._table}"]

    def _whole(self, entries: Collection[Entry]) -> list[str]:
        return [*self._deletion(), f"add table {self._table}", *self._changes((), entries)]

    def _changes(self, removed: Collection[Entry], added: Collection[Entry]) -> Iterator[str]:
        """In an order in which nothing is used before it is made, or deleted while in use."""
        table = self._table
        old, new = ({e.name: e for e in side if isinstance(e, Chain)} for side in (removed, added))
        yield from self._members("delete", removed)
        yield from (f"flush chain {table} {name}" for name in old)
        for member_set in (each for each in added if isinstance(each, MemberSet)):
            yield f"add {_noun(member_set)} {table} {member_set.name} {{ {member_set.kind}; }}"
        for name, chain in new.items():
            yield f"add chain {table} {name} {chain.kind and f'{{ {chain.kind}; }}'}"
        yield from (f"add rule {table} {name} {rule}" for name in new for rule in new[name].rules)
        yield from self._members("add", added)
        yield from (f"delete chain {table} {name}" for name in old if name not in new)
        for member_set in (each for each in removed if isinstance(each, MemberSet)):
            yield f"delete {_noun(member_set)} {table} {member_set.name}"

    def _members(self, verb: str, entries: Collection[Entry]) -> Iterator[str]:
        texts = defaultdict(list)
        for entry in entries:
            if isinstance(entry, Member):
                texts[entry.member_set.name].append(entry.text)
        for name, members in texts.items():
            yield f"{verb} element {self._table} {name} {{ {', '.join(members)} }}"


def _noun(member_set: MemberSet) -> str:
    return "map" if " : " in member_set.kind else "set"
