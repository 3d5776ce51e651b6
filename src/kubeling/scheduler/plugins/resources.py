"""A pod needs room for what it requests. Among such nodes, how full they are decides."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache, partial
from itertools import pairwise

import numpy as np

from kubeling.model.names import is_extended_resource
from kubeling.model.objects import Object
from kubeling.scheduler.changes import Cause, Change
from kubeling.scheduler.plugin import MAX_SCORE, Applicant, Objection, Plugin
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.shapes import Shape, supposed_requests
from kubeling.scheduler.table.view import View

_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")
_SHAPE_SCALE = 10


class _Scorer(Plugin):
    """Its score depends only on the pod's requests and on the node's own row."""

    def _score(self, wanted: Mapping[str, int], rows: Rows) -> Column:
        raise NotImplementedError

    def _tracked(self, wanted: Mapping[str, int], rows: Rows) -> Column:
        return self.table.track((self, *wanted.items()), partial(self._score, wanted))[rows]

    def _usage(
        self, wanted: Mapping[str, int], rows: Rows, *, supposed: bool
    ) -> Iterator[tuple[int, Column, Column]]:
        """The weight, the use with this pod, and the capacity. A GPU counts only if wanted."""
        for resource in self.args.scored:
            name = resource.name
            if name in _ALWAYS_SCORED or wanted.get(name):
                mark = ("supposed", name) if supposed and name in ("cpu", "memory") else name
                used = self.table.tallies.column(mark)[rows] + wanted.get(name, 0)
                yield resource.weight or 1, used, self.nodes.allocatable(name)[rows]


class NodeResourcesFit(_Scorer):
    wakes_on = (Cause.POD_LEFT, Cause.POD_CHANGED, Cause.NODE_ALLOCATABLE)
    gives_every_reason = True

    def may_help(self, pod: Object, change: Change) -> bool:
        shapes = change.shapes
        return change.cause is not Cause.POD_CHANGED or shapes[0].requests != shapes[1].requests

    def filter(self, pod: Applicant, view: View, among: Mask) -> Iterable[Objection]:
        yield Objection(
            "Too many pods", view.count("pods") >= self.nodes.allocatable("pods"), False
        )
        for resource, wanted in pod.shape.requests.items():
            if wanted and not self._ignores(resource):
                limits = partial(self._limits, resource, wanted)
                most, too_small = self.nodes.derive(("limits", resource, wanted), limits)
                yield Objection(f"Insufficient {resource}", view.count(resource) > most, too_small)

    def score(self, pod: Applicant, rows: Rows) -> Column:
        return self._tracked(_container_requests(pod.shape), rows)

    def _limits(self, resource: str, wanted: int) -> tuple[Column, Mask]:
        """The most that other pods may hold, and where even nothing is too much."""
        most = self.nodes.allocatable(resource) - wanted
        return most, most < 0

    def _ignores(self, resource: str) -> bool:
        group = resource.partition("/")[0]
        listed = (
            resource in self.args.ignored_resources or group in self.args.ignored_resource_groups
        )
        return listed and is_extended_resource(resource)

    def _score(self, wanted: Mapping[str, int], rows: Rows) -> Column:
        strategy = self.args.scoring_strategy.type
        total, weights = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
        for weight, used, capacity in self._usage(wanted, rows, supposed=True):
            used, counts = np.minimum(used, capacity), capacity > 0
            share = capacity - used if strategy == "LeastAllocated" else used
            scores = share * MAX_SCORE // np.maximum(capacity, 1)
            if strategy == "RequestedToCapacityRatio":
                scores = self._curve[scores] * counts
                counts = scores > 0
            total += weight * scores
            weights += weight * counts
        weights = np.maximum(weights, 1)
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


class NodeResourcesBalancedAllocation(_Scorer):
    """Prefers the node on which the resources will be used in the most equal shares."""

    def score(self, pod: Applicant, rows: Rows) -> Column | None:
        wanted = pod.shape.requests
        # A pod that asks for nothing changes no balance, so all such pods would go to one node.
        if not any(wanted.get(resource.name) for resource in self.args.scored):
            return None
        return self._tracked(wanted, rows)

    def _score(self, wanted: Mapping[str, int], rows: Rows) -> Column:
        _, used, capacities = zip(*self._usage(wanted, rows, supposed=False), strict=True)
        capacity = np.array(capacities)
        offered = capacity > 0
        shares = np.minimum(used, capacity) / np.maximum(capacity, 1)
        if len(shares) == 2:
            deviation = abs(shares[0] - shares[1]) / 2 * (offered[0] & offered[1])
        else:
            count = np.maximum(offered.sum(0), 1)
            distances = (shares - shares.sum(0) / count) * offered
            spread = shares.max(0) - np.where(offered, shares, 1).min(0)
            deviation = np.where(count == 2, spread / 2, np.sqrt((distances**2).sum(0) / count))
        scores: Column = ((1 - deviation) * MAX_SCORE).astype(np.int64)
        return scores


@lru_cache(maxsize=256)
def _container_requests(shape: Shape) -> dict[str, int]:
    """Kubernetes scores a new pod by its containers, even if it has requests of its own."""
    if shape.spec["resources"]:
        return supposed_requests(shape.spec | {"resources": None})
    return shape.supposed_requests
