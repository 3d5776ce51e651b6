"""Deployment."""

import re

from kubeling.model.objects import EMPTY, Object, filled, updated
from kubeling.model.resources import DEPLOYMENTS
from kubeling.registry.checks import Field
from kubeling.registry.columns import AGE, NAME, Column, value_at
from kubeling.registry.kind import Kind, status_view
from kubeling.registry.kinds.apps.workload import (
    SCALE_VIEW,
    TEMPLATE_COLUMNS,
    check_counts,
    check_selected_template,
)
from kubeling.registry.kinds.pod.defaults import TEMPLATE_DEFAULTS


def _default_spec(spec: Object) -> Object:
    return filled(spec, replicas=1, revisionHistoryLimit=10, progressDeadlineSeconds=600)


def _default_strategy(strategy: Object) -> Object:
    strategy = filled(strategy, type="RollingUpdate")
    if strategy["type"] != "RollingUpdate":
        return strategy
    given = strategy.get("rollingUpdate", EMPTY)
    bounds = filled(given, maxUnavailable="25%", maxSurge="25%")
    return strategy if bounds is given else updated(strategy, rollingUpdate=bounds)


def _validate(deployment: Field) -> None:
    spec = deployment["spec"]
    spec["replicas"].at_least(0)
    check_selected_template(spec, "deployment")
    _check_strategy(spec["strategy"])
    spec["revisionHistoryLimit"].at_least(0)
    deadline = spec["progressDeadlineSeconds"].at_least(0)
    if deadline.value <= (spec["minReadySeconds"].value or 0):
        deadline.invalid("must be greater than minReadySeconds")


def _check_strategy(strategy: Field) -> None:
    type_, bounds = strategy["type"].one_of("Recreate", "RollingUpdate"), strategy["rollingUpdate"]
    if type_.value == "Recreate":
        bounds.absent("may not be specified when strategy `type` is 'Recreate'")
    elif type_.value == "RollingUpdate":
        unavailable = bounds["maxUnavailable"]
        amounts = _count_or_percent(unavailable), _count_or_percent(bounds["maxSurge"])
        if not any(amounts):
            unavailable.invalid("may not be 0 when `maxSurge` is 0")
        if isinstance(unavailable.value, str) and amounts[0] > 100:
            unavailable.invalid("must not be greater than 100%")


def _count_or_percent(field: Field) -> int:
    if not isinstance(field.value, str):
        return int(field.at_least(0).value)
    if re.fullmatch("[0-9]{1,18}%", field.value):
        return int(field.value[:-1])
    field.invalid(
        "a valid percent string must be a numeric string followed by an ending '%' "
        "(e.g. '1%',  or '93%', regex used for validation is '[0-9]+%')"
    )
    return 0


def _ready(deployment: Object, _: float) -> str:
    return f"{deployment['status'].get('readyReplicas', 0)}/{deployment['spec']['replicas']}"


DEPLOYMENT = Kind(
    DEPLOYMENTS,
    short_names=("deploy",),
    categories=("all",),
    defaults=TEMPLATE_DEFAULTS
    | {"apps.v1.DeploymentSpec": _default_spec, "apps.v1.DeploymentStrategy": _default_strategy},
    validate=_validate,
    # Annotations count, since the controller copies them to the ReplicaSet.
    generation=("spec", "metadata.annotations"),
    subresources=[
        SCALE_VIEW,
        status_view(
            lambda root: check_counts(root["status"], "updatedReplicas"), protects=("labels",)
        ),
    ],
    columns=[
        NAME,
        Column("Ready", _ready),
        Column("Up-to-date", value_at("status.updatedReplicas", 0)),
        Column("Available", value_at("status.availableReplicas", 0)),
        AGE,
        *TEMPLATE_COLUMNS,
    ],
)
