"""The scheduler's cache: the cluster as the informers show it, plus the scheduler's own decisions.

A node has room for one more pod, and two are pending. The first is given the node, but the informer
will show that only after the binding cycle. So the pod is assumed to be there, and the second finds
the node full. The assumption ends when the informer shows the pod as bound, and is forgotten if the
binding fails.

A pod that has preempted others is nominated to their node. It is not in the table, but filters
count it in for other pods of no higher priority.

The cache keeps the table in step with all this, and reports each change as a cluster event.

Upstream: `Cache`, in pkg/scheduler/backend/cache, and `nominator`, in pkg/scheduler/backend/queue.
"""

from collections.abc import Callable
from typing import Any

from kubeling.client.informer import Informer
from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.objects import Key, Object, dig, key_of, name_of
from kubeling.rules.pods import is_finished, node_of
from kubeling.scheduler.cluster_events import Cause, ClusterEvent
from kubeling.scheduler.framework import PodInfo
from kubeling.scheduler.memory import Assumption, Memory, Nomination
from kubeling.scheduler.table.shapes import PodShape, shape_of
from kubeling.scheduler.table.table import NodeTable, PlacedPod
from kubeling.scheduler.table.view import WhatIf

_NODE_FACTS = (
    (Cause.NODE_LABELS, ("metadata", "labels")),
    (Cause.NODE_SPEC, ("spec",)),
    (Cause.NODE_ALLOCATABLE, ("status", "allocatable")),
    (Cause.NODE_OTHER, ("status", "images")),
)
_POD_OTHER = ClusterEvent(Cause.POD_OTHER)


