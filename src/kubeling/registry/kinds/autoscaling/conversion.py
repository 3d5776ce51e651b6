"""Converts an autoscaler between v1 and v2.

v1 has only a target for CPU. A v1 client that reads an object and writes it back must not wipe the
other metrics, so they travel as JSON in annotations. That text is spelt as Go would write it, since
clients can see it.

Upstream: pkg/apis/autoscaling/v1/conversion.go.
"""

import json
from typing import Any

from kubeling.machinery.objects import EMPTY, Object, annotations_of, dig, with_annotations
from kubeling.machinery.schema.catalog import SchemaType, type_named, type_of
from kubeling.machinery.schema.decoding import decode
from kubeling.registry.kinds.autoscaling.metrics import SOURCES

_KIND = "HorizontalPodAutoscaler"
_PREFIX = "autoscaling.alpha.kubernetes.io/"
_ANNOTATED = {
    "metrics": "autoscaling.v1.MetricSpec",
    "behavior": "autoscaling.v2.HorizontalPodAutoscalerBehavior",
    "current-metrics": "autoscaling.v1.MetricStatus",
    "conditions": "autoscaling.v1.HorizontalPodAutoscalerCondition",
}
_AMOUNTS = ("value", "averageValue", "averageUtilization")


def _cpu_metric(percent: int) -> Object:
    target = {"type": "Utilization", "averageUtilization": percent}
    return {"type": "Resource", "resource": {"name": "cpu", "target": target}}


DEFAULT_METRICS = [_cpu_metric(80)]


def without_v1_annotations(autoscaler: Object) -> Object:
    ours = {_PREFIX + name: None for name in _ANNOTATED}
    if not ours.keys() & annotations_of(autoscaler).keys():
        return autoscaler
    return with_annotations(autoscaler, ours)


def to_v1(autoscaler: Object) -> Object:
    spec, status = autoscaler["spec"], autoscaler["status"]
    wanted, current = spec.get("metrics", []), status["currentMetrics"] or []
    extras = {
        "metrics": [_flat(m, "target") for m in wanted if not _cpu_percents([m], "target")],
        "behavior": spec.get("behavior"),
        "current-metrics": [_flat(metric, "current") for metric in current],
        "conditions": status.get("conditions"),
    }
    written = {_PREFIX + name: _write(name, value) for name, value in extras.items() if value}
    annotated = with_annotations(autoscaler, written)
    first_target = next(iter(_cpu_percents(wanted, "target")), None)
    last_measured = next(reversed(_cpu_percents(current, "current")), None)
    v1_spec = {"targetCPUUtilizationPercentage": first_target}
    v1_status = {"currentCPUUtilizationPercentage": last_measured}
    return _as_version("autoscaling/v1", annotated, v1_spec, v1_status)


def without_implied_metrics(autoscaler: Object) -> Object:
    """A v1 object, without the annotation of current metrics if it only repeats the status."""
    plain = with_annotations(autoscaler, {_PREFIX + "current-metrics": None})
    is_implied = annotations_of(to_v1(to_v2(plain))) == annotations_of(autoscaler)
    return plain if is_implied else autoscaler


def to_v2(autoscaler: Object) -> Object:
    extras = {name: _read(autoscaler, name) for name in _ANNOTATED}
    wanted = [_nested(metric, "target") for metric in extras["metrics"] or ()]
    if (percent := autoscaler["spec"].get("targetCPUUtilizationPercentage")) is not None:
        wanted.append(_cpu_metric(percent))
    current = [_nested(metric, "current") for metric in extras["current-metrics"] or ()]
    used = dig(autoscaler, "status", "currentCPUUtilizationPercentage")
    if not current and used is not None:
        resource = {"name": "cpu", "current": {"averageUtilization": used}}
        current = [{"type": "Resource", "resource": resource}]
    spec = {"metrics": wanted or DEFAULT_METRICS, "behavior": extras["behavior"] or None}
    status = {"currentMetrics": current, "conditions": extras["conditions"]}
    return _as_version("autoscaling/v2", without_v1_annotations(autoscaler), spec, status)


