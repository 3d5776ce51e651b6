"""What those who remove pods must agree on: disruption budgets, and the mark of a disrupted pod.

The disruption controller counts how many pods a PodDisruptionBudget can spare, and each eviction
takes one from that count. Both write it in the same form.

Upstream: staging/src/k8s.io/component-helpers/apps/poddisruptionbudget.
"""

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
    """Of the budgets of a pod's namespace, those whose selectors match it."""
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