class SchedulerCache:
    def __init__(self, memory: Memory, nodes: Informer, pods: Informer) -> None:
        self.table = NodeTable()
        self.assumptions, self.nominations = memory.assumptions, memory.nominations
        self.reserving = {key: each for key, each in self.assumptions.items() if each.reservations}
        """The assumed pods for which a plugin holds something. Most pods have no claims."""
        self.on_event: Callable[[ClusterEvent], None] = lambda event: None
        self._nominees: dict[Key, tuple[Object, PodShape]] = {}
        for node in nodes.all():
            self.table.put_node(name_of(node), node)
        for pod in pods.all():
            self.update_pod(None, pod)

    def update_node(self, old: Object | None, new: Object | None) -> None:
        name = name_of(new or old or {})
        if old and new:
            causes = [cause for cause, path in _NODE_FACTS if dig(old, *path) != dig(new, *path)]
        else:
            causes = [Cause.NODE_ADDED if new else Cause.NODE_REMOVED]
        if causes:
            self.table.put_node(name, new)
        elif old and new:  # no column is affected, so none is dropped
            self.table.nodes.objects[self.table.nodes.rows[name]] = new
            causes = (
                [Cause.NODE_OTHER] if _without_heartbeat(old) != _without_heartbeat(new) else []
            )
        for cause in causes:
            self.on_event(ClusterEvent(cause))

    def update_pod(self, old: Object | None, new: Object | None) -> None:
        key = key_of(new or old or {})
        if new is None or is_finished(new):
            self.forget(key)
            self.clear_nomination(key)
            self._remove(key)
        elif node := node_of(new):
            assumption = self._unassume(key)
            self._place(key, new, node)
            if assumption and assumption.node != node:
                self.on_event(ClusterEvent(Cause.RESERVATION_ENDED))
        elif key in self.assumptions:
            self._place(key, new, self.assumptions[key].node)
        elif key in self.nominations:
            self.nominate(new, self.nominations[key])

    def assume(self, pod: PodInfo, assumption: Assumption) -> None:
        """Counts a pod against the node that was chosen for it, before it is bound."""
        key = key_of(pod.pod)
        self.assumptions[key] = assumption
        if assumption.reservations:
            self.reserving[key] = assumption
        self._place(key, pod.pod, assumption.node, pod.shape)

    def forget(self, key: Key) -> None:
        """Undoes `assume`, if the pod is assumed."""
        if assumption := self._unassume(key):
            self._remove(key)
            if assumption.reservations:
                self.on_event(ClusterEvent(Cause.RESERVATION_ENDED))

    def nominate(self, pod: Object, nomination: Nomination) -> None:
        """Keeps room for a pod on a node, in place of any that was kept for it before."""
        key, shape = key_of(pod), shape_of(pod)
        before = self.nominations.pop(key, None)
        _, old_shape = self._nominees.pop(key, (None, None))
        self.nominations[key] = nomination
        self._nominees[key] = pod, shape
        if before and old_shape and (before.node, old_shape.key) != (nomination.node, shape.key):
            self.on_event(ClusterEvent(Cause.POD_LEFT, (old_shape,)))

    def clear_nomination(self, key: Key) -> None:
        """Gives up the room that was kept for a pod, which to others is as if it had left."""
        self.nominations.pop(key, None)
        _, shape = self._nominees.pop(key, (None, None))
        if shape:
            self.on_event(ClusterEvent(Cause.POD_LEFT, (shape,)))

    def nominees_ahead_of(self, pod: PodInfo) -> WhatIf | None:
        """The nominated pods for which this pod must leave room, if there are any."""
        if not self._nominees:
            return None
        own, rows = key_of(pod.pod), self.table.nodes.rows
        nominees = [
            PlacedPod(other, shape, rows[node])
            for key, (other, shape) in self._nominees.items()
            if shape.priority >= pod.shape.priority
            and key != own
            and (node := self.nominations[key].node) in rows
        ]
        return WhatIf(nominees, 1) if nominees else None

    def outranked_on(self, node: str, priority: int) -> list[Key]:
        """The pods of lower priority that are nominated to a node."""
        return sorted(
            key
            for key, (_, shape) in self._nominees.items()
            if shape.priority < priority and self.nominations[key].node == node
        )

    def _unassume(self, key: Key) -> Assumption | None:
        self.reserving.pop(key, None)
        return self.assumptions.pop(key, None)

    def _place(self, key: Key, pod: Object, node: str, shape: PodShape | None = None) -> None:
        known = self.table.pods.get(key)
        if known and self.table.nodes.names[known.row] != node:
            self._remove(key)
            known = None
        if key in self.nominations:
            if self.nominations[key].node == node:  # it takes the room that was kept for it
                self._nominees.pop(key, None)
            self.clear_nomination(key)
        if known and _mutable(known.pod) == _mutable(pod):  # true of most updates, and quick
            shape = known.shape
        shape = shape or shape_of(pod)
        if known and known.shape.key == shape.key:
            known.pod = pod
            self.on_event(_POD_OTHER)
            return
        self.table.place(pod, shape, node)
        if known:
            self.on_event(ClusterEvent(Cause.POD_CHANGED, (known.shape, shape)))
        else:
            self.on_event(ClusterEvent(Cause.POD_PLACED, (shape,)))

    def _remove(self, key: Key) -> None:
        if known := self.table.pods.get(key):
            self.table.remove(key)
            self.on_event(ClusterEvent(Cause.POD_LEFT, (known.shape,)))


def _mutable(pod: Object) -> tuple[Any, ...]:
    """All of a shape that can change while its pod lives."""
    meta, spec, status = pod["metadata"], pod["spec"], pod["status"]
    return (
        (meta.get("labels"), "deletionTimestamp" in meta),
        (spec["containers"], spec.get("initContainers")),
        (status.get("containerStatuses"), status.get("initContainerStatuses")),
        find_condition(conditions_of(pod), "PodResizePending"),
    )


def _without_heartbeat(node: Object) -> tuple[Any, ...]:
    """A node's metadata and status, less what changes with every heartbeat."""
    states = [each | {"lastHeartbeatTime": None} for each in conditions_of(node)]
    bookkeeping = {"resourceVersion": None, "managedFields": None}
    return node["metadata"] | bookkeeping, node["status"] | {"conditions": states}
