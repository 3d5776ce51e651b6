"""Prefers the nodes that have the fewest pods of the same controller."""

from kubeling.model.objects import Object, controller_of
from kubeling.scheduler.nodes import Column, Mask, Nodes
from kubeling.scheduler.plugin import MAX_SCORE, Plugin


class Spreading(Plugin):
    weight = 2

    def score(self, pod: Object, nodes: Nodes, feasible: Mask) -> Column | None:
        owner = controller_of(pod)
        counts = nodes.siblings(owner["uid"]) if owner else nodes.requested("pods")
        most, fewest = counts[feasible].max(), counts[feasible].min()
        return MAX_SCORE * (most + fewest - counts) // most if most else None
