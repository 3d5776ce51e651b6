"""What the statuses of ReplicaSets, StatefulSets and DaemonSets have in common.

Upstream: `IsPodAvailable`, in pkg/api/v1/pod, and each controller's own status update.
"""

import math
from collections.abc import Iterable, Sequence

from kubeling.machinery.objects import Object, count_at, updated
from kubeling.machinery.resources import Resource
from kubeling.reconcile.plan import Step, update_status
from kubeling.rules.pods import ready_since


class PodAvailability:
    """A pod is available once it has been ready for its workload's `minReadySeconds`."""

    def __init__(self, workload: Object, now: float) -> None:
        self._wait = count_at(workload, "spec", "minReadySeconds")
        self._now = now

    def holds(self, pod: Object) -> bool:
        """Whether the pod is available now."""
        return self._begins(pod) <= self._now

    def next_change(self, pods: Iterable[Object]) -> float | None:
        """When the next of these becomes available. No object changes then, so it needs a timer."""
        moments = map(self._begins, pods if self._wait else ())
        return min((moment for moment in moments if self._now < moment < math.inf), default=None)

    def _begins(self, pod: Object) -> float:
        since = ready_since(pod)
        if since is None:
            return math.inf
        if not self._wait:
            return -math.inf  # even if the node's clock is ahead of ours
        return since + self._wait if since else math.inf


def nonzero(**counts: int) -> dict[str, int]:
    """Drops the zeros, as the API does, so that an unchanged status compares equal."""
    return {name: count for name, count in counts.items() if count}


def record_status(
    resource: Resource, workload: Object, counts: Object, conditions: Sequence[Object]
) -> list[Step]:
    """The step that writes this status for the current generation, or none if it is there."""
    generation = workload["metadata"]["generation"]
    status = updated(counts, observedGeneration=generation, conditions=conditions or None)
    return update_status(resource, workload, workload | {"status": status})
