"""What the scheduler counts: its attempts, how they ended, and how long pods waited.

An attempt that chooses a node ends only with its binding cycle, which may still fail.

Upstream: pkg/scheduler/metrics.
Differs: pods that wait in a group with an unschedulable one make no attempts of their own. Nothing
is timed by plugin, which would cost more than most plugins do.
"""

import time
from collections.abc import Iterator, Mapping

from msgspec import Struct

from kubeling.clock import Clock
from kubeling.machinery.metrics import Histogram, Histograms, Metric, exponential_bounds, single
from kubeling.machinery.objects import Key, Object, key_of

_CYCLE_BOUNDS = exponential_bounds(0.001, 2, 15)
_MOST_ATTEMPTS_NAMED = 15
_OF_ATTEMPT = ("profile", "result")


class _Progress(Struct, gc=False):
    """Of a pod that has been tried, and has no node yet."""

    first_tried: float
    """By the cluster's clock, since the pod may wait for what takes virtual time."""
    attempt_began: float = 0
    attempts: int = 0


class SchedulerMetrics:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pods: dict[Key, _Progress] = {}
        self._attempt_seconds = Histograms(_CYCLE_BOUNDS)
        self._algorithm_seconds = Histogram(_CYCLE_BOUNDS)
        self._pod_seconds = Histograms(exponential_bounds(0.01, 2, 20))
        self._pod_attempts = Histogram(exponential_bounds(1, 2, 5))
        self.victims = Histogram(exponential_bounds(1, 2, 7))
        self.preemption_attempts = 0

    def cycle_ran(self, key: Key, began: float) -> None:
        """After a scheduling cycle that began at this `perf_counter`, whatever it found."""
        if (progress := self._pods.get(key)) is None:
            progress = self._pods[key] = _Progress(self._clock.now())
        progress.attempts += 1
        progress.attempt_began = began
        self._algorithm_seconds.observe(time.perf_counter() - began)

    def attempt_ended(self, pod: Object, result: str) -> None:
        """`result` is `scheduled`, `unschedulable` or `error`."""
        if (progress := self._pods.get(key_of(pod))) is None:
            return  # it began before a fork
        seconds = time.perf_counter() - progress.attempt_began
        self._attempt_seconds[pod["spec"]["schedulerName"], result].observe(seconds)
        if result == "scheduled":
            attempts = min(progress.attempts, _MOST_ATTEMPTS_NAMED)
            self._pod_seconds[attempts].observe(self._clock.now() - progress.first_tried)
            self._pod_attempts.observe(progress.attempts)

    def forget(self, key: Key) -> None:
        self._pods.pop(key, None)

    def collect(self, pending: Mapping[str, int]) -> Iterator[Metric]:
        """`pending` has the number of pods in each part of the queue."""
        attempts = self._attempt_seconds
        by_attempts = {
            f"{count}+" if count == _MOST_ATTEMPTS_NAMED else str(count): seconds
            for count, seconds in self._pod_seconds.items()
        }
        yield Metric("gauge", "scheduler_pending_pods", "Pods that wait.", ("queue",), pending)
        yield Metric(
            "counter",
            "scheduler_schedule_attempts_total",
            "Attempts to place a pod.",
            _OF_ATTEMPT,
            {labels: sum(each.counts) for labels, each in attempts.items()},
        )
        yield Metric(
            "histogram",
            "scheduler_scheduling_attempt_duration_seconds",
            "How long an attempt took, with its binding.",
            _OF_ATTEMPT,
            attempts,
        )
        yield Metric(
            "histogram",
            "scheduler_scheduling_algorithm_duration_seconds",
            "How long it took to look for a node.",
            (),
            single(self._algorithm_seconds),
        )
        yield Metric(
            "histogram",
            "scheduler_pod_scheduling_sli_duration_seconds",
            "The time from a pod's first attempt until it was bound.",
            ("attempts",),
            by_attempts,
        )
        yield Metric(
            "histogram",
            "scheduler_pod_scheduling_attempts",
            "The attempts that it took to bind a pod.",
            (),
            single(self._pod_attempts),
        )
        yield Metric(
            "counter",
            "scheduler_preemption_attempts_total",
            "Searches for pods to preempt.",
            (),
            single(self.preemption_attempts),
        )
        yield Metric(
            "histogram",
            "scheduler_preemption_victims",
            "The pods chosen in one preemption.",
            (),
            single(self.victims),
        )
