"""A pod needs room for what it requests, and prefers the node that will have the most left."""

from collections.abc import Iterable

import numpy as np

from kubeling.model.objects import Object
from kubeling.model.pods import pod_requests
from kubeling.scheduler.nodes import Column, Mask, Nodes, as_integers
from kubeling.scheduler.plugin import MAX_SCORE, Objection, Plugin

_SCORED = ("cpu", "memory")


class NodeResourcesFit(Plugin):
    def filter(self, pod: Object, nodes: Nodes) -> Iterable[Objection]:
        yield "Too many pods", _free(nodes, "pods") < 1
        for resource, wanted in as_integers(pod_requests(pod["spec"])).items():
            if wanted:
                yield f"Insufficient {resource}", _free(nodes, resource) < wanted

    def score(self, pod: Object, nodes: Nodes, feasible: Mask) -> Column:
        wanted = as_integers(pod_requests(pod["spec"]))
        total = np.zeros(len(nodes), np.int64)
        for resource in _SCORED:
            left = np.maximum(_free(nodes, resource) - wanted.get(resource, 0), 0)
            total += left * MAX_SCORE // np.maximum(nodes.allocatable(resource), 1)
        return total // len(_SCORED)


def _free(nodes: Nodes, resource: str) -> Column:
    return nodes.allocatable(resource) - nodes.requested(resource)
