"""The pieces that both back ends build their rules from, each of which changes on its own."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Protocol

MASQUERADE_MARK = 0x1000
"""Counts only on a connection whose destination has been changed, so others may use it too."""
LOOPBACK, MULTICAST = "127.0.0.0/8", "224.0.0.0/4"


@dataclass(frozen=True, slots=True)
class Chain:
    """Rules whose order matters. It is written as a whole."""

    name: str
    rules: tuple[str, ...]
    kind: str = ""
    """In nftables its hook, if it has one. In iptables its table."""


@dataclass(frozen=True, slots=True)
class Roster:
    """Holds members, whose order does not matter."""

    name: str
    kind: str
    """In nftables the declaration of a set or a map. In iptables the table of a chain."""


@dataclass(frozen=True, slots=True)
class Member:
    roster: Roster
    text: str


Entry = Chain | Roster | Member
Census = Counter[str]
"""How many rules or members there are under each name."""


class Kernel(Protocol):
    """Our share of its rules. The methods that write return how many transactions they made."""

    async def change(self, removed: Collection[Entry], added: Collection[Entry]) -> int: ...

    async def replace(self, entries: Collection[Entry]) -> int:
        """Whatever of ours is there."""

    async def holds(self, entries: Collection[Entry]) -> bool:
        """Whether the kernel has as many rules and members as these, in each place."""


def digest(value: object) -> str:
    """A name that is safe in a rule, whatever text the value holds."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:13]


def census_of(entries: Iterable[Entry]) -> Census:
    census = Census()
    for entry in entries:
        if isinstance(entry, Chain):
            census[entry.name] += len(entry.rules)
        elif isinstance(entry, Member):
            census[entry.roster.name] += 1
    return census
