"""Writes a Job's status, and then takes the finalizer off the pods that it accounts for.

One plan makes the first two of the three writes that count a pod (see the package's docstring). The
third is made by a later plan, once the cache shows that the finalizer is gone.

Upstream: `trackJobStatusAndRemoveFinalizers`, in pkg/controller/job/job_controller.go.
"""

from collections.abc import Sequence

from kubeling.controllers.job.outcomes import has_failed, has_succeeded, is_ignored
from kubeling.controllers.job.states import true_condition, untrack
from kubeling.controllers.job.tally import Tally
from kubeling.controllers.job.verdict import JobVerdict
from kubeling.machinery.conditions import conditions_of, set_condition
from kubeling.machinery.objects import Object, count_at, is_terminating, uid_of, with_status
from kubeling.machinery.resources import JOBS
from kubeling.machinery.times import timestamp
from kubeling.reconcile.events import Event
from kubeling.reconcile.plan import SlowStartBatch, Step, Update
from kubeling.rules.pods import ready_since

_MOST_UNCOUNTED = 500  # keeps the status small


def plan_status(tally: Tally, verdict: JobVerdict | None, now: float) -> list[Step]:
    """The steps that record the tally and the verdict, and release the pods that have ended."""
    released = _releasable(tally, verdict)[:_MOST_UNCOUNTED]
    job = with_status(tally.job, **_counts(tally, verdict, released))
    if "startTime" not in job["status"] and not tally.spec["suspend"]:
        job = with_status(job, startTime=timestamp(now))
    if verdict:
        job, events = _judged(job, tally, verdict, timestamp(now))
    else:
        job, events = _suspension(job, tally, timestamp(now))
    changed = job["status"] != tally.job["status"]
    record: list[Step] = [Update(JOBS, job, "status"), *events] if changed else []
    return [*record, SlowStartBatch(list(map(untrack, released)))] if released else record


def _releasable(tally: Tally, verdict: JobVerdict | None) -> list[Object]:
    if verdict or is_terminating(tally.job):
        return tally.tracked
    held = set(map(uid_of, tally.last_attempts.values()))
    return [
        pod
        for pod in tally.tracked
        if has_succeeded(pod) or (has_failed(pod, tally.job) and uid_of(pod) not in held)
    ]


def _counts(tally: Tally, verdict: JobVerdict | None, released: list[Object]) -> Object:
    job, tracked = tally.job, set(map(uid_of, tally.tracked))
    leaving = set(map(uid_of, released))
    # The pods that a failed Job cuts short count as failures.
    cut_short = verdict is not None and not verdict.success
    failures = tally.unreported if cut_short else tally.new_failures
    ended = {
        "succeeded": [] if tally.indexed else tally.new_successes,
        "failed": [pod for pod in failures if not has_succeeded(pod) and not is_ignored(pod, job)],
    }
    counts: Object = {"uncountedTerminatedPods": {}}
    for outcome, pods in ended.items():
        # Only the cache can say that a finalizer is gone. Were the reply to our own patch enough,
        # a cache that still showed the finalizer would have the pod counted again.
        listed = tally.uncounted(outcome)
        waiting = [uid for uid in listed if uid in tracked]
        total = count_at(job, "status", outcome) + len(listed) - len(waiting)
        counts[outcome] = total or None
        waiting += [uid_of(pod) for pod in pods if uid_of(pod) in leaving]
        if waiting:
            counts["uncountedTerminatedPods"][outcome] = waiting
    if tally.indexed:
        counts["succeeded"] = tally.succeeded or None
        counts["completedIndexes"] = str(tally.completed_indexes) or None
    if "backoffLimitPerIndex" in tally.spec:
        counts["failedIndexes"] = str(tally.failed_indexes)
    return counts | {
        "active": len(tally.active) or None,
        "ready": sum(ready_since(pod) is not None for pod in tally.active),
        "terminating": len(tally.terminating),
    }


def _judged(
    job: Object, tally: Tally, verdict: JobVerdict, now: str
) -> tuple[Object, Sequence[Event]]:
    """The Job with its verdict. `Complete` or `Failed` follows once no pod is left."""
    reason, message, success = verdict
    target, end = ("SuccessCriteriaMet", "Complete") if success else ("FailureTarget", "Failed")
    if not true_condition(job, target):
        job = _with_condition(job, target, "True", reason, message, now)
    if tally.active or tally.terminating or tally.tracked:
        return job, ()
    job = _with_condition(job, end, "True", reason, message, now)
    if not success:
        return job, [Event(job, reason, message, warning=True)]
    events = [Event(job, "Completed", "Job completed")]
    if tally.succeeded > tally.spec.get("completions", tally.succeeded):
        excess = "Too many succeeded pods running after completion count reached"
        events.insert(0, Event(job, "TooManySucceededPods", excess, warning=True))
    # Another machine's clock may have given the start.
    return with_status(job, completionTime=max(now, job["status"].get("startTime", ""))), events


def _suspension(job: Object, tally: Tally, now: str) -> tuple[Object, Sequence[Event]]:
    wanted, shown = tally.spec["suspend"], bool(true_condition(job, "Suspended"))
    if wanted == shown or is_terminating(job) or (wanted and tally.active):
        return job, ()
    if wanted:
        job = _with_condition(job, "Suspended", "True", "JobSuspended", "Job suspended", now)
        return job, [Event(job, "Suspended", "Job suspended")]
    job = _with_condition(job, "Suspended", "False", "JobResumed", "Job resumed", now)
    return with_status(job, startTime=now), [Event(job, "Resumed", "Job resumed")]


def _with_condition(
    job: Object, type_: str, status: str, reason: str, message: str, now: str
) -> Object:
    new = {"type": type_, "status": status, "lastProbeTime": now}
    new |= {"reason": reason, "message": message}
    return with_status(job, conditions=set_condition(conditions_of(job), new, now))
