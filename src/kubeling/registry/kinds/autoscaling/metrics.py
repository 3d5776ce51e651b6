"""The metrics that an autoscaler follows: their rules, and how `kubectl get` sums them up.

Upstream: validateMetricSpec, in pkg/apis/autoscaling/validation/validation.go.
"""

from itertools import zip_longest

from kubeling.machinery import names
from kubeling.machinery.objects import EMPTY, Object, dig
from kubeling.registry.kinds.pod.amounts import container_resource_name, quantity_of
from kubeling.registry.validation.checks import Field

SOURCES = {
    "Object": "object",
    "External": "external",
    "Pods": "pods",
    "Resource": "resource",
    "ContainerResource": "containerResource",
}
_MOST_SHOWN = 2


def check_reference(reference: Field, *, needs_group: bool) -> None:
    for name in ("kind", "name"):
        reference[name].required().matches(names.path_segment)
    version = reference["apiVersion"]
    if (text := version.value or "").count("/") > 1:
        version.invalid(f"unexpected GroupVersion string: {text}")
    elif needs_group and not text.rpartition("/")[0]:
        version.invalid("apiVersion must specify API group")


def check_metric(metric: Field) -> None:
    metric["type"].required("must specify a metric source type").chosen_from(*sorted(SOURCES))
    given = [name for name in SOURCES.values() if metric[name]]
    if given:
        _check_source(given[0], metric[given[0]])
    if expected := SOURCES.get(metric["type"].value):
        metric[expected].required("must populate information for the given metric source")
    if len(given) > 1:
        for name in given:
            if name != expected:
                metric[name].forbidden("must populate the given metric source only")


def _check_source(name: str, source: Field) -> None:
    target = source["target"]
    _check_target(target)
    value, average = target["value"], target["averageValue"]
    if name in ("resource", "containerResource"):
        _check_resource_source(source, of_container=name == "containerResource")
        return
    source["metric"]["name"].required("must specify a metric name").matches(names.path_segment)
    if name == "pods":
        average.required("must specify a positive target averageValue")
    elif name == "object":
        check_reference(source["describedObject"], needs_group=False)
        if not value:
            average.required("must set either a target value or averageValue")
    elif not value:
        average.required("must set either a target value for metric or a per-pod target")
    elif average:
        value.forbidden("may not set both a target value for metric and a per-pod target")


def _check_resource_source(source: Field, *, of_container: bool) -> None:
    source["name"].required("must specify a resource name")
    if of_container:
        source["name"].matches(container_resource_name)
        source["container"].required("must specify a container").matches(names.dns_label)
    average, utilization = source["target"]["averageValue"], source["target"]["averageUtilization"]
    if not average:
        utilization.required("must set either a target raw value or a target utilization")
    elif utilization:
        average.forbidden("may not set both a target raw value and a target utilization")


def _check_target(target: Field) -> None:
    type_ = target["type"].required("must specify a metric target type")
    if type_.value not in ("Utilization", "Value", "AverageValue"):
        type_.invalid("must be either Utilization, Value, or AverageValue")
    for amount in (target["value"], target["averageValue"]):
        if amount and quantity_of(amount).nanos <= 0:
            amount.invalid("must be positive")
    target["averageUtilization"].positive()


def targets_text(autoscaler: Object) -> str:
    """The Targets column, such as `cpu: 40%/80%`."""
    wanted, current = autoscaler["spec"]["metrics"], autoscaler["status"]["currentMetrics"] or []
    shown = wanted[:_MOST_SHOWN]
    text = ", ".join(_progress(*pair) for pair in zip_longest(shown, current[: len(shown)]))
    return f"{text} + {len(wanted) - len(shown)} more..." if len(wanted) > len(shown) else text


def _progress(metric: Object, status: Object | None) -> str:
    name = SOURCES[metric["type"]]
    source, current = metric[name], dig(status, name, "current", default=EMPTY)
    target, label = source["target"], f"{source['name']}: " if "name" in source else ""
    if "averageValue" in target:
        suffix = " (avg)" if name in ("object", "external") else ""
        return f"{label}{current.get('averageValue', '<unknown>')}/{target['averageValue']}{suffix}"
    if not label:
        return f"{current.get('value', '<unknown>')}/{target['value']}"
    used = f"{current['averageUtilization']}%" if "averageUtilization" in current else "<unknown>"
    return f"{label}{used}/{target['averageUtilization']}%"
