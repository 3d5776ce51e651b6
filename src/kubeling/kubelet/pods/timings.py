"""How long each node's pods take to start, and their syncs to run.

Upstream: `PodStartDuration` and `PodWorkerDuration`, in pkg/kubelet/metrics.
Differs: a pod's first sync is a `create`, and every later one a `sync`.
"""

from collections.abc import Iterable, Iterator

from kubeling.clock import Clock
from kubeling.machinery.metrics import USUAL_BOUNDS, Histograms, Metric, single
from kubeling.machinery.objects import Object, uid_of
from kubeling.rules.pods import node_of

_START_BOUNDS = (
    *(0.5, 1, 2, 3, 4, 5, 6, 8, 10, 20, 30, 45),
    *(minutes * 60 for minutes in (1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 45, 60)),
)


class PodTimings:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._first_seen: dict[str, float] = {}
        """By uid, for the pods that are pending."""
        self._starts = Histograms(_START_BOUNDS)
        self.first_syncs = Histograms(USUAL_BOUNDS)
        self.later_syncs = Histograms(USUAL_BOUNDS)
        """These three are by node."""

    def observe(self, pod: Object, *, gone: bool) -> None:
        """A start is timed by the cluster's clock, since a simulated one takes virtual time."""
        phase = None if gone else pod["status"].get("phase")
        if phase == "Pending":
            self._first_seen.setdefault(uid_of(pod), self._clock.now())
        elif (seen := self._first_seen.pop(uid_of(pod), None)) and phase == "Running":
            self._starts[node_of(pod)].observe(self._clock.now() - seen)

    def forget_node(self, node: str, pods: Iterable[Object]) -> None:
        for pod in pods:
            self.observe(pod, gone=True)
        for by_node in (self._starts, self.first_syncs, self.later_syncs):
            by_node.pop(node, None)

    def metrics(self, node: str) -> Iterator[Metric]:
        name = "kubelet_pod_start_duration_seconds"
        starts = single(self._starts[node])
        yield Metric("histogram", name, "From a pod's arrival until it runs.", (), starts)
        name = "kubelet_pod_worker_duration_seconds"
        syncs = {"create": self.first_syncs[node], "sync": self.later_syncs[node]}
        yield Metric("histogram", name, "How long a pod's sync took.", ("operation_type",), syncs)
