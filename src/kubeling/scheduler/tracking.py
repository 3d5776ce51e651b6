"""Keeps the table in step with the informers and with our own decisions, and tells what changed."""

from collections.abc import Callable
from typing import Any

from kubeling.client.informer import Informer
from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.objects import Key, Object, dig, key_of, name_of
from kubeling.rules.pods import is_finished, node_of
from kubeling.scheduler.changes import Cause, ClusterEvent
from kubeling.scheduler.memory import Assumption, Memory, Nomination
from kubeling.scheduler.plugin import Applicant
from kubeling.scheduler.table.shapes import PodShape, shape_of
from kubeling.scheduler.table.table import NodeTable, Resident
from kubeling.scheduler.table.view import Supposition

_NODE_FACTS = (
    (Cause.NODE_LABELS, ("metadata", "labels")),
    (Cause.NODE_SPEC, ("spec",)),
    (Cause.NODE_ALLOCATABLE, ("status", "allocatable")),
    (Cause.NODE_OTHER, ("status", "images")),
)
_POD_OTHER = ClusterEvent(Cause.POD_OTHER)


class Tracker:
    def __init__(self, memory: Memory, nodes: Informer, pods: Informer) -> None:
        self.table = NodeTable()
        self.assumptions, self.nominations = memory.assumptions, memory.nominations
        self.reserving = {key: each for key, each in self.assumptions.items() if each.reservations}
        self.on_change: Callable[[ClusterEvent], None] = lambda change: None
        self._nominees: dict[Key, tuple[Object, PodShape]] = {}
        for node in nodes.all():
            self.table.put_node(name_of(node), node)
        for pod in pods.all():
            self.see_pod(None, pod)

    def see_node(self, old: Object | None, new: Object | None) -> None:
        name = name_of(new or old or {})
        if old and new:
            causes = [cause for cause, path in _NODE_FACTS if dig(old, *path) != dig(new, *path)]
        else:
            causes = [Cause.NODE_ADDED if new else Cause.NODE_REMOVED]
        if causes:
            self.table.put_node(name, new)
        elif old and new:
            self.table.nodes.objects[self.table.nodes.rows[name]] = new
            causes = [Cause.NODE_OTHER] if _lesser_facts(old) != _lesser_facts(new) else []
        for cause in causes:
            self.on_change(ClusterEvent(cause))

    def see_pod(self, old: Object | None, new: Object | None) -> None:
        key = key_of(new or old or {})
        if new is None or is_finished(new):
            self.forget(key)
            self.nominate(key, None)
            self._vacate(key)
        elif node := node_of(new):
            assumption = self._unassume(key)
            self._occupy(key, new, node)
            if assumption and assumption.node != node:
                self.on_change(ClusterEvent(Cause.RESERVATION_ENDED))
        elif key in self.assumptions:
            self._occupy(key, new, self.assumptions[key].node)
        elif key in self.nominations:
            self.nominate(key, (new, self.nominations[key]))

    def assume(self, pod: Applicant, assumption: Assumption) -> None:
        key = key_of(pod.pod)
        self.assumptions[key] = assumption
        if assumption.reservations:
            self.reserving[key] = assumption
        self._occupy(key, pod.pod, assumption.node, pod.shape)

    def forget(self, key: Key) -> None:
        if assumption := self._unassume(key):
            self._vacate(key)
            if assumption.reservations:
                self.on_change(ClusterEvent(Cause.RESERVATION_ENDED))

    def nominate(self, key: Key, wish: tuple[Object, Nomination] | None) -> None:
        before, known = self.nominations.pop(key, None), self._nominees.pop(key, None)
        if wish:
            pod, self.nominations[key] = wish
            self._nominees[key] = pod, shape_of(pod)
        if before and known:
            same_place = wish and wish[1].node == before.node
            if not (same_place and self._nominees[key][1].key == known[1].key):
                self.on_change(ClusterEvent(Cause.POD_LEFT, (known[1],)))

    def nominees_ahead_of(self, pod: Applicant) -> Supposition | None:
        if not self._nominees:
            return None
        own, rows = key_of(pod.pod), self.table.nodes.rows
        nominees = [
            Resident(other, shape, rows[node])
            for key, (other, shape) in self._nominees.items()
            if shape.priority >= pod.shape.priority
            and key != own
            and (node := self.nominations[key].node) in rows
        ]
        return Supposition(nominees, 1) if nominees else None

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

    def _occupy(self, key: Key, pod: Object, node: str, shape: PodShape | None = None) -> None:
        known = self.table.residents.get(key)
        if known and self.table.nodes.names[known.row] != node:
            self._vacate(key)
            known = None
        if key in self.nominations:
            if self.nominations[key].node == node:  # it takes the room that was kept for it
                self._nominees.pop(key, None)
            self.nominate(key, None)
        shape = known.shape if known and _same_shape(known.pod, pod) else shape or shape_of(pod)
        if known and known.shape.key == shape.key:
            known.pod = pod
            self.on_change(_POD_OTHER)
            return
        self.table.place(pod, shape, node)
        if known:
            self.on_change(ClusterEvent(Cause.POD_CHANGED, (known.shape, shape)))
        else:
            self.on_change(ClusterEvent(Cause.POD_PLACED, (shape,)))

    def _vacate(self, key: Key) -> None:
        if known := self.table.residents.get(key):
            self.table.remove(key)
            self.on_change(ClusterEvent(Cause.POD_LEFT, (known.shape,)))


def _same_shape(old: Object, new: Object) -> bool:
    """A quick test that most updates pass. It may miss, but it is never wrong."""
    return _mutable(old) == _mutable(new)


def _mutable(pod: Object) -> tuple[Any, ...]:
    """All of a shape that can change while its pod lives."""
    meta, spec, status = pod["metadata"], pod["spec"], pod["status"]
    return (
        (meta.get("labels"), "deletionTimestamp" in meta),
        (spec["containers"], spec.get("initContainers")),
        (status.get("containerStatuses"), status.get("initContainerStatuses")),
        find_condition(conditions_of(pod), "PodResizePending"),
    )


def _lesser_facts(node: Object) -> tuple[Any, ...]:
    states = [each | {"lastHeartbeatTime": None} for each in conditions_of(node)]
    bookkeeping = {"resourceVersion": None, "managedFields": None}
    return node["metadata"] | bookkeeping, node["status"] | {"conditions": states}
