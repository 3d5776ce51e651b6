"""NodeUnschedulable: keeps new pods off cordoned nodes.

`kubectl cordon` sets a Node's `spec.unschedulable`. A controller then adds a matching taint, but a
pod could be placed in between, so this filter reads the field itself. A pod that tolerates that
taint passes, as those of a DaemonSet do.

Upstream: `NodeUnschedulable`, in pkg/scheduler/framework/plugins/nodeunschedulable.
Differs: the cordoned nodes are one column, which is kept until a node changes.
"""

from collections.abc import Iterable

from kubeling.rules.taints import is_tolerated
from kubeling.scheduler.cluster_events import Cause
from kubeling.scheduler.framework import Plugin, PodInfo, Rejection
from kubeling.scheduler.table.columns import Mask
from kubeling.scheduler.table.view import TableView

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


class NodeUnschedulable(Plugin):
    events_to_register = (Cause.NODE_SPEC,)

    def filter(self, pod: PodInfo, view: TableView, among: Mask) -> Iterable[Rejection]:
        cordoned = self.nodes.derive("cordoned", self._cordoned)
        if cordoned is not None and not is_tolerated(_CORDON, pod.spec.get("tolerations", ())):
            yield Rejection("node(s) were unschedulable", cordoned)

    def _cordoned(self) -> Mask | None:
        """None if no node is cordoned, so that a pod's twins can skip this plugin."""
        facet = self.nodes.facet("cordoned", lambda node: node["spec"].get("unschedulable"))
        cordoned = facet.where(bool)
        return cordoned if cordoned.any() else None
