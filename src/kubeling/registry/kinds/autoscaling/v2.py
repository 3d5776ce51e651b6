"""HorizontalPodAutoscaler: sets a workload's replicas so that metrics stay near their targets.

One without metrics aims at 80% of the CPU requested. `behavior` limits how fast it scales, and gets
its defaults only if it is given at all.

Upstream: pkg/registry/autoscaling/horizontalpodautoscaler/strategy.go;
pkg/apis/autoscaling/validation/validation.go.
"""

from typing import Any

from kubeling.machinery.objects import EMPTY, Object, dig, filled, with_spec
from kubeling.machinery.resources import AUTOSCALERS
from kubeling.registry.kinds.autoscaling.conversion import DEFAULT_METRICS, without_v1_annotations
from kubeling.registry.kinds.autoscaling.metrics import check_metric, check_reference, targets_text
from kubeling.registry.kinds.gates import drop_disabled_fields
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Kind, status_view
from kubeling.registry.validation.checks import Field

_FOUR_PODS = {"type": "Pods", "value": 4, "periodSeconds": 15}
_ALL_PODS = {"type": "Percent", "value": 100, "periodSeconds": 15}


def _default_behavior(behavior: Object) -> Object:
    up, down = behavior.get("scaleUp", EMPTY), behavior.get("scaleDown", EMPTY)
    return {
        "scaleUp": filled(
            up, stabilizationWindowSeconds=0, selectPolicy="Max", policies=[_FOUR_PODS, _ALL_PODS]
        ),
        "scaleDown": filled(down, selectPolicy="Max", policies=[_ALL_PODS]),
    }


def _validate(autoscaler: Field) -> None:
    spec = autoscaler["spec"]
    least, most = spec["minReplicas"].at_least(1), spec["maxReplicas"].positive()
    most.at_least(least.value, "must be greater than or equal to `minReplicas`")
    target = spec["scaleTargetRef"]
    check_reference(target, needs_group=target["kind"].value != "ReplicationController")
    types = set()
    for metric in spec["metrics"]:
        check_metric(metric)
        types.add(metric["type"].value)
    if least.value == 0 and not types & {"Object", "External"}:
        spec["metrics"].forbidden(
            "must specify at least one Object or External metric to support scaling to zero "
            "replicas"
        )
    for direction in ("scaleUp", "scaleDown"):
        if rules := spec["behavior"][direction]:
            _check_rules(rules)


def _check_rules(rules: Field) -> None:
    window = rules["stabilizationWindowSeconds"]
    window.at_least(0, "must be greater than or equal to zero").at_most(3600)
    rules["selectPolicy"].chosen_from("Disabled", "Max", "Min")
    if not rules["policies"].value:
        rules["policies"].missing("must specify at least one Policy")
    for policy in rules["policies"]:
        policy["type"].chosen_from("Percent", "Pods")
        policy["value"].positive("must be greater than zero")
        policy["periodSeconds"].positive("must be greater than zero").at_most(1800)


def validate_status(autoscaler: Field) -> None:
    autoscaler["status"]["currentReplicas"].at_least(0)
    autoscaler["status"]["desiredReplicas"].at_least(0)


def _reference(autoscaler: Object, _: float) -> str:
    return "{kind}/{name}".format_map(autoscaler["spec"]["scaleTargetRef"])


class _Autoscaler(Kind, frozen=True):
    def decode(self, value: Any, old: Object | None) -> tuple[Object, list[str]]:
        """Keeps an empty list of policies, which is refused where an absent one has a default."""
        obj, unknown = super().decode(value, old)
        behavior = dig(obj, "spec", "behavior", default=EMPTY)
        emptied = {
            direction: rules | {"policies": []}
            for direction, rules in behavior.items()
            if dig(value, "spec", "behavior", direction, "policies") == []
        }
        return with_spec(obj, behavior=behavior | emptied) if emptied else obj, unknown


AUTOSCALER = _Autoscaler(
    AUTOSCALERS,
    short_names=("hpa",),
    categories=("all",),
    defaults={
        "autoscaling.v2.HorizontalPodAutoscaler": without_v1_annotations,
        "autoscaling.v2.HorizontalPodAutoscalerSpec": lambda spec: filled(
            spec, minReplicas=1, metrics=DEFAULT_METRICS
        ),
        "autoscaling.v2.HorizontalPodAutoscalerBehavior": _default_behavior,
    },
    prepare=drop_disabled_fields,
    validate=_validate,
    subresources=[status_view(validate_status)],
    columns=[
        NAME,
        Column("Reference", _reference),
        Column("Targets", lambda autoscaler, _: targets_text(autoscaler)),
        Column("MinPods", lambda autoscaler, _: str(autoscaler["spec"]["minReplicas"])),
        Column("MaxPods", value_at("spec.maxReplicas")),
        Column("Replicas", value_at("status.currentReplicas", 0)),
        AGE,
    ],
)
