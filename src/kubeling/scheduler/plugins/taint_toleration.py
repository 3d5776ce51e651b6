"""TaintToleration: keeps pods off nodes whose taints they do not tolerate.

A node with GPUs is tainted `gpu:NoSchedule`, so that only pods that tolerate this take its room.
`NoSchedule` and `NoExecute` rule a node out. `PreferNoSchedule` only lowers its score: the more
such taints a pod does not tolerate there, the lower.

This plugin never removes a pod that is already on a node. The taint eviction controller does that,
for `NoExecute`.

Upstream: `TaintToleration`, in pkg/scheduler/framework/plugins/tainttoleration.
Differs: tolerations are matched once for each distinct list of taints, instead of once for each
node.
"""

from collections.abc import Iterable

from kubeling.machinery.objects import Object, canonical
from kubeling.rules.taints import is_tolerated
from kubeling.scheduler.cluster_events import Cause
from kubeling.scheduler.framework import MAX_SCORE, Plugin, PodInfo, Rejection, scaled
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.nodes import Nodes
from kubeling.scheduler.table.view import TableView

_FIELDS = ("key", "value", "effect")


class TaintToleration(Plugin):
    events_to_register = (Cause.NODE_SPEC,)

    def filter(self, pod: PodInfo, view: TableView, among: Mask) -> Iterable[Rejection]:
        if (refused := closed_by_taints(self.nodes, pod.spec)) is not None:
            yield Rejection("node(s) had untolerated taint(s)", refused)

    def score(self, pod: PodInfo, rows: Rows) -> Column | None:
        counts = _untolerated(self.nodes, pod.spec, ("PreferNoSchedule",))
        return None if counts is None else MAX_SCORE - scaled(counts[rows])


def closed_by_taints(nodes: Nodes, pod_spec: Object) -> Mask | None:
    """The nodes that a taint closes to the pod, or None if there are none."""
    counts = _untolerated(nodes, pod_spec, ("NoSchedule", "NoExecute"))
    return None if counts is None else counts > 0


def _untolerated(nodes: Nodes, pod_spec: Object, effects: tuple[str, ...]) -> Column | None:
    """For each node, how many such taints the pod does not tolerate. None if all counts are 0."""
    tolerations = pod_spec.get("tolerations", ())

    def count(taints: Iterable[Iterable[tuple[str, str]]]) -> int:
        relevant = (taint for taint in map(dict, taints) if taint["effect"] in effects)
        return sum(not is_tolerated(taint, tolerations) for taint in relevant)

    def counts() -> Column | None:
        column = nodes.facet("taints", _taints).map(count)
        return column if column.any() else None

    return nodes.derive(("untolerated", effects, canonical(tolerations)), counts)


def _taints(node: Object) -> tuple[tuple[tuple[str, str], ...], ...]:
    """A node's taints in a hashable form, without the time at which each was added."""
    taints = node["spec"].get("taints", ())
    return tuple(tuple((name, each[name]) for name in _FIELDS if name in each) for each in taints)
