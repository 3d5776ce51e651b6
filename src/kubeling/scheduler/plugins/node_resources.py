"""A pod needs room for what it requests. Among such nodes, how full they are decides."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from kubeling.machinery.names import is_extended_resource
from kubeling.machinery.objects import Object
from kubeling.scheduler.changes import Cause, ClusterEvent
from kubeling.scheduler.plugin import MAX_SCORE, Applicant, Objection, Plugin
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.shapes import PodShape, supposed_requests
from kubeling.scheduler.table.tallies import Tally
from kubeling.scheduler.table.view import TableView

_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")
_SHAPE_SCALE = 10

_Numbers = Any
"""A column, or one entry of it as an int. Formulas use only operators, which serve both."""
_Usage = list[tuple[int, _Numbers, _Numbers]]
"""For each resource: its weight, how much is used once the pod is there, and the capacity."""


class _Scorer(Plugin):
    """Its score depends only on the pod's requests and on the node's own row."""

    _marks: ClassVar[Mapping[str, Tally]] = {}
    """What to count as the use of a resource, if not its requests."""

    def _formula(self, usage: _Usage) -> _Numbers:
        raise NotImplementedError

    def _tracked(self, wanted: Mapping[str, int], rows: Rows) -> Column:
        return self.table.track((self, *wanted.items()), partial(self._score, wanted))[rows]

    def _score(self, wanted: Mapping[str, int], rows: Rows | int) -> _Numbers:
        usage: _Usage = []
        read: Any = np.ndarray.item if (is_one := isinstance(rows, int)) else np.ndarray.take
        for resource in self.args.scored:
            name = resource.name
            if name in _ALWAYS_SCORED or wanted.get(name):  # a GPU counts only if it is wanted
                held = read(self.table.tallies.column(self._marks.get(name, name)), rows)
                capacity = read(self.nodes.allocatable(name), rows)
                excess = held + wanted.get(name, 0) - capacity
                usage.append((resource.weight or 1, capacity + excess * (excess < 0), capacity))
        if is_one and usage:
            return self._of_one_row(tuple(usage))
        return np.int64(self._formula(usage) if usage else rows * 0)

    @cached_property
    def _of_one_row(self) -> Callable[[Any], int]:
        """Nodes of one size go through the same few states."""
        return lru_cache(maxsize=1024)(lambda usage: int(self._formula(usage)))


class NodeResourcesFit(_Scorer):
    wakes_on = (Cause.POD_LEFT, Cause.POD_CHANGED, Cause.NODE_ALLOCATABLE)
    gives_every_reason = True
    _marks: ClassVar = {name: ("supposed", name) for name in ("cpu", "memory")}

    def may_help(self, pod: Object, change: ClusterEvent) -> bool:
        shapes = change.shapes
        return change.cause is not Cause.POD_CHANGED or shapes[0].requests != shapes[1].requests

    def filter(self, pod: Applicant, view: TableView, among: Mask) -> Iterable[Objection]:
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

    def _formula(self, usage: _Usage) -> _Numbers:
        strategy = self.args.scoring_strategy.type
        total = weights = 0
        for weight, used, capacity in usage:
            share = capacity - used if strategy == "LeastAllocated" else used
            score, counts = share * MAX_SCORE // _at_least_one(capacity), capacity > 0
            if strategy == "RequestedToCapacityRatio":
                score = self._curve[score] * counts
                counts = score > 0
            total, weights = total + weight * score, weights + weight * counts
        weights = _at_least_one(weights)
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

    def _formula(self, usage: _Usage) -> _Numbers:
        shares = [(used / _at_least_one(capacity), capacity > 0) for _, used, capacity in usage]
        count = total = gap = squares = 0
        for share, offered in shares:
            count, total = count + offered, total + share
            gap = share + gap * (1 - 2 * offered)
        for share, offered in shares:
            distance = share - total / _at_least_one(count)
            squares = squares + distance * distance * offered
        # Of two shares, the standard deviation is half their gap. Kubernetes rounds it that way.
        general = (squares / _at_least_one(count)) ** 0.5
        return (1 - (abs(gap) / 2 * (count == 2) + general * (count != 2))) * MAX_SCORE


def _at_least_one(count: _Numbers) -> _Numbers:
    return count + (count == 0)


@lru_cache(maxsize=256)
def _container_requests(shape: PodShape) -> dict[str, int]:
    """Kubernetes scores a new pod by its containers, even if it has requests of its own."""
    if shape.spec["resources"]:
        return supposed_requests(shape.spec | {"resources": None})
    return shape.supposed_requests
