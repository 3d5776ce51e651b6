"""What an autoscaler does about what it has found.

A target outside the bounds is brought within them, and one at zero replicas is left alone, whatever
the metrics say. Otherwise the highest proposal counts. If a metric is missing, the others may scale
the target up but not down.

Upstream: `computeReplicasForMetrics`, in pkg/controller/podautoscaler/horizontal.go.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kubeling.controllers.pod_autoscaler.behavior import ScaleHistory, condition, normalized
from kubeling.controllers.pod_autoscaler.sources import Failure, Proposal
from kubeling.machinery.objects import Object, count_at
from kubeling.machinery.resources import Resource
from kubeling.reconcile.events import Event


class Obstacle(NamedTuple):
    """A fault in the target's selector, which keeps every metric from being read."""

    event: str
    reason: str
    message: str
    remark: str = ""
    """For the condition, if it words it differently."""


class MetricFindings(NamedTuple):
    """The target's scale, and what each of the autoscaler's metrics proposes."""

    resource: Resource
    scale: Object
    metrics: Sequence[Proposal | Failure] | Obstacle = ()

    @property
    def lack_usage(self) -> bool:
        """Whether a metric of the pods' CPU or memory could not be read."""
        failures = (each for each in self.metrics if isinstance(each, Failure))
        return any(each.reason.endswith("ResourceMetric") for each in failures)


@dataclass
class ScaleDecision:
    replicas: int | None
    """The size to scale to, or None if the metrics do not tell."""
    why: str = ""
    conditions: list[Object] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    metrics: list[Object] | None = None
    recommended: int | None = None


def by_bounds(spec: Object, current: int) -> ScaleDecision | None:
    """The decision if the bounds alone make it, or None if it is for the metrics to say."""
    if current == 0:
        why = "scaling is disabled since the replica count of the target is zero"
        disabled = condition("ScalingActive", False, "ScalingDisabled", why)
        return ScaleDecision(0, conditions=[disabled])
    least, most = spec["minReplicas"], spec["maxReplicas"]
    if current > most:
        return ScaleDecision(most, "Current number of replicas above Spec.MaxReplicas")
    if current < least:
        return ScaleDecision(least, "Current number of replicas below Spec.MinReplicas")
    return None


def decide(
    autoscaler: Object, findings: MetricFindings, history: ScaleHistory, now: float
) -> ScaleDecision:
    spec, current = autoscaler["spec"], count_at(findings.scale, "spec", "replicas")
    if decision := by_bounds(spec, current):
        return decision
    if isinstance(findings.metrics, Obstacle):
        obstacle = findings.metrics
        warning = Event(autoscaler, obstacle.event, obstacle.message, warning=True)
        remark = obstacle.remark or obstacle.message
        return _undecided(autoscaler, obstacle.reason, remark, obstacle.message, [warning])
    decision = _by_metrics(autoscaler, current, findings.metrics)
    if decision.recommended is not None:
        decision.replicas, conditions = normalized(
            spec, current, decision.recommended, history, now
        )
        decision.conditions += conditions
    return decision


def _by_metrics(
    autoscaler: Object, current: int, found: Sequence[Proposal | Failure]
) -> ScaleDecision:
    failures = [each for each in found if isinstance(each, Failure)]
    events = [Event(autoscaler, each.reason, each.message, warning=True) for each in failures]
    proposals = (each for each in found if isinstance(each, Proposal))
    highest = max(proposals, key=lambda each: each.replicas, default=None)
    # The metric that is missing may be the one that needs the replicas.
    if highest is None or (failures and highest.replicas < current):
        reason, message, what = failures[0]
        summary = (
            f"invalid metrics ({len(failures)} invalid out of {len(found)}), "
            f"first error is: failed to get {what} metric value: {message}"
        )
        remark = f"the HPA was unable to compute the replica count: {message}"
        decision = _undecided(autoscaler, reason, remark, summary, events)
    else:
        why = ""
        if highest.replicas > current:
            why = f"{highest.origin} above target"
        elif highest.replicas < current:
            why = "All metrics below target"
        remark = f"the HPA was able to successfully calculate a replica count from {highest.origin}"
        active = condition("ScalingActive", True, "ValidMetricFound", remark)
        decision = ScaleDecision(None, why, [active], events, recommended=highest.replicas)
    decision.metrics = [
        each.status if isinstance(each, Proposal) else {"type": ""} for each in found
    ]
    return decision


def _undecided(
    autoscaler: Object, reason: str, remark: str, summary: str, events: list[Event]
) -> ScaleDecision:
    last = Event(autoscaler, "FailedComputeMetricsReplicas", summary, warning=True)
    inactive = condition("ScalingActive", False, reason, remark)
    return ScaleDecision(None, conditions=[inactive], events=[*events, last])
