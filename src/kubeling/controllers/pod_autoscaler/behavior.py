"""Holds back what the metrics recommend: by recent recommendations, by rate, and by the bounds.

Load that dips for a minute should not cost pods that take two to start. So each recommendation is
remembered for a stabilization window, and the most cautious in the window counts. The policies of
`spec.behavior` then limit how many pods may come or go in a period.

Upstream: `normalizeDesiredReplicasWithBehaviors`, in pkg/controller/podautoscaler/horizontal.go.
"""

from math import ceil
from typing import NamedTuple

from kubeling.machinery.objects import Object, dig

_DOWNSCALE_WINDOW = 300
_LONGEST_PERIOD = 1800
_REMARKS = {
    "ReadyForNewScale": "recommended size matches current size",
    "ScaleUpStabilized": "recent recommendations were lower than current one, "
    "applying the lowest recent recommendation",
    "ScaleDownStabilized": "recent recommendations were higher than current one, "
    "applying the highest recent recommendation",
    "DesiredWithinRange": "the desired count is within the acceptable range",
    "ScaleUpLimit": "the desired replica count is increasing faster than the maximum scale rate",
    "ScaleDownLimit": "the desired replica count is decreasing faster than the maximum scale rate",
    "TooManyReplicas": "the desired replica count is more than the maximum replica count",
    "TooFewReplicas": "the desired replica count is less than the minimum replica count",
}

_Series = tuple[tuple[float, int], ...]
"""Times, each with a number of replicas."""


class ScaleHistory(NamedTuple):
    recommendations: _Series
    changes: _Series = ()
    """The replicas added, or if negative removed."""

    def recommended(self, spec: Object, replicas: int, now: float) -> "ScaleHistory":
        kept = _within(self.recommendations, max(_windows(spec)), now)
        return self._replace(recommendations=(*kept, (now, replicas)))

    def changed(self, by: int, now: float) -> "ScaleHistory":
        return self._replace(changes=(*_within(self.changes, _LONGEST_PERIOD, now), (now, by)))


def condition(type_: str, holds: bool, reason: str, message: str = "") -> Object:
    """One of an autoscaler's conditions. Most reasons have a fixed message."""
    message = message or _REMARKS[reason]
    return {"type": type_, "status": str(holds), "reason": reason, "message": message}


def normalized(
    spec: Object, current: int, recommended: int, history: ScaleHistory, now: float
) -> tuple[int, list[Object]]:
    """The replicas to scale to, and the conditions that say what held the number back."""
    up, down = (
        [recommended, *(replicas for _, replicas in _within(history.recommendations, window, now))]
        for window in _windows(spec)
    )
    steady = min(max(current, min(up)), max(down)) if "behavior" in spec else max(down)
    held = "ScaleUpStabilized" if steady < recommended else "ScaleDownStabilized"
    allowed, limit = _limited(spec, current, steady, history.changes, now)
    return allowed, [
        condition("AbleToScale", True, "ReadyForNewScale" if steady == recommended else held),
        condition("ScalingLimited", allowed != steady, limit),
    ]


def _limited(
    spec: Object, current: int, wanted: int, changes: _Series, now: float
) -> tuple[int, str]:
    least, most = 0, max(4, 2 * current)
    if behavior := spec.get("behavior"):
        least = _furthest(behavior["scaleDown"], -1, current, changes, now)
        most = _furthest(behavior["scaleUp"], +1, current, changes, now)
    if wanted > most and most < spec["maxReplicas"]:
        return most, "ScaleUpLimit"
    if wanted > spec["maxReplicas"]:
        return spec["maxReplicas"], "TooManyReplicas"
    if wanted < least and least > spec["minReplicas"]:
        return least, "ScaleDownLimit"
    if wanted < spec["minReplicas"]:
        return spec["minReplicas"], "TooFewReplicas"
    return wanted, "DesiredWithinRange"


def _furthest(rules: Object, direction: int, current: int, changes: _Series, now: float) -> int:
    """The count that the policies allow now, up (+1) or down (-1)."""
    distances = []
    for policy in rules["policies"]:
        start = current - sum(by for _, by in _within(changes, policy["periodSeconds"], now))
        if policy["type"] == "Pods":
            reach = start + direction * policy["value"]
        else:
            exact = start * (1 + direction * policy["value"] / 100)
            reach = ceil(exact) if direction > 0 else int(exact)
        distances.append(max(0, direction * (reach - current)))
    choice = {"Max": max(distances), "Min": min(distances), "Disabled": 0}
    return current + direction * int(choice[rules["selectPolicy"]])


def _windows(spec: Object) -> tuple[int, int]:
    field = "stabilizationWindowSeconds"
    return (
        dig(spec, "behavior", "scaleUp", field, default=0),
        dig(spec, "behavior", "scaleDown", field, default=_DOWNSCALE_WINDOW),
    )


def _within(series: _Series, seconds: int, now: float) -> _Series:
    return tuple(entry for entry in series if entry[0] > now - seconds)
