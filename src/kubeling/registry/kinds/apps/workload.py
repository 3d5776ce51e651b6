"""What the kinds that run copies of a pod template have in common.

These are the rules for selectors, for bounds such as `maxUnavailable: 25%` and for the counts in a
status, and the columns that `kubectl get -o wide` adds.

Upstream: pkg/apis/apps/validation/validation.go.
"""

import re
from collections.abc import Mapping

from kubeling.machinery.objects import EMPTY, Object, dig, filled
from kubeling.machinery.schema.defaulting import Default
from kubeling.machinery.selectors import selector_from
from kubeling.registry.kinds.apps.scale import scale_view
from kubeling.registry.kinds.pod.templates import prepare_template
from kubeling.registry.kinds.pod.warnings import hostname_warnings
from kubeling.registry.rest.columns import Cell, Column
from kubeling.registry.rest.kind import Request
from kubeling.registry.validation.checks import Field
from kubeling.registry.validation.metadata import check_label_selector


def rolling(**bounds: int | str) -> Default:
    """The default of an update strategy that rolls within these bounds."""

    def default(strategy: Object) -> Object:
        strategy = filled(strategy, type="RollingUpdate")
        given = strategy.get("rollingUpdate")
        if strategy["type"] == "RollingUpdate":
            return strategy | {"rollingUpdate": filled(given or EMPTY, **bounds)}
        if given is None:
            return strategy
        return strategy | {"rollingUpdate": filled(given, **dict.fromkeys(bounds, 0))}

    return default


def prepare_workload(
    workload: Object, old: Object | None, request: Request, template: str = "spec.template"
) -> Object:
    """Prepares the template, and warns of a name that would make poor host names for the pods."""
    if old is None:
        request.warnings += hostname_warnings(request.name)
    return prepare_template(workload, old, request, template)


def check_selector(spec: Field) -> bool:
    """Checks the selector and that the template's labels match it.

    Returns whether it is well-formed.
    """
    selector, labels = spec["selector"], spec["template"]["metadata"]["labels"]
    problems_before = len(spec.found)
    check_label_selector(selector)
    if len(spec.found) > problems_before:
        return False
    if not selector_from(selector.value).matches(labels.value or EMPTY):
        labels.invalid("`selector` does not match template `labels`")
    return True


def check_not_empty(selector: Field, workload: str) -> None:
    if selector.value == {}:
        selector.invalid(f"empty selector is invalid for {workload}")


def check_runs_forever(template: Field, kind: str) -> None:
    """Refuses a template whose pods would end by themselves, only to be replaced."""
    spec = template["spec"]
    spec["restartPolicy"].one_of("Always")
    spec["activeDeadlineSeconds"].absent(f"activeDeadlineSeconds in {kind} is not Supported")


def check_count_or_percent(field: Field, *, beyond_all: bool = False) -> bool:
    """Returns whether it holds a number other than 0. `beyond_all` allows more than 100%."""
    if not isinstance(field.value, str):
        return bool(field.at_least(0).value)
    if not re.fullmatch("[0-9]+%", field.value):
        field.invalid(
            "a valid percent string must be a numeric string followed by an ending '%' "
            "(e.g. '1%',  or '93%', regex used for validation is '[0-9]+%')"
        )
        return bool(re.fullmatch("[-+]?0*[1-9][0-9]*", field.value))
    digits = field.value.removesuffix("%").lstrip("0")
    percent = int(digits[:19] or 0)  # Python refuses to parse a number of very many digits
    if percent > 100 and not beyond_all:
        field.invalid("must not be greater than 100%")
    return percent > 0


def check_counters(status: Field) -> None:
    """No number in the status is negative, and `collisionCount` never falls."""
    for name, value in status.value.items():
        if type(value) is int:
            status[name].at_least(0)
    collisions = status["collisionCount"]
    if collisions.old is not None and (not collisions or collisions.value < collisions.old):
        collisions.holding(collisions.value or 0).invalid("cannot be decremented")


def check_counts(status: Field, *parts_of_replicas: str, ready: str = "readyReplicas") -> None:
    """No part of the replicas is more than all of them. `ready` names that count in a message."""
    check_counters(status)
    for name in (*parts_of_replicas, "readyReplicas", "availableReplicas"):
        if (count := status[name].value or 0) > (status["replicas"].value or 0):
            status[name].holding(count).invalid("cannot be greater than status.replicas")
    if (available := status["availableReplicas"].value or 0) > (status["readyReplicas"].value or 0):
        status["availableReplicas"].holding(available).invalid(f"cannot be greater than {ready}")


def selector_text(selector: Object | None) -> str:
    return (selector and str(selector_from(selector))) or "<none>"


def labels_text(labels: Mapping[str, str] | None) -> str:
    return selector_text({"matchLabels": labels or EMPTY})


def ready_cell(workload: Object, _: float) -> str:
    return f"{workload['status'].get('readyReplicas', 0)}/{workload['spec']['replicas']}"


def template_columns(*path_to_spec: str) -> list[Column]:
    def of_containers(field: str) -> Cell:
        return lambda workload, _: ",".join(
            container.get(field, "")
            for container in dig(workload, *path_to_spec, "template", "spec", "containers")
        )

    def selector(workload: Object, _: float) -> str:
        return selector_text(dig(workload, *path_to_spec, "selector"))

    return [
        Column("Containers", of_containers("name"), wide=True),
        Column("Images", of_containers("image"), wide=True),
        Column("Selector", selector, wide=True),
    ]


TEMPLATE_COLUMNS = template_columns("spec")
SCALE_VIEW = scale_view(lambda workload: selector_text(workload["spec"]["selector"]))
