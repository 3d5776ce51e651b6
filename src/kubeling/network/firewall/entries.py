"""The pieces that both back ends build their rules from, each of which changes on its own."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Chain:
    """Rules whose order matters. It is written as a whole."""

    name: str
    rules: tuple[str, ...]
    kind: str = ""
    """In nftables its hook, if it has one. In iptables its table."""


@dataclass(frozen=True, slots=True)
class MemberSet:
    """A place for members, whose order does not matter, so that each can change on its own."""

    name: str
    kind: str
    """In nftables the declaration of a set or a map. In iptables the table of a chain."""


@dataclass(frozen=True, slots=True)
class Member:
    """An element of an nftables set or map, or one rule of an iptables chain."""

    member_set: MemberSet
    text: str


Entry = Chain | MemberSet | Member
Sizes = Counter[str]
"""How many rules or members there are under each name. An audit compares these."""


class Kernel(Protocol):
    """Kubeling's share of the kernel's rules. Each write returns how many transactions it made."""

    async def change(self, removed: Collection[Entry], added: Collection[Entry]) -> int: ...

    async def replace(self, entries: Collection[Entry]) -> int:
        """Writes these entries in place of whatever of ours is there."""

    async def holds(self, entries: Collection[Entry]) -> bool:
        """Whether the kernel has as many rules and members as these, in each place."""


def digest(value: object) -> str:
    """A name that is safe in a rule, whatever text the value holds."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:13]


def sizes_of(entries: Iterable[Entry]) -> Sizes:
    sizes = Sizes()
    for entry in entries:
        if isinstance(entry, Chain):
            sizes[entry.name] += len(entry.rules)
        elif isinstance(entry, Member):
            sizes[entry.member_set.name] += 1
    return sizes
