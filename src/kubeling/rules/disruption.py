"""What eviction and the disruption controller must agree on about a PodDisruptionBudget."""

from collections.abc import Iterable

from kubeling.machinery.conditions import conditions_of, set_condition
from kubeling.machinery.objects import Object, filled, labels_of, with_status
from kubeling.machinery.selectors import selector_from

ALLOWED = "DisruptionAllowed"
TARGET = "DisruptionTarget"
"""The condition of a pod that is about to be removed for no fault of its own."""


def disrupted(pod: Object, reason: str, message: str, now: str) -> Object:
    """The pod with the condition that says why it is about to be removed."""
    condition = filled(
        {"type": TARGET, "status": "True", "lastProbeTime": None},
        reason=reason,
        message=message,
        observedGeneration=pod["metadata"].get("generation"),
    )
    return with_status(pod, conditions=set_condition(conditions_of(pod), condition, now))


def budgets_over(pod: Object, budgets: Iterable[Object]) -> list[Object]:
    """Takes those of the pod's namespace."""
    labels = labels_of(pod)
    return [each for each in budgets if selector_from(each["spec"].get("selector")).matches(labels)]


def allowing(status: Object, count: int, now: str, failure: str = "") -> Object:
    """The status of a budget with this many disruptions left, and the condition that says so."""
    reason = "SyncFailed" if failure else "SufficientPods" if count else "InsufficientPods"
    condition = filled(
        {"type": ALLOWED, "status": str(count > 0), "reason": reason, "message": failure},
        observedGeneration=status.get("observedGeneration"),
    )
    conditions = set_condition(status.get("conditions", ()), condition, now)
    return status | {"disruptionsAllowed": count, "conditions": conditions}
