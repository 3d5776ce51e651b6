"""Keeps pods off nodes that are cordoned, or whose taints they do not tolerate."""

from collections.abc import Iterable

from kubeling.machinery.objects import Object, canonical
from kubeling.rules.taints import is_tolerated
from kubeling.scheduler.changes import Cause
from kubeling.scheduler.plugin import MAX_SCORE, Applicant, Objection, Plugin, scaled
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.nodes import Nodes
from kubeling.scheduler.table.view import TableView

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_FIELDS = ("key", "value", "effect")


class NodeUnschedulable(Plugin):
    wakes_on = (Cause.NODE_SPEC,)

    def filter(self, pod: Applicant, view: TableView, among: Mask) -> Iterable[Objection]:
        cordoned = self.nodes.derive("cordoned", self._cordoned)
        if cordoned is not None and not is_tolerated(_CORDON, pod.spec.get("tolerations", ())):
            yield Objection("node(s) were unschedulable", cordoned)

    def _cordoned(self) -> Mask | None:
        facet = self.nodes.facet("cordoned", lambda node: node["spec"].get("unschedulable"))
        cordoned = facet.where(bool)
        return cordoned if cordoned.any() else None


class TaintToleration(Plugin):
    wakes_on = (Cause.NODE_SPEC,)

    def filter(self, pod: Applicant, view: TableView, among: Mask) -> Iterable[Objection]:
        if (refused := repelling(self.nodes, pod.spec)) is not None:
            yield Objection("node(s) had untolerated taint(s)", refused)

    def score(self, pod: Applicant, rows: Rows) -> Column | None:
        counts = _untolerated(self.nodes, pod.spec, ("PreferNoSchedule",))
        return None if counts is None else MAX_SCORE - scaled(counts[rows])


def repelling(nodes: Nodes, pod_spec: Object) -> Mask | None:
    counts = _untolerated(nodes, pod_spec, ("NoSchedule", "NoExecute"))
    return None if counts is None else counts > 0


def _untolerated(nodes: Nodes, pod_spec: Object, effects: tuple[str, ...]) -> Column | None:
    """None if no node has any."""
    tolerations = pod_spec.get("tolerations", ())

    def count(taints: Iterable[Iterable[tuple[str, str]]]) -> int:
        relevant = (taint for taint in map(dict, taints) if taint["effect"] in effects)
        return sum(not is_tolerated(taint, tolerations) for taint in relevant)

    def counts() -> Column | None:
        column = nodes.facet("taints", _taints).map(count)
        return column if column.any() else None

    return nodes.derive(("untolerated", effects, canonical(tolerations)), counts)


def _taints(node: Object) -> tuple[tuple[tuple[str, str], ...], ...]:
    taints = node["spec"].get("taints", ())
    return tuple(tuple((name, each[name]) for name in _FIELDS if name in each) for each in taints)
