"""Takes one turn of an autoscaler: measure, decide, scale the target, and report.

Metrics cannot be watched, so this is the rare controller that runs on a timer, and that sends
requests in `observe` before it plans. Its own status writes must not wake it, or it would measure
without pause.

Upstream: `reconcileAutoscaler`, in pkg/controller/podautoscaler/horizontal.go.
Differs: in its first 15 seconds, an autoscaler does not warn that its pods have no usage yet.
"""

from functools import partial

from kubeling.controllers.pod_autoscaler.behavior import ScaleHistory, condition
from kubeling.controllers.pod_autoscaler.decision import MetricFindings, decide
from kubeling.controllers.pod_autoscaler.observer import MetricsObserver
from kubeling.machinery.conditions import conditions_of, set_condition
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Key, Object, count_at, key_of, with_spec, with_status
from kubeling.machinery.resources import AUTOSCALERS
from kubeling.machinery.times import parse_timestamp, timestamp
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Plan, Remember, Step, Update

_PERIOD = 15


class HorizontalPodAutoscalerController(Controller[Key]):
    name = "horizontal-pod-autoscaler"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._histories: dict[Key, ScaleHistory] = manager.remember(f"{self.name}/histories", dict)
        self._observer = MetricsObserver(manager, self.client)
        self._observed: dict[Key, tuple[Object, MetricFindings | ApiError]] = {}
        self._autoscalers = manager.informer(AUTOSCALERS)
        self._autoscalers.on_change(self._changed)

    async def observe(self, key: Key) -> None:
        if autoscaler := self._autoscalers.get(key):
            self._observed[key] = autoscaler, await self._observer.observe(autoscaler)

    def plan(self, key: Key, now: float) -> Plan:
        if key not in self._observed:
            return NOTHING_TO_DO
        autoscaler, findings = self._observed.pop(key)
        if isinstance(findings, ApiError):
            action = f"get the target's current scale: {findings}"
            failed = _ability(False, "FailedGetScale", action)
            warning = Event(autoscaler, "FailedGetScale", str(findings), warning=True)
            return Plan([warning, *_record(autoscaler, now, failed)], now + _PERIOD)
        first_turn = parse_timestamp(autoscaler["metadata"]["creationTimestamp"]) + _PERIOD
        if now < first_turn and findings.lack_usage:
            return Plan(recheck_at=first_turn)  # its pods may be as new as it is: no cause to warn
        return self._sized(autoscaler, findings, now)

    def _sized(self, autoscaler: Object, findings: MetricFindings, now: float) -> Plan:
        key, current = key_of(autoscaler), count_at(findings.scale, "spec", "replicas")
        # The present size counts as a recommendation, so that a restart scales nothing down early.
        history = self._histories.get(key) or ScaleHistory(((now, current),))
        decision = decide(autoscaler, findings, history, now)
        got_scale = _ability(True, "SucceededGetScale", "get the target's current scale")
        if decision.recommended is not None:
            history = history.recommended(autoscaler["spec"], decision.recommended, now)
        steps: list[Step] = [Remember(self._histories, key, history), *decision.events]
        status = {"currentReplicas": current or None, "currentMetrics": decision.metrics}
        record = partial(_record, autoscaler, now, got_scale, *decision.conditions, **status)
        if (size := decision.replicas) is None or size == current:
            steps += record() if size is None else record(desiredReplicas=size)
            return Plan(steps, now + _PERIOD)
        message = f"New size: {size}; reason: {decision.why}"
        done = _ability(True, "SucceededRescale", f"update the target scale to {size}")

        def refused(error: ApiError) -> list[Step]:
            failed = _ability(False, "FailedUpdateScale", f"update the target scale: {error}")
            warning = Event(autoscaler, "FailedRescale", f"{message}; error: {error}", warning=True)
            return [warning, *record(failed)]

        steps += [
            Update(findings.resource, with_spec(findings.scale, replicas=size), "scale"),
            Remember(self._histories, key, history.changed(size - current, now)),
            Event(autoscaler, "SuccessfulRescale", message),
            *record(done, desiredReplicas=size, lastScaleTime=timestamp(now)),
        ]
        return Plan(steps, now + _PERIOD, refused)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        """A status that we wrote is no reason to measure again."""
        if old and not new:
            self._histories.pop(key_of(old), None)
            self._observer.forget(key_of(old))
        if not (old and new and old["spec"] == new["spec"]):
            self.queue.add(key_of(new or old or {}))


def _ability(able: bool, reason: str, action: str) -> Object:
    message = f"the HPA controller was {'able' if able else 'unable'} to {action}"
    return condition("AbleToScale", able, reason, message)


def _record(autoscaler: Object, now: float, *said: Object, **fields: object) -> list[Step]:
    """Writes these conditions and fields if they are news. Of two of one type, the later wins."""
    conditions = conditions_of(autoscaler)
    for each in {each["type"]: each for each in said}.values():
        conditions = set_condition(conditions, each, timestamp(now))
    fields["conditions"] = conditions
    if all(autoscaler["status"].get(name) == value for name, value in fields.items()):
        return []
    return [Update(AUTOSCALERS, with_status(autoscaler, **fields), "status")]
