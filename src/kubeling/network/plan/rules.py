"""The plan's vocabulary. Every address in a rule has been parsed, and is IPv4."""

from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import NamedTuple

from kubeling.machinery.selectors import Selector

ANY_LOCAL = ""
"""In place of an address: any that the node has."""


class Frontend(NamedTuple):
    address: str
    protocol: str
    """In lower case."""
    port: int


class Endpoint(NamedTuple):
    address: str
    port: int

    def __str__(self) -> str:
        return f"{self.address}:{self.port}"


class Affinity(NamedTuple):
    scope: tuple[str, ...]
    """Frontends of one scope send a client to the same endpoint."""
    seconds: int


class Rank(IntEnum):
    """Of rules about one subject, the lowest holds. What users may choose freely ranks last."""

    BUILT_IN = 0
    ALLOCATED = 1
    CHOSEN = 2


class Rule:
    __slots__ = ()
    rank = Rank.ALLOCATED

    @property
    def subject(self) -> Hashable:
        """Only one rule holds about each."""
        return self


@dataclass(frozen=True, slots=True)
class Forward(Rule):
    """Connections to the frontend go to one of the endpoints, by chance.

    A client that is no pod of this node is masqueraded, so that replies come back this way.
    """

    frontend: Frontend
    endpoints: tuple[Endpoint, ...]
    outside: tuple[Endpoint, ...] | None = None
    """If given, clients from beyond this node go here instead, under their own address."""
    refuse: bool = False
    """Whether a client that has nowhere to go is told so. Otherwise it is dropped."""
    sources: tuple[str, ...] | None = None
    """If given, clients from other ranges are dropped."""
    affinity: Affinity | None = None
    is_node_port: bool = False
    """If so, other machines reach it only within the node's `node_port_ranges`."""
    rank: Rank = Rank.ALLOCATED

    @property
    def subject(self) -> Hashable:
        return self.frontend

    @property
    def reachable(self) -> tuple[Endpoint, ...]:
        return tuple(dict.fromkeys(self.endpoints + (self.outside or ())))


@dataclass(frozen=True, slots=True)
class Hairpin(Rule):
    """A pod that may be forwarded to itself, and would not answer its own address."""

    address: str


@dataclass(frozen=True, slots=True)
class PrivatePort(Rule):
    """A port on which the cluster listens on the machine itself, with no forwarding to withhold.

    Other machines are refused there, except within the node's `node_port_ranges`.
    """

    protocol: str
    port: int


class Direction(Enum):
    INGRESS = "ingress"
    EGRESS = "egress"


class PeerGroup(NamedTuple):
    """The pods that one peer of a NetworkPolicy names."""

    direction: Direction
    namespace: str | Selector
    pods: Selector
    port_name: tuple[str, str] | None = None
    """A protocol and a name. If given, members are ports rather than whole pods."""
    within: tuple[str, ...] | None = None
    """If given, only pods with an address in these ranges."""


@dataclass(frozen=True, slots=True)
class Membership(Rule):
    group: PeerGroup
    address: str
    port: int = 0


class Allowance(NamedTuple):
    peer: PeerGroup | str
    """Or a range of addresses."""
    protocol: str = ""
    ports: tuple[int, int] | None = None
    """The first and the last."""


@dataclass(frozen=True, slots=True)
class Guard(Rule):
    """A pod of this node that has, in one direction, only the connections that are allowed."""

    address: str
    direction: Direction
    allowances: tuple[Allowance, ...]

    @property
    def subject(self) -> Hashable:
        return self.address, self.direction


@dataclass(frozen=True, slots=True)
class Quarantine(Rule):
    """While a pod that needs a guard has yet to tell its address, unknown addresses are closed."""

    direction: Direction
    known: tuple[str, ...] | None
    """None while there is no such pod."""


@dataclass(frozen=True, slots=True)
class NoTransit(Rule):
    """Links that forward only for the pods' sake, and must not make the machine a router."""

    links: tuple[str, ...]
