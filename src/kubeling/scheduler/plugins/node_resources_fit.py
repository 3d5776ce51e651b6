"""NodeResourcesFit: a pod needs room for what it requests.

A node offers 4 CPUs, and its pods request 3. A pod that requests 2 does not fit there, however idle
the others are: only requests count, never measured use. Among the nodes that have room, the default
strategy, LeastAllocated, prefers the emptiest. MostAllocated packs pods together, and
RequestedToCapacityRatio follows a curve from the configuration.

Pods that request nothing would leave a node's score unchanged, and all pile up on one node. So for
scoring, each container counts as requesting a little (`non_zero_requests`).

Upstream: `Fit`, in pkg/scheduler/framework/plugins/noderesources.
Differs: a node's score is kept for pods with the same requests, until its row changes.
"""

from collections.abc import Iterable
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import ClassVar

import numpy as np

from kubeling.machinery.names import is_extended_resource
from kubeling.machinery.objects import Object
from kubeling.scheduler.cluster_events import Cause, ClusterEvent
from kubeling.scheduler.framework import MAX_SCORE, PodInfo, Rejection
from kubeling.scheduler.plugins.shared.scorer import Numbers, ResourceScorer, Usage, at_least_one
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.shapes import PodShape, non_zero_requests
from kubeling.scheduler.table.view import TableView

_SHAPE_SCALE = 10  # a configured shape scores from 0 to 10


class NodeResourcesFit(ResourceScorer):
    events_to_register = (Cause.POD_LEFT, Cause.POD_CHANGED, Cause.NODE_ALLOCATABLE)
    gives_every_reason = True
    _tallies: ClassVar = {name: ("non-zero", name) for name in ("cpu", "memory")}

    def queueing_hint(self, pod: Object, event: ClusterEvent) -> bool:
        if event.cause is not Cause.POD_CHANGED:
            return True
        before, after = event.shapes
        return before.requests != after.requests

    def filter(self, pod: PodInfo, view: TableView, among: Mask) -> Iterable[Rejection]:
        full = view.count("pods") >= self.nodes.allocatable("pods")
        yield Rejection("Too many pods", full, unresolvable=False)
        for resource, wanted in pod.shape.requests.items():
            if wanted and not self._ignores(resource):
                limits = partial(self._limits, resource, wanted)
                most, too_small = self.nodes.derive(("limits", resource, wanted), limits)
                yield Rejection(f"Insufficient {resource}", view.count(resource) > most, too_small)

    def score(self, pod: PodInfo, rows: Rows) -> Column:
        return self._tracked(_container_requests(pod.shape), rows)

    def _limits(self, resource: str, wanted: int) -> tuple[Column, Mask]:
        """For each node: the most that other pods may hold, and whether it is too small anyway."""
        most = self.nodes.allocatable(resource) - wanted
        return most, most < 0

    def _ignores(self, resource: str) -> bool:
        group, args = resource.partition("/")[0], self.args
        listed = resource in args.ignored_resources or group in args.ignored_resource_groups
        return listed and is_extended_resource(resource)

    def _formula(self, usage: Usage) -> Numbers:
        strategy = self.args.scoring_strategy.type
        total = weights = 0
        for weight, used, capacity in usage:
            share = capacity - used if strategy == "LeastAllocated" else used
            score = share * MAX_SCORE // at_least_one(capacity)
            counts = capacity > 0  # a resource that the node lacks is left out of the average
            if strategy == "RequestedToCapacityRatio":
                score = self._curve[score] * counts
                counts = score > 0
            total, weights = total + weight * score, weights + weight * counts
        weights = at_least_one(weights)
        if strategy == "RequestedToCapacityRatio":
            return (2 * total + weights) // (2 * weights)  # rounded to the nearest
        return total // weights

    @cached_property
    def _curve(self) -> Column:
        """The score at each percentage of use."""
        shape = self.args.scoring_strategy.requested_to_capacity_ratio.shape
        points = [(point.utilization, point.score * _SHAPE_SCALE) for point in shape]
        curve = np.full(101, points[0][1], np.int64)
        for (x0, y0), (x1, y1) in pairwise(points):
            curve[x0:x1] = [y0 + int((y1 - y0) * (x - x0) / (x1 - x0)) for x in range(x0, x1)]
        curve[points[-1][0] :] = points[-1][1]
        return curve


@lru_cache(maxsize=256)
def _container_requests(shape: PodShape) -> dict[str, int]:
    """Kubernetes scores a new pod by its containers, even if it has requests of its own."""
    if shape.spec["resources"]:
        return non_zero_requests(shape.spec | {"resources": None})
    return shape.non_zero_requests
