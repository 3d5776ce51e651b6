"""What a scheduling plugin is. Plugins only decide; they make no request and read no clock.

One that gives a pod no mask, objection or score at all is not asked about the twins that follow it
at once. So one that minds a pod answers, even if for now it would treat all nodes alike.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from kubeling.client.informer import Informer
from kubeling.machinery.objects import Key, Object, key_of
from kubeling.machinery.resources import Resource
from kubeling.reconcile.plan import Update
from kubeling.scheduler.changes import Cause, ClusterEvent
from kubeling.scheduler.memory import Assumption, Reservation
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.shapes import shape_of
from kubeling.scheduler.table.table import NodeTable
from kubeling.scheduler.table.view import TableView

T = TypeVar("T")

MAX_SCORE = 100
_TELLING_METADATA = ("namespace", "labels", "ownerReferences")


class Rejected(Exception):
    """No node will do, whatever is evicted. The text says why."""


class PluginError(Exception):
    """The attempt has failed, and will be repeated after a back-off. The text says why."""


class Objection(NamedTuple):
    reason: str
    """As the pod's condition will give it."""
    nodes: Mask
    lasting: bool | Mask = True
    """Whether it would stand even if pods were evicted."""


class Applicant:
    """A pod during one attempt to place it, and then each of its twins in turn."""

    def __init__(self, pod: Object) -> None:
        self.pod = pod
        self.spec: Object = pod["spec"]
        self.shape = shape_of(pod)
        self.minded_by: set[Plugin] = set()
        self._notes: dict[Hashable, Any] = {}

    def is_twin_of(self, other: Object) -> bool:
        """Whether no built-in plugin could tell the two apart. Claims are each pod's own."""
        meta, others = self.pod["metadata"], other["metadata"]
        return (
            not (self.shape.claims or "resourceClaims" in self.spec)
            and (self.spec is other["spec"] or self.spec == other["spec"])
            and self.pod["status"] == other["status"]
            and all(meta.get(name) == others.get(name) for name in _TELLING_METADATA)
        )

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Keeps what neither a supposed eviction nor the placing of a twin can change."""
        if key not in self._notes:
            self._notes[key] = compute()
        note: T = self._notes[key]
        return note


class World(NamedTuple):
    table: NodeTable
    informers: Mapping[Resource, Informer]
    reserving: Mapping[Key, Assumption]
    """The pods on their way to being bound for which any plugin holds something."""


class Plugin:
    wakes_on: ClassVar[Collection[Cause | Resource]] = ()
    """All that can turn one of its refusals into consent."""
    gives_every_reason: ClassVar[bool] = False
    """Otherwise a node is told only the first objection that applies to it."""
    impatience: ClassVar[str] = "context deadline exceeded"
    """What a pod is told that has waited too long in `pre_bind`."""

    def __init__(self, name: str, args: Any, world: World) -> None:
        self.name, self.args, self.world = name, args, world
        self.table, self.nodes = world.table, world.table.nodes

    @property
    def patience(self) -> float:
        """For how many seconds `pre_bind` may keep a pod waiting."""
        return 600

    def may_help(self, pod: Object, change: ClusterEvent) -> bool:
        """Narrows `wakes_on` for one pod. When in doubt, it says yes."""
        return True

    def observe(self, change: ClusterEvent) -> None:
        """Hears of each change to the resources in `wakes_on`, to keep its caches current."""

    def admits(self, pod: Applicant) -> bool:
        """A pod that is not admitted waits without being told that it is unschedulable."""
        return True

    def pre_filter(self, pod: Applicant) -> Mask | None:
        """May raise Rejected, or give the only nodes that are worth filtering."""
        return None

    def filter(self, pod: Applicant, view: TableView, among: Mask) -> Iterable[Objection]:
        """What it says about nodes that are not `among` those still in the running is ignored."""
        return ()

    def post_filter(self, pod: Applicant) -> tuple[str, Sequence[Update]]:
        """For a pod that fits nowhere: a remark, and writes that may make room."""
        return "", ()

    def score(self, pod: Applicant, rows: Rows) -> Column | None:
        """From 0 to MAX_SCORE for each of the rows, or None if it does not mind the pod."""
        return None

    def reserve(self, pod: Applicant, row: int) -> Reservation:
        """What the pod takes on its node. It is held until the pod is bound, or given up."""
        return {}

    def pre_bind(self, pod: Object, node: str, reservation: Reservation) -> Sequence[Update] | None:
        """None once the informers show the reservation as a fact. Until then, the writes to make.

        It is asked again whenever a claim of the reservation changes, and raises Fault to give up.
        """
        return None

    def claims_behind(self, change: ClusterEvent) -> Iterable[Key]:
        """Those whose reservations a change may fulfil or break."""
        return map(key_of, change.objects)

    def reserving(self) -> list[tuple[Key, Reservation]]:
        """The pods on their way to being bound for which this plugin holds something."""
        assumed = self.world.reserving.items()
        return [
            (pod, a.reservations[self.name]) for pod, a in assumed if self.name in a.reservations
        ]

    def reserved(self) -> Reservation:
        return {claim: taken for _, held in self.reserving() for claim, taken in held.items()}


def node_by_node(
    among: Mask, reasons: Callable[[int], Iterable[str]], *, lasting: bool = True
) -> list[Objection]:
    """For a rule that does not fit into columns."""
    refused: dict[str, list[int]] = {}
    for row in np.flatnonzero(among).tolist():
        for reason in reasons(row):
            refused.setdefault(reason, []).append(row)
    objections = [Objection(reason, np.zeros_like(among), lasting) for reason in refused]
    for objection in objections:
        objection.nodes[refused[objection.reason]] = True
    return objections


def scaled(points: Column) -> Column:
    """So that the most points give MAX_SCORE."""
    return MAX_SCORE * points // (int(points.max()) or 1)
