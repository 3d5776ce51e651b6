"""The states that a Job may be in, and the steps between them.

With `spec.managedBy`, any program may act as a Job's controller. So the server itself holds each
status to what clients rely on: a finished Job stays finished, has no active pods, and was marked
FailureTarget or SuccessCriteriaMet no later than Failed or Complete.

Upstream: getStatusValidationOptions, in pkg/registry/batch/job/strategy.go;
pkg/apis/batch/validation/validation.go.
"""

from itertools import pairwise

from kubeling.machinery.conditions import find_condition
from kubeling.machinery.objects import EMPTY, Object
from kubeling.registry.kinds.batch.job_policies import check_indexes
from kubeling.registry.kinds.batch.job_spec import is_indexed
from kubeling.registry.validation.checks import Field, Seen

_EXCLUSIVE = (
    ("Complete", "Failed"),
    ("Complete", "FailureTarget"),
    ("SuccessCriteriaMet", "Failed"),
    ("SuccessCriteriaMet", "FailureTarget"),
)
_PRECURSORS = {"Failed": "FailureTarget", "Complete": "SuccessCriteriaMet"}


def true_conditions(conditions: list[Object] | None) -> set[str]:
    """The types of those conditions whose status is True."""
    return {condition["type"] for condition in conditions or () if condition["status"] == "True"}


def validate_status(job: Field) -> None:
    spec, status = job["spec"], job["status"]
    current = true_conditions(status["conditions"].value)
    _check_counts(spec, status)
    _check_conditions(status["conditions"], current, has_policy=bool(spec["successPolicy"]))
    _check_times(spec, status, complete="Complete" in current)
    _check_index_sets(spec, status)
    if current & {"Complete", "Failed"}:
        _check_finished(spec, status)


def _check_counts(spec: Field, status: Field) -> None:
    for name in ("active", "succeeded", "failed", "ready", "terminating"):
        status[name].at_least(0)
    status["ready"].at_most(status["active"].value or 0, "cannot set more ready pods than active")
    # An indexed Job that is scaled down forgets the successes of the indexes that it loses.
    elastic = is_indexed(spec) and spec["completions"].value == spec["parallelism"].value
    for name in ("failed",) if elastic else ("failed", "succeeded"):
        if (count := status[name].value or 0) < (status[name].old or 0):
            status[name].holding(count).invalid(f"cannot decrease the {name} counter")
    seen: Seen = set()
    uncounted = status["uncountedTerminatedPods"]
    for uid in (*uncounted["succeeded"], *uncounted["failed"]):
        if not uid.unique(seen):
            uid.invalid("must not be empty")


def _check_conditions(conditions: Field, current: set[str], *, has_policy: bool) -> None:
    for one, other in _EXCLUSIVE:
        if {one, other} <= current:
            conditions.invalid(f"cannot set {one}=True and {other}=true conditions")
    for end, precursor in _PRECURSORS.items():
        if end in current and precursor not in current:
            conditions.invalid(
                f"cannot set {end}=True condition without the {precursor}=true condition"
            )
    if has_policy and "Complete" in current and "SuccessCriteriaMet" not in current:
        conditions.invalid(
            "cannot set Complete=True for Job with SuccessPolicy unless SuccessCriteriaMet=True"
        )
    lost = true_conditions(conditions.old) - current
    for name in ("Failed", "Complete", "FailureTarget"):
        if name in lost:
            conditions.invalid(f"cannot disable the terminal {name}=True condition")
    if "SuccessCriteriaMet" in lost:
        conditions.invalid("cannot disable the SuccessCriteriaMet=True condition")


def _check_times(spec: Field, status: Field, *, complete: bool) -> None:
    start, end = status["startTime"], status["completionTime"]
    if complete:
        end.required("completionTime is required for Complete jobs")
    elif end:
        end.invalid("cannot set completionTime when there is no Complete=True condition")
    if start and end and end.value < start.value:
        end.invalid("must be equal to or after `startTime`")
    if end.old:
        end.immutable()
    if start.old and start.changed and not spec["suspend"].value and not _is_resuming(status):
        start.missing("startTime cannot be removed for unsuspended job")


def _is_resuming(status: Field) -> bool:
    conditions = status["conditions"]
    new = find_condition(conditions.value or (), "Suspended") or EMPTY
    return "Suspended" in true_conditions(conditions.old) and new.get("status") == "False"


def _check_index_sets(spec: Field, status: Field) -> None:
    """What was valid before a Job was scaled down is left alone until it changes."""
    completed, failed = status["completedIndexes"], status["failedIndexes"]
    if completed and not is_indexed(spec):
        completed.invalid("cannot set non-empty completedIndexes when non-indexed completion mode")
    if failed.value is not None and not spec["backoffLimitPerIndex"]:
        failed.invalid("cannot set non-null failedIndexes when backoffLimitPerIndex is null")
    if not spec["completions"]:
        return
    spans = []
    for name in ("completedIndexes", "failedIndexes"):
        indexes = status[name] if status[name].changed else Field(status[name].value)
        spans += check_indexes(indexes, name, spec["completions"].value)
    for before, after in pairwise(sorted(spans, key=lambda span: span.start)):
        if after.start in before:
            failed.invalid(f"failedIndexes and completedIndexes overlap at index: {after.start}")
            return


def _check_finished(spec: Field, status: Field) -> None:
    for name in ("active", "terminating"):
        status[name].at_most(0, f"{name}>0 is invalid for finished job")
    if not (spec["suspend"].value and spec["completions"].value == 0):
        status["startTime"].required("startTime is required for finished job")
    if status["uncountedTerminatedPods"].value:
        status["uncountedTerminatedPods"].invalid("must be empty for finished job")
