"""Keeps the chains of iptables whose names have one prefix, and the jumps that lead to them.

The tables are shared with every other program, so `iptables-restore --noflush` is given only the
chains that change.

Upstream: pkg/util/iptables.
"""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from kubeling.machinery.setup_error import SetupError
from kubeling.network.firewall.entries import Chain, Entry, Member, MemberSet, sizes_of
from kubeling.runtime.containerd.host import feed, run

TABLES = ("filter", "nat")

_PREFIX = "@"
_LEGACY_TABLES = Path("/proc/self/net/ip_tables_names")


def hook(table: str, built_in: str, rules: tuple[str, ...], name: str = "") -> Iterator[Entry]:
    """Our own chain, and the one rule that is needed in a chain that is not ours."""
    name = name or f"{_PREFIX}{built_in}"
    yield Chain(name, rules, table)
    yield Member(MemberSet(built_in, table), f"-j {name}")


def legacy_in_use() -> bool:
    """A rootless node cannot read the file, and has no other program that could use them."""
    return os.access(_LEGACY_TABLES, os.R_OK) and bool(_LEGACY_TABLES.read_bytes())


def flavours() -> list[str]:
    """The iptables programs in use. Those for nftables and legacy see separate sets of rules."""
    programs = ["iptables-nft", *(["iptables-legacy"] if legacy_in_use() else [])]
    return list(filter(shutil.which, programs)) or list(filter(shutil.which, ["iptables"]))


class Iptables:
    def __init__(self, program: str, prefix: str, places: Mapping[str, int] | None = None) -> None:
        """`places` says which rule of a built-in chain our jump becomes, if not the first."""
        self._program, self._prefix = program, prefix
        self._places = places or {}

    async def change(self, removed: Collection[Entry], added: Collection[Entry]) -> int:
        lines: list[str] = []
        for table in TABLES:
            sides = ([e for e in side if _table_of(e) == table] for side in (removed, added))
            if changes := list(self._changes(*sides)):
                lines += [f"*{table}", *changes, "COMMIT"]
        if lines:
            named = (line.replace(_PREFIX, self._prefix) for line in lines)
            await feed(named, f"{self._program}-restore", "--wait", "--noflush")
        return lines.count("COMMIT")

    async def replace(self, entries: Collection[Entry]) -> int:
        return await self.change(await self._found(), entries)

    async def holds(self, entries: Collection[Entry]) -> bool:
        return sizes_of(await self._found()) == sizes_of(entries)

    async def remove(self) -> None:
        try:
            found = await self._found()
        except SetupError:
            return  # nor can this flavour have written anything
        await self.change(found, ())

    async def saved(self) -> str:
        """All of this flavour's rules, whoever wrote them."""
        return await run(f"{self._program}-save")

    async def _found(self) -> list[Entry]:
        table, jumps = "", []
        chains: dict[tuple[str, str], list[str]] = {}
        for line in (await self.saved()).replace(self._prefix, _PREFIX).splitlines():
            match line.split(" ", 2):
                case [heading] if heading.startswith("*"):
                    table = heading[1:]
                case [declared, *_] if declared.startswith(f":{_PREFIX}"):
                    chains[table, declared[1:]] = []
                case ["-A", name, rule] if (table, name) in chains:
                    chains[table, name].append(rule)
                case ["-A", name, rule] if rule.startswith(f"-j {_PREFIX}"):
                    jumps.append(Member(MemberSet(name, table), rule))
        return [*jumps, *(Chain(name, tuple(r), table) for (table, name), r in chains.items())]

    def _changes(self, removed: list[Entry], added: list[Entry]) -> Iterator[str]:
        old = [entry.name for entry in removed if not isinstance(entry, Member)]
        new = [entry.name for entry in added if not isinstance(entry, Member)]
        emptied = dict.fromkeys(old + new)
        yield from (f":{name} - [0:0]" for name in emptied)  # makes it, or else empties it
        for entry in removed:
            if isinstance(entry, Member) and entry.member_set.name not in emptied:
                yield f"-D {entry.member_set.name} {entry.text}"
        for entry in added:
            if isinstance(entry, Chain):
                yield from (f"-A {entry.name} {rule}" for rule in entry.rules)
            elif isinstance(entry, Member):
                chain = entry.member_set.name
                if chain.startswith(_PREFIX):
                    yield f"-A {chain} {entry.text}"
                else:
                    yield f"-I {chain} {self._places.get(chain, 1)} {entry.text}"
        yield from (f"-X {name}" for name in sorted(set(old) - set(new)))


def _table_of(entry: Entry) -> str:
    return (entry.member_set if isinstance(entry, Member) else entry).kind
