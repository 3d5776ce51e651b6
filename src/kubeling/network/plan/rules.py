"""The plan's vocabulary: each `Rule` is one statement about packets, which a back end renders.

Rules are values, so that the plan before and after a change can be compared. Every address in one
has been parsed and is IPv4, so it is safe to write into the input of `nft` or `iptables`.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import NamedTuple

from kubeling.machinery.selectors import Selector

ANY_LOCAL = ""
"""In place of an address: any that the node has."""


class Frontend(NamedTuple):
    """Where a client connects: a cluster IP, a node port, an external address or a host port."""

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
    """`sessionAffinity: ClientIP`, by which a client returns to the endpoint that it last had."""

    scope: tuple[str, ...]
    """Frontends of one scope send a client to the same endpoint."""
    seconds: int


class Rank(IntEnum):
    """Settles which of several rules about one subject holds: that of the lowest rank.

    An address that a user may choose freely ranks last, so an external IP cannot take over another
    Service's cluster IP.
    """

    BUILT_IN = 0
    ALLOCATED = 1
    CHOSEN = 2


class Rule:
    __slots__ = ()
    rank = Rank.ALLOCATED

    @property
    def subject(self) -> Hashable:
        """What the rule is about. Only one rule holds about each subject."""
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
    """A pod that may be forwarded to itself. It is masqueraded then, or the reply would be lost."""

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
    """A pod, or one named port of it, belongs to a group of peers."""

    group: PeerGroup
    address: str
    port: int = 0


class Allowance(NamedTuple):
    """Connections that a NetworkPolicy allows an isolated pod."""

    peer: PeerGroup | str
    """A group of pods, or a range of addresses."""
    protocol: str = ""
    ports: tuple[int, int] | None = None
    """The first and the last."""


@dataclass(frozen=True, slots=True)
class Isolation(Rule):
    """A pod of this node that a policy isolates: in one direction, it has only what is allowed."""

    address: str
    direction: Direction
    allowances: tuple[Allowance, ...]

    @property
    def subject(self) -> Hashable:
        return self.address, self.direction


@dataclass(frozen=True, slots=True)
class Quarantine(Rule):
    """Closes all unknown addresses of the node while a pod that is to be isolated has none yet.

    A container can send packets before its pod's status shows its address, and a rule needs that.
    """

    direction: Direction
    known: tuple[str, ...] | None
    """The addresses that stay open. None while there is no such pod."""


@dataclass(frozen=True, slots=True)
class NoTransit(Rule):
    """Links that forward only for the pods' sake, and must not make the machine a router."""

    links: tuple[str, ...]
