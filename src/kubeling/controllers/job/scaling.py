"""Which pods a Job that is still running starts or stops.

It wants `parallelism` pods, but no more than the completions that are left, and none while it is
suspended. An indexed Job also wants at most one pod for each index, lowest index first.

Upstream: `manageJob`, in pkg/controller/job/job_controller.go.
"""

from itertools import islice

from kubeling.controllers.job import indexed_pods
from kubeling.controllers.job.backoff import Streak, delay_after
from kubeling.controllers.job.outcomes import awaits_termination, finish_time
from kubeling.controllers.job.states import is_tracked, untrack
from kubeling.controllers.job.tally import Tally
from kubeling.controllers.shared import pod_control
from kubeling.machinery.objects import Object, finalizers_of, with_metadata
from kubeling.reconcile.plan import NOTHING_TO_DO, Plan, SlowStartBatch
from kubeling.rules.pods import JOB_TRACKING


def plan_scaling(tally: Tally, streak: Streak, now: float) -> Plan:
    """Deletes surplus pods or creates missing ones, but never both in one plan."""
    job, wanted = tally.job, _wanted(tally)
    if surplus := _surplus(tally, wanted, now)[: pod_control.MOST_PER_PLAN]:
        # Without its finalizer, a pod that we remove is never taken for one that failed.
        forget = SlowStartBatch([untrack(pod) for pod in surplus if is_tracked(pod)])
        return Plan([forget, SlowStartBatch([pod_control.delete_pod(pod, job) for pod in surplus])])
    # A terminating pod may delay its replacement, but is never a reason to delete another.
    present = tally.active + tally.terminating if awaits_termination(job) else tally.active
    missing = min(wanted - len(present), pod_control.MOST_PER_PLAN)
    if missing <= 0:
        return NOTHING_TO_DO
    if "backoffLimitPerIndex" not in tally.spec and now < streak.over_at:
        return Plan(recheck_at=streak.over_at)
    pod = pod_control.pod_from(tally.spec["template"], job)
    if not is_tracked(pod):
        pod = with_metadata(pod, finalizers=[*finalizers_of(pod), JOB_TRACKING])
    if tally.indexed:
        return _start_indexes(tally, indexed_pods.with_index_variable(pod), present, missing, now)
    return Plan([SlowStartBatch([pod_control.create_pod(pod, job)] * missing)])


def _wanted(tally: Tally) -> int:
    parallelism: int = tally.spec["parallelism"]
    completions: int | None = tally.spec.get("completions")
    if tally.spec["suspend"]:
        return 0
    if completions is None:
        # In a work queue, one success says that the work has run out. The others finish theirs.
        return len(tally.active) if tally.succeeded else parallelism
    return max(0, min(parallelism, completions - tally.succeeded))


def _surplus(tally: Tally, wanted: int, now: float) -> list[Object]:
    active, excess = tally.active, len(tally.active) - wanted
    if excess <= 0 and (not tally.indexed or len(set(tally.indexes_of(active))) == len(active)):
        return []
    # One that lacks the finalizer was chosen before, and its deletion failed.
    ranked = sorted(pod_control.least_valuable_first(active, (), now), key=is_tracked)
    if not tally.indexed:
        return ranked[:excess]
    best = {indexed_pods.index_of(pod, tally.job): pod for pod in ranked}
    best.pop(None, None)

    def has_a_place(pod: Object) -> bool:
        return best.get(indexed_pods.index_of(pod, tally.job)) is pod

    return sorted(ranked, key=has_a_place)[: max(excess, len(active) - len(best))]


def _retry_time(failed: Object) -> float:
    return finish_time(failed) + delay_after(indexed_pods.earlier_attempts(failed) + 1)


def _start_indexes(
    tally: Tally, pod: Object, present: list[Object], missing: int, now: float
) -> Plan:
    taken = (tally.completed_indexes | tally.failed_indexes).adding(tally.indexes_of(present))
    steps, waits = [], []
    for index in islice(taken.missing_below(tally.spec["completions"]), missing):
        replaced = tally.last_attempts.get(index)
        due = _retry_time(replaced) if replaced else 0
        if due > now:
            waits.append(due)
        else:
            indexed = indexed_pods.at_index(pod, tally.job, index, replaced)
            steps.append(pod_control.create_pod(indexed, tally.job))
    return Plan([SlowStartBatch(steps)] if steps else (), min(waits, default=None))
