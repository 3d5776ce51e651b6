"""Holds a pod to its `nodeSelector` and its required node affinity."""

from collections.abc import Iterable

from kubeling.model.node_affinity import fits_node
from kubeling.model.objects import Object, canonical, dig
from kubeling.scheduler.nodes import Nodes
from kubeling.scheduler.plugin import Objection, Plugin


class NodeAffinity(Plugin):
    def filter(self, pod: Object, nodes: Nodes) -> Iterable[Objection]:
        spec = pod["spec"]
        demands = spec.get("nodeSelector"), dig(spec, "affinity", "nodeAffinity")
        if any(demands):
            fitting = nodes.where(("affinity", canonical(demands)), lambda n: fits_node(spec, n))
            yield "node(s) didn't match Pod's node affinity/selector", ~fitting
