"""What an autoscaler does about what it has found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kubeling.controllers.pod_autoscaler.behavior import ScaleHistory, condition, tempered
from kubeling.controllers.pod_autoscaler.sources import Advice, Failure
from kubeling.machinery.objects import Object, count_at
from kubeling.machinery.resources import Resource
from kubeling.reconcile.events import Event


class Obstacle(NamedTuple):
    """Keeps any metric from being consulted."""

    event: str
    reason: str
    message: str
    remark: str = ""
    """For the condition, if it words it differently."""


class MetricFindings(NamedTuple):
    resource: Resource
    scale: Object
    metrics: Sequence[Advice | Failure] | Obstacle = ()

    @property
    def lack_usage(self) -> bool:
        failures = (each for each in self.metrics if isinstance(each, Failure))
        return any(each.reason.endswith("ResourceMetric") for each in failures)


@dataclass
class ScaleDecision:
    replicas: int | None
    """None if it cannot be told."""
    why: str = ""
    conditions: list[Object] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    metrics: list[Object] | None = None
    advised: int | None = None


def by_bounds(spec: Object, current: int) -> ScaleDecision | None:
    """None if it is for the metrics to say."""
    if current == 0:
        why = "scaling is disabled since the replica count of the target is zero"
        return ScaleDecision(
            0, conditions=[condition("ScalingActive", False, "ScalingDisabled", why)]
        )
    if current > spec["maxReplicas"]:
        return ScaleDecision(
            spec["maxReplicas"], "Current number of replicas above Spec.MaxReplicas"
        )
    if current < spec["minReplicas"]:
        return ScaleDecision(
            spec["minReplicas"], "Current number of replicas below Spec.MinReplicas"
        )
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
    if decision.advised is not None:
        decision.replicas, conditions = tempered(spec, current, decision.advised, history, now)
        decision.conditions += conditions
    return decision


def _by_metrics(
    autoscaler: Object, current: int, found: Sequence[Advice | Failure]
) -> ScaleDecision:
    failures = [each for each in found if isinstance(each, Failure)]
    events = [Event(autoscaler, each.reason, each.message, warning=True) for each in failures]
    advice = (each for each in found if isinstance(each, Advice))
    highest = max(advice, key=lambda each: each.replicas, default=None)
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
        why = f"{highest.origin} above target" if highest.replicas > current else ""
        why = "All metrics below target" if highest.replicas < current else why
        remark = f"the HPA was able to successfully calculate a replica count from {highest.origin}"
        active = condition("ScalingActive", True, "ValidMetricFound", remark)
        decision = ScaleDecision(None, why, [active], events, advised=highest.replicas)
    decision.metrics = [each.status if isinstance(each, Advice) else {"type": ""} for each in found]
    return decision


def _undecided(
    autoscaler: Object, reason: str, remark: str, summary: str, events: list[Event]
) -> ScaleDecision:
    last = Event(autoscaler, "FailedComputeMetricsReplicas", summary, warning=True)
    return ScaleDecision(
        None, "", [condition("ScalingActive", False, reason, remark)], [*events, last]
    )
