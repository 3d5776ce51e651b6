"""How a Job's pod ended, when, and what the pod failure policy makes of it.

Upstream: `isPodFailed` and `matchPodFailurePolicy`, in pkg/controller/job.
"""

from collections.abc import Iterator
from typing import NamedTuple

from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.objects import Object, dig, is_terminating, key_of
from kubeling.machinery.times import parse_timestamp
from kubeling.rules.pods import phase_of


class Ruling(NamedTuple):
    """What the pod failure policy says: `Count`, `Ignore`, `FailIndex` or `FailJob`."""

    action: str
    message: str = ""


def has_succeeded(pod: Object) -> bool:
    return phase_of(pod) == "Succeeded"


def has_failed(pod: Object, job: Object) -> bool:
    """A pod that is being deleted counts as failed at once, unless the Job waits for its end."""
    if phase_of(pod) == "Failed":
        return True
    return is_terminating(pod) and not has_succeeded(pod) and not awaits_termination(job)


def awaits_termination(job: Object) -> bool:
    """Whether the Job lets a terminating pod reach its last phase before it replaces it."""
    spec = job["spec"]
    return spec.get("podReplacementPolicy") == "Failed" or "podFailurePolicy" in spec


def container_statuses(pod: Object) -> Iterator[Object]:
    for field in ("containerStatuses", "initContainerStatuses"):
        yield from pod["status"].get(field, ())


def finish_time(pod: Object) -> float:
    """When the pod ended, from the best evidence that it has."""
    ends = [dig(each, "state", "terminated", "finishedAt") for each in container_statuses(pod)]
    if ends and all(ends):
        return max(map(parse_timestamp, ends))
    meta, ready = pod["metadata"], find_condition(conditions_of(pod), "Ready")
    if is_terminating(pod):
        grace: int = meta.get("deletionGracePeriodSeconds", 0)
        return parse_timestamp(meta["deletionTimestamp"]) - grace
    if ready and ready["status"] == "False" and ready.get("lastTransitionTime"):
        return parse_timestamp(ready["lastTransitionTime"])
    return parse_timestamp(meta["creationTimestamp"])


def ruling_on(pod: Object, job: Object) -> Ruling:
    """Applies the first rule of the policy that the failed pod matches."""
    for position, rule in enumerate(dig(job, "spec", "podFailurePolicy", "rules", default=())):
        if finding := _exit_code_matching(rule, pod) or _condition_matching(rule, pod):
            action = rule["action"]
            return Ruling(action, f"{finding} matching {action} rule at index {position}")
    return Ruling("Count")


def is_ignored(pod: Object, job: Object) -> bool:
    return ruling_on(pod, job).action == "Ignore"


def _exit_code_matching(rule: Object, pod: Object) -> str | None:
    if not (wanted := rule.get("onExitCodes")):
        return None
    for status in container_statuses(pod):
        name, code = status["name"], dig(status, "state", "terminated", "exitCode")
        listed = (code in wanted["values"]) == (wanted["operator"] == "In")
        if code and listed and wanted.get("containerName", name) == name:
            return f"Container {name} for pod {'/'.join(key_of(pod))} failed with exit code {code}"
    return None


def _condition_matching(rule: Object, pod: Object) -> str | None:
    patterns = {(each["type"], each["status"]) for each in rule.get("onPodConditions") or ()}
    for condition in conditions_of(pod):
        if (condition["type"], condition["status"]) in patterns:
            return f"Pod {'/'.join(key_of(pod))} has condition {condition['type']}"
    return None
