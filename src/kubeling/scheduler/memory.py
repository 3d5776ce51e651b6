"""What the scheduler knows that no object says. It is plain data, so that a fork can copy it.

A restart loses it, and that is safe: a pod that was only assumed is still pending, and is scheduled
again.
"""

from collections import OrderedDict
from typing import Any, NamedTuple

from msgspec import Struct, field

from kubeling.machinery.objects import Key
from kubeling.reconcile.plan import Update

Reservation = dict[Key, Any]
"""What each of a pod's claims is to get, such as a volume or devices."""


class Assumption(Struct):
    """The node that has been chosen for a pod whose binding the informer does not show yet."""

    node: str
    since: float
    reservations: dict[str, Reservation]
    """By the name of the plugin that holds them."""
    sent: bool = False
    """The binding has been accepted, but the informer has yet to show it."""


class Nomination(NamedTuple):
    """A node on which room is being made for a pod. Pods of no higher priority leave it free."""

    node: str
    victims: frozenset[str] = frozenset()
    """The UIDs of the preempted pods. A stale informer may not yet show them as terminating."""


class ScheduledCondition(NamedTuple):
    """The PodScheduled condition that a pod is to get."""

    reason: str
    message: str


class Preemption(NamedTuple):
    """The writes that are to make room for a pod."""

    updates: tuple[Update, ...]
    """Those of other `postFilter` plugins than DefaultPreemption."""
    node: str = ""
    victims: tuple[tuple[Key, str], ...] = ()
    """The key and the UID of each."""


class Diagnosis(NamedTuple):
    """Why a pod is unschedulable. Pods with the same diagnosis form a group."""

    template: bytes
    """Equal for pods that are bound to get the same answer."""
    profile: str
    plugins: tuple[str, ...]
    message: str


class UnschedulableGroup(Struct):
    members: OrderedDict[Key, None] = field(default_factory=OrderedDict)
    representative: Key | None = None
    """The member that is being tried on behalf of all."""


class Memory(Struct):
    assumptions: dict[Key, Assumption] = {}
    nominations: dict[Key, Nomination] = {}
    unschedulable: dict[Diagnosis, UnschedulableGroup] = {}
    failures: dict[Key, int] = {}
    """How often each pod has backed off."""
    conditions: dict[Key, ScheduledCondition] = {}
    """Those yet to be written."""
    preemptions: dict[Key, Preemption] = {}
    """Those yet to be carried out."""
