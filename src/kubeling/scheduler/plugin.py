"""What a scheduling plugin is."""

from collections.abc import Iterable

from kubeling.model.objects import Object
from kubeling.scheduler.nodes import Column, Mask, Nodes

MAX_SCORE = 100

Objection = tuple[str, Mask]
"""A reason as the pod's condition will give it, and the nodes to which it applies."""


class Plugin:
    weight = 1

    def filter(self, pod: Object, nodes: Nodes) -> Iterable[Objection]:
        return ()

    def score(self, pod: Object, nodes: Nodes, feasible: Mask) -> Column | None:
        """From 0 to MAX_SCORE for each node, or None for no preference."""
        return None
