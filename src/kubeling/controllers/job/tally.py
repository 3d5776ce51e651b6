"""Where a Job stands: what its status has counted, and what its pods have to add.

A pod is *tracked* while it has the Job's finalizer, and *unreported* while it is tracked and its
uid is not yet in `uncountedTerminatedPods`. Only an unreported pod can add to a total, which is how
none is counted twice. A completed index needs no such care: to put it into a set twice does no
harm.

Upstream: `syncJobCtx`, in pkg/controller/job/job_controller.go.
"""

from collections.abc import Iterable
from functools import cached_property

from kubeling.controllers.job import outcomes
from kubeling.controllers.job.indexed_pods import (
    counted_failures,
    earlier_attempts,
    index_of,
    is_indexed,
)
from kubeling.controllers.job.states import is_tracked
from kubeling.machinery.objects import Object, count_at, dig, is_terminating, text_at, uid_of
from kubeling.rules.completion_indexes import Indexes
from kubeling.rules.pods import is_active, is_finished


class Tally:
    def __init__(self, job: Object, pods: list[Object]) -> None:
        self.job = job
        self.spec: Object = job["spec"]
        self.indexed = is_indexed(job)
        self.active = list(filter(is_active, pods))
        self.terminating = [pod for pod in pods if is_terminating(pod) and not is_finished(pod)]
        self.tracked = list(filter(is_tracked, pods))
        listed = {*self.uncounted("succeeded"), *self.uncounted("failed")}
        self.unreported = [
            pod
            for pod in self.tracked
            if uid_of(pod) not in listed and (not self.indexed or index_of(pod, job) is not None)
        ]
        self.new_successes = list(filter(outcomes.has_succeeded, self.unreported))
        self.new_failures = [pod for pod in self.unreported if outcomes.has_failed(pod, job)]

    def uncounted(self, outcome: str) -> list[str]:
        """The uids that the status lists as `succeeded` or `failed`, but has not yet counted."""
        uids: list[str] = dig(self.job, "status", "uncountedTerminatedPods", outcome, default=[])
        return uids

    @cached_property
    def succeeded(self) -> int:
        if self.indexed:
            return len(self.completed_indexes)
        return self._reported("succeeded") + len(self.new_successes)

    @cached_property
    def failed(self) -> int:
        counted = (not outcomes.is_ignored(pod, self.job) for pod in self.new_failures)
        return self._reported("failed") + sum(counted)

    @cached_property
    def completed_indexes(self) -> Indexes:
        lost = self._recorded("failedIndexes")
        new = (index for index in self.indexes_of(self.new_successes) if index not in lost)
        return self._recorded("completedIndexes").adding(new)

    @cached_property
    def failed_indexes(self) -> Indexes:
        if "backoffLimitPerIndex" not in self.spec:
            return Indexes()
        spent = self.indexes_of(filter(self._fails_its_index, self.new_failures))
        new = (index for index in spent if index not in self.completed_indexes)
        return self._recorded("failedIndexes").adding(new)

    @cached_property
    def last_attempts(self) -> dict[int, Object]:
        """The latest pod of each index that may be tried again, if the Job limits tries by index.

        Only that pod knows how often its index has failed, so it is held until it has a successor.
        """
        if "backoffLimitPerIndex" not in self.spec:
            return {}
        pods = sorted(
            self.unreported, key=lambda pod: (earlier_attempts(pod), outcomes.finish_time(pod))
        )
        return {
            index: pod
            for index, pod in zip(self.indexes_of(pods), pods, strict=True)
            if index not in self.completed_indexes and index not in self.failed_indexes
        }

    def indexes_of(self, pods: Iterable[Object]) -> list[int]:
        return [index for pod in pods if (index := index_of(pod, self.job)) is not None]

    def _reported(self, outcome: str) -> int:
        return count_at(self.job, "status", outcome) + len(self.uncounted(outcome))

    def _recorded(self, field: str) -> Indexes:
        return Indexes.parse(text_at(self.job, "status", field)).below(self.spec["completions"])

    def _fails_its_index(self, pod: Object) -> bool:
        action = outcomes.ruling_on(pod, self.job).action
        spent = counted_failures(pod) >= self.spec["backoffLimitPerIndex"]
        return action == "FailIndex" or (spent and action != "Ignore")
