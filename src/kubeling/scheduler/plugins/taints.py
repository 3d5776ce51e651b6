"""Keeps pods off nodes that are cordoned, or whose taints they do not tolerate."""

from collections.abc import Iterable

import numpy as np

from kubeling.model.objects import Object, canonical
from kubeling.model.taints import is_tolerated
from kubeling.scheduler.nodes import Nodes
from kubeling.scheduler.plugin import Objection, Plugin

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


class NodeUnschedulable(Plugin):
    def filter(self, pod: Object, nodes: Nodes) -> Iterable[Objection]:
        if not is_tolerated(_CORDON, pod["spec"].get("tolerations", ())):
            cordoned = nodes.where("cordoned", lambda node: "unschedulable" in node["spec"])
            yield "node(s) were unschedulable", cordoned


class TaintToleration(Plugin):
    def filter(self, pod: Object, nodes: Nodes) -> Iterable[Objection]:
        tolerations = pod["spec"].get("tolerations", ())

        def objection(node: Object) -> str:
            for taint in node["spec"].get("taints", ()):
                if taint["effect"] != "PreferNoSchedule" and not is_tolerated(taint, tolerations):
                    shown = f"{taint['key']}: {taint.get('value', '')}"
                    return f"node(s) had untolerated taint {{{shown}}}"
            return ""

        def objections() -> list[Objection]:
            reasons = np.array(list(map(objection, nodes.objects)))
            return [(str(reason), reasons == reason) for reason in np.unique(reasons) if reason]

        return nodes.derive(("taints", canonical(tolerations)), objections)
