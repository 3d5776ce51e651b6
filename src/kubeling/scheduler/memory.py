"""What the scheduler knows that no object says. It is plain data, which a fork copies."""

from collections import OrderedDict
from typing import Any, NamedTuple

from msgspec import Struct, field

from kubeling.machinery.objects import Key
from kubeling.reconcile.plan import Update

Reservation = dict[Key, Any]
"""What each of a pod's claims is to get, such as a volume or devices."""


class Assumption(Struct):
    """A pod counts against its node from the decision on, so the next need not wait for a write."""

    node: str
    since: float
    reservations: dict[str, Reservation]
    """By plugin."""
    sent: bool = False
    """The binding has been accepted, but the informer has yet to show it."""


class Nomination(NamedTuple):
    """Pods of no higher priority leave room for the pod on this node."""

    node: str
    victims: frozenset[str] = frozenset()
    """Their UIDs. A stale cache may not yet show them as terminating."""


class ScheduledCondition(NamedTuple):
    """The PodScheduled condition that a pod is to get."""

    reason: str
    message: str


class Remedy(NamedTuple):
    """The writes that are to make room for a pod."""

    updates: tuple[Update, ...]
    node: str = ""
    victims: tuple[tuple[Key, str], ...] = ()
    """With their UIDs."""


class Unschedulable(NamedTuple):
    template: bytes
    """Equal for pods that are bound to get the same answer."""
    profile: str
    plugins: tuple[str, ...]
    message: str


class WaitingGroup(Struct):
    """Pods that wait for the same refusal to end."""

    members: OrderedDict[Key, None] = field(default_factory=OrderedDict)
    scout: Key | None = None
    """The member that is being tried on behalf of all."""


class Memory(Struct):
    assumptions: dict[Key, Assumption] = {}
    nominations: dict[Key, Nomination] = {}
    groups: dict[Unschedulable, WaitingGroup] = {}
    faults: dict[Key, int] = {}
    reports: dict[Key, ScheduledCondition] = {}
    """Those yet to be written."""
    remedies: dict[Key, Remedy] = {}