def _as_version(api_version: str, autoscaler: Object, spec: Object, status: Object) -> Object:
    """Decoding prunes the fields of the other version."""
    mixed = autoscaler | {
        "apiVersion": api_version,
        "spec": autoscaler["spec"] | spec,
        "status": autoscaler.get("status", EMPTY) | status,
    }
    result: Object = decode(type_of(api_version, _KIND), mixed)[0]
    return result


def _cpu_percents(metrics: list[Object], side: str) -> list[int]:
    of_cpu = (m for m in metrics if (m["type"], dig(m, "resource", "name")) == ("Resource", "cpu"))
    percents = (dig(metric, "resource", side, "averageUtilization") for metric in of_cpu)
    return [percent for percent in percents if percent is not None]


def _flat_names(source: str, side: str) -> dict[str, tuple[str, ...]]:
    """Each field of a metric source in v1, with its path in v2. `side` is target or current."""
    paths: dict[str, tuple[str, ...]] = {side + _capital(name): (side, name) for name in _AMOUNTS}
    return paths | {
        "name": ("name",),
        "container": ("container",),
        "target": ("describedObject",),
        "metricName": ("metric", "name"),
        "metricSelector" if source == "external" else "selector": ("metric", "selector"),
        "averageValue": (side, "averageValue"),
    }


def _flat(metric: Object, side: str) -> Object:
    """A metric as v1 has it, with the fields of each source on one level."""
    result = dict(metric)
    for source in (name for name in SOURCES.values() if name in metric):
        paths = _flat_names(source, side)
        result[source] = {name: dig(metric[source], *path) for name, path in paths.items()}
    return result


def _nested(metric: Object, side: str) -> Object:
    """A metric as v2 has it: the reverse of `_flat`."""
    result = dict(metric)
    for source in (name for name in SOURCES.values() if name in metric):
        nested: Object = {side: {}, "metric": {}}
        for name, (*above, last) in _flat_names(source, side).items():
            if name in metric[source]:
                dig(nested, *above)[last] = metric[source][name]
        nested[side]["type"] = _target_type(source, nested[side])
        result[source] = nested
    return result


def _target_type(source: str, target: Object) -> str:
    if "averageUtilization" in target:
        return "Utilization"
    averaged = source == "object" and "averageValue" in target
    return "Value" if "value" in target and not averaged else "AverageValue"


def _annotation_type(name: str) -> SchemaType:
    struct = type_named(_ANNOTATED[name])
    return struct if name == "behavior" else SchemaType("list", item=struct)


def _read(autoscaler: Object, name: str) -> Any:
    """An annotation that cannot be read counts as absent, as it does in Kubernetes."""
    type_ = _annotation_type(name)
    try:
        value = json.loads(annotations_of(autoscaler).get(_PREFIX + name, "null"))
        return decode(type_, _in_any_case(type_, value))[0]
    except (ValueError, RecursionError):
        return None


def _in_any_case(type_: SchemaType, value: Any) -> Any:
    """Matches keys to fields regardless of case, as Go's JSON decoder does."""
    if isinstance(value, list) and type_.item:
        return [_in_any_case(type_.item, item) for item in value]
    if not isinstance(value, dict) or type_.form != "struct":
        return value
    given = {name.lower(): item for name, item in value.items()}
    return {n: _in_any_case(f.type, given.get(n.lower())) for n, f in type_.fields.items()}


def _write(name: str, value: Any) -> str:
    type_ = _annotation_type(name)
    ordered = _in_go_order(type_, decode(type_, value)[0], untagged=name == "behavior")
    text = json.dumps(ordered, separators=(",", ":"), ensure_ascii=False)
    return text.translate({ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"})


def _in_go_order(type_: SchemaType, value: Any, *, untagged: bool) -> Any:
    """Go writes the behavior from a struct without JSON tags: capitalized, and with its nulls."""
    if isinstance(value, list):
        return [_in_go_order(type_.child(""), item, untagged=untagged) for item in value]
    if not isinstance(value, dict):
        return value
    if type_.form == "map":
        return dict(sorted(value.items()))
    ordered = {}
    for name, field in type_.fields.items():
        if untagged or name in value:
            key = _capital(name) if untagged else name
            ordered[key] = _in_go_order(field.type, value.get(name), untagged=untagged)
    return ordered


def _capital(name: str) -> str:
    return name[0].upper() + name[1:]
