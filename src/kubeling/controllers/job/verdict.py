"""Whether a Job is to succeed or fail, and why.

A verdict is first written as the condition `SuccessCriteriaMet` or `FailureTarget`, and never
changes after that. The Job becomes `Complete` or `Failed` only once its last pod has stopped. If
there are grounds for both at once, failure wins.

Upstream: the middle of `syncJob`, in pkg/controller/job/job_controller.go.
"""

from typing import NamedTuple

from kubeling.controllers.job.outcomes import container_statuses, ruling_on
from kubeling.controllers.job.states import true_condition
from kubeling.controllers.job.tally import Tally
from kubeling.machinery.objects import Object, dig, text_at
from kubeling.machinery.times import parse_timestamp
from kubeling.rules.completion_indexes import Indexes


class JobVerdict(NamedTuple):
    reason: str
    message: str
    success: bool = False


def verdict_on(tally: Tally, now: float) -> JobVerdict | None:
    """The verdict that the Job already has or has just earned, or None while it is to run on."""
    if given := true_condition(tally.job, "SuccessCriteriaMet", "FailureTarget"):
        success = given["type"] == "SuccessCriteriaMet"
        return JobVerdict(text_at(given, "reason"), text_at(given, "message"), success)
    return _failure(tally, now) or _failure_of_indexes(tally) or _success(tally)


def deadline_of(job: Object, now: float) -> float | None:
    """When `activeDeadlineSeconds` runs out. It starts afresh when the Job is resumed."""
    seconds: int | None = job["spec"].get("activeDeadlineSeconds")
    if seconds is None or job["spec"]["suspend"]:
        return None
    start = None if true_condition(job, "Suspended") else job["status"].get("startTime")
    return (parse_timestamp(start) if start else now // 1) + seconds


def _failure(tally: Tally, now: float) -> JobVerdict | None:
    for pod in tally.new_failures:
        if (ruling := ruling_on(pod, tally.job)).action == "FailJob":
            return JobVerdict("PodFailurePolicy", ruling.message)
    limit = tally.spec["backoffLimit"]
    if tally.failed > limit or _restarts(tally) >= max(1, limit):
        return JobVerdict("BackoffLimitExceeded", "Job has reached the specified backoff limit")
    if (deadline := deadline_of(tally.job, now)) is not None and deadline <= now:
        return JobVerdict("DeadlineExceeded", "Job was active longer than specified deadline")
    return None


def _restarts(tally: Tally) -> int:
    if tally.spec["template"]["spec"]["restartPolicy"] != "OnFailure":
        return 0
    pods = (*tally.active, *tally.terminating)
    return sum(status["restartCount"] for pod in pods for status in container_statuses(pod))


def _failure_of_indexes(tally: Tally) -> JobVerdict | None:
    failed = len(tally.failed_indexes)
    if failed > tally.spec.get("maxFailedIndexes", failed):
        message = "Job has exceeded the specified maximal number of failed indexes"
        return JobVerdict("MaxFailedIndexesExceeded", message)
    if failed and failed + tally.succeeded >= tally.spec["completions"]:
        return JobVerdict("FailedIndexes", "Job has failed indexes")
    return None


def _success(tally: Tally) -> JobVerdict | None:
    for position, rule in enumerate(dig(tally.spec, "successPolicy", "rules", default=())):
        if _meets(rule, tally):
            return JobVerdict("SuccessPolicy", f"Matched rules at index {position}", success=True)
    if tally.succeeded >= tally.spec.get("completions", 1) and not tally.active:
        message = "Reached expected number of succeeded pods"
        return JobVerdict("CompletionsReached", message, success=True)
    return None


def _meets(rule: Object, tally: Tally) -> bool:
    among = Indexes.parse(rule.get("succeededIndexes", f"0-{2**31 - 2}"))
    among = among.below(tally.spec["completions"])
    needed: int = rule.get("succeededCount", len(among))
    return 0 < needed <= tally.completed_indexes.count_among(among)
