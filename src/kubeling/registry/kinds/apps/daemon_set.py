"""DaemonSet: one pod on each node that its template fits.

A rolling update either removes a node's old pod first (`maxUnavailable`) or starts the new one
first (`maxSurge`), so exactly one of the two is not zero. The server counts the changes of the
template in an annotation, which stands for a field of an older API version.

Upstream: pkg/registry/apps/daemonset/strategy.go; pkg/apis/apps/validation/validation.go.
"""

import re

from kubeling.machinery.errors import BadRequest
from kubeling.machinery.objects import Object, annotations_of, dig, filled, same, with_metadata
from kubeling.machinery.resources import DAEMON_SETS
from kubeling.registry.kinds.apps import workload
from kubeling.registry.kinds.pod.spec import check_template
from kubeling.registry.kinds.pod.templates import prepare_template
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Kind, Request, status_view
from kubeling.registry.validation.checks import Field
from kubeling.rules.template_defaults import TEMPLATE_DEFAULTS

_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"


def _default(daemon_set: Object) -> Object:
    """The annotation stands for a field that v1 lacks, so every writer is taken to send it."""
    return _with_template_generation(daemon_set, _template_generation(daemon_set))


def _template_generation(daemon_set: Object) -> int:
    text = annotations_of(daemon_set).get(_TEMPLATE_GENERATION, "0")
    if not re.fullmatch("[-+]?[0-9]{1,18}", text):
        raise BadRequest(f'the annotation {_TEMPLATE_GENERATION} must be an integer, not "{text}"')
    return int(text)


def _counted(daemon_set: Object, old: Object | None, _: Request) -> Object:
    """Raises the template's generation if the template has changed.

    A writer's value is ignored on update.
    """
    if old is None:
        return _with_template_generation(daemon_set, max(1, _template_generation(daemon_set)))
    changed = not same(daemon_set["spec"]["template"], old["spec"]["template"])
    return _with_template_generation(daemon_set, _template_generation(old) + changed)


def _with_template_generation(daemon_set: Object, count: int) -> Object:
    annotations = annotations_of(daemon_set) | {_TEMPLATE_GENERATION: str(count)}
    return with_metadata(daemon_set, annotations=annotations)


def _prepare(daemon_set: Object, old: Object | None, request: Request) -> Object:
    daemon_set = prepare_template(daemon_set, old, request, "spec.template")
    return _counted(daemon_set, old, request)


def _validate(daemon_set: Field) -> None:
    spec = daemon_set["spec"]
    workload.check_selector(spec)
    workload.check_not_empty(spec["selector"].immutable(), "daemonset")
    check_template(spec["template"])
    workload.check_runs_forever(spec["template"], "DaemonSet")
    spec["minReadySeconds"].at_least(0)
    spec["revisionHistoryLimit"].at_least(0)
    strategy = spec["updateStrategy"]
    if strategy["type"].value == "RollingUpdate":
        _check_bounds(strategy["rollingUpdate"])
    elif strategy["type"].value != "OnDelete":
        strategy.unsupported("RollingUpdate", "OnDelete")


def _check_bounds(bounds: Field) -> None:
    unavailable = workload.check_count_or_percent(bounds["maxUnavailable"])
    surge = workload.check_count_or_percent(bounds["maxSurge"])
    if unavailable and surge:
        bounds["maxSurge"].invalid("may not be set when maxUnavailable is non-zero")
    elif not unavailable and not surge:
        bounds["maxUnavailable"].missing("cannot be 0 when maxSurge is 0")


def _node_selector(daemon_set: Object, _: float) -> str:
    return workload.labels_text(dig(daemon_set, "spec", "template", "spec", "nodeSelector"))


def _validate_status(daemon_set: Field) -> None:
    workload.check_counters(daemon_set["status"])


DAEMON_SET = Kind(
    DAEMON_SETS,
    short_names=("ds",),
    categories=("all",),
    defaults=TEMPLATE_DEFAULTS
    | {
        "apps.v1.DaemonSet": _default,
        "apps.v1.DaemonSetSpec": lambda spec: filled(spec, revisionHistoryLimit=10),
        "apps.v1.DaemonSetUpdateStrategy": workload.rolling(maxUnavailable=1, maxSurge=0),
    },
    prepare=_prepare,
    validate=_validate,
    generation=("spec",),
    subresources=[status_view(_validate_status, prepare=_counted)],
    columns=[
        NAME,
        Column("Desired", value_at("status.desiredNumberScheduled", 0), "integer"),
        Column("Current", value_at("status.currentNumberScheduled", 0), "integer"),
        Column("Ready", value_at("status.numberReady", 0), "integer"),
        Column("Up-to-date", value_at("status.updatedNumberScheduled", 0), "integer"),
        Column("Available", value_at("status.numberAvailable", 0), "integer"),
        Column("Node Selector", _node_selector),
        AGE,
        *workload.TEMPLATE_COLUMNS,
    ],
)
