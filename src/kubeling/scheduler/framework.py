"""The scheduling framework: what a plugin is, and what it is given.

A plugin overrides the methods of `Plugin` for the extension points that it serves. A pod meets them
in this order: `pre_enqueue`, `pre_filter`, `filter`, `score`, `reserve` and `pre_bind`, or
`post_filter` if no node passed the filters. Plugins only decide: they make no request and read no
clock, and even `pre_bind` returns its writes instead of making them.

A plugin that gives a pod no mask, rejection or score at all is not asked about the twins that
follow it (see `cycle.py`). So if a twin could get another answer, the plugin must answer the first
pod too, even with a rejection of no nodes.

Upstream: the plugin interfaces, in pkg/scheduler/framework/interface.go.
Differs: `filter` and `score` take all nodes at once, so there is no `PreScore` or `NormalizeScore`.
A reservation is data that the cache drops, so there is no `Unreserve`.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from kubeling.client.informer import Informer
from kubeling.machinery.objects import Key, Object, key_of
from kubeling.machinery.resources import Resource
from kubeling.reconcile.plan import Update
from kubeling.scheduler.cluster_events import Cause, ClusterEvent
from kubeling.scheduler.memory import Assumption, Reservation
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.shapes import shape_of
from kubeling.scheduler.table.table import NodeTable
from kubeling.scheduler.table.view import TableView

T = TypeVar("T")
Informers = Mapping[Resource, Informer]

MAX_SCORE = 100
_RELEVANT_METADATA = ("namespace", "labels", "ownerReferences")


class Unresolvable(Exception):
    """No node will do, whatever is evicted, as when a claim is missing. The text says why."""


class PluginError(Exception):
    """A cycle has failed, and will be repeated after a back-off. The text says why."""


class Rejection(NamedTuple):
    """A filter's reason against some nodes."""

    reason: str
    """The words for the pod's condition, such as "Insufficient cpu"."""
    nodes: Mask
    unresolvable: bool | Mask = True
    """Whether it would stand even if pods were evicted. Preemption skips such nodes."""


class PodInfo:
    """The pod of a scheduling cycle, with what the plugins have worked out about it."""

    def __init__(self, pod: Object) -> None:
        self.pod = pod
        self.spec: Object = pod["spec"]
        self.shape = shape_of(pod)
        self.relevant_plugins: set[Plugin] = set()
        """Those that have had something to say about the pod, which its twins must ask too."""
        self._state: dict[Hashable, Any] = {}

    def is_twin_of(self, other: Object) -> bool:
        """Whether no built-in plugin could tell the two apart. Claims are each pod's own."""
        meta, others = self.pod["metadata"], other["metadata"]
        return (
            not (self.shape.claims or "resourceClaims" in self.spec)
            and (self.spec is other["spec"] or self.spec == other["spec"])
            and self.pod["status"] == other["status"]
            and all(meta.get(name) == others.get(name) for name in _RELEVANT_METADATA)
        )

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Computes a value once in a cycle, as upstream's `CycleState` allows.

        It must be one that neither a dry run of preemption nor the placing of a twin can change.
        """
        if key not in self._state:
            self._state[key] = compute()
        value: T = self._state[key]
        return value


class Handle(NamedTuple):
    """All that a plugin may read."""

    table: NodeTable
    informers: Informers
    reserving: Mapping[Key, Assumption]
    """The pods on their way to being bound for which any plugin holds something."""


class Plugin:
    """The base of all plugins. Each method's default is to have no opinion."""

    events_to_register: ClassVar[Collection[Cause | Resource]] = ()
    """Every cluster event after which it might accept a pod that it has rejected.

    There is no periodic retry, so one that is missing here leaves pods waiting for good.
    """
    gives_every_reason: ClassVar[bool] = False
    """Whether a node counts under all rejections that apply to it, or only under the first."""
    timeout_message: ClassVar[str] = "context deadline exceeded"
    """What a pod is told that has waited too long in `pre_bind`."""

    def __init__(self, name: str, args: Any, handle: Handle) -> None:
        self.name, self.args = name, args
        self.table, self.informers, self._reserving = handle
        self.nodes = self.table.nodes

    @property
    def pre_bind_timeout(self) -> float:
        """For how many seconds `pre_bind` may keep a pod waiting."""
        return 600

    def queueing_hint(self, pod: Object, event: ClusterEvent) -> bool:
        """Whether a registered event may help this rejected pod. When in doubt, it says yes."""
        return True

    def observe(self, event: ClusterEvent) -> None:
        """Hears of each change to the resources that it has registered, to update its caches."""

    def pre_enqueue(self, pod: PodInfo) -> bool:
        """Whether the pod may be tried. If not, it waits without being called unschedulable."""
        return True

    def pre_filter(self, pod: PodInfo) -> Mask | None:
        """May raise Unresolvable, or return the only nodes that are worth filtering."""
        return None

    def filter(self, pod: PodInfo, view: TableView, among: Mask) -> Iterable[Rejection]:
        """Rules nodes out. What it says of those not `among` the feasible ones is ignored.

        Preemption runs it on a view that lacks the victims, so it counts pods through `view`.
        """
        return ()

    def post_filter(self, pod: PodInfo) -> tuple[str, Sequence[Update]]:
        """For a pod that fits nowhere, returns a remark and writes that may make room."""
        return "", ()

    def score(self, pod: PodInfo, rows: Rows) -> Column | None:
        """From 0 to MAX_SCORE for each of the rows, or None if it has no preference."""
        return None

    def reserve(self, pod: PodInfo, row: int) -> Reservation:
        """What the pod takes on its node. It is held until the pod is bound, or given up."""
        return {}

    def pre_bind(self, pod: Object, node: str, reservation: Reservation) -> Sequence[Update] | None:
        """The writes that make a reservation a fact, or None once the informers show it as one.

        It is asked again whenever a claim of the reservation changes, and raises PluginError to
        give up.
        """
        return None

    def claims_behind(self, event: ClusterEvent) -> Iterable[Key]:
        """The claims whose reservations an event may fulfil or break."""
        return map(key_of, event.objects)

    def reserving(self) -> list[tuple[Key, Reservation]]:
        """The pods on their way to being bound for which this plugin holds something."""
        name, assumed = self.name, self._reserving.items()
        return [
            (pod, each.reservations[name]) for pod, each in assumed if name in each.reservations
        ]

    def reserved(self) -> Reservation:
        """All that this plugin holds for assumed pods, by claim."""
        return {claim: taken for _, held in self.reserving() for claim, taken in held.items()}


def node_by_node(
    among: Mask, reasons: Callable[[int], Iterable[str]], *, unresolvable: bool = True
) -> list[Rejection]:
    """Makes rejections from a function of one row, for a rule that does not fit into columns."""
    rejected: dict[str, list[int]] = {}
    for row in np.flatnonzero(among).tolist():
        for reason in reasons(row):
            rejected.setdefault(reason, []).append(row)
    rejections = [Rejection(reason, np.zeros_like(among), unresolvable) for reason in rejected]
    for rejection in rejections:
        rejection.nodes[rejected[rejection.reason]] = True
    return rejections


def scaled(points: Column) -> Column:
    """Scales points so that the highest becomes MAX_SCORE."""
    return MAX_SCORE * points // (int(points.max()) or 1)
