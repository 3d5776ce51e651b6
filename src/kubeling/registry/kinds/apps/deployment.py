"""Deployment: replicas of a template, which are replaced step by step when the template changes.

It hands its template and selector down to ReplicaSets, so it is held to their rules. `maxSurge` and
`maxUnavailable` cannot both be zero, or a rollout could never take a step.

Upstream: pkg/registry/apps/deployment/strategy.go; pkg/apis/apps/validation/validation.go.
"""

from kubeling.machinery.objects import Object, filled
from kubeling.machinery.resources import DEPLOYMENTS
from kubeling.registry.kinds.apps import workload
from kubeling.registry.kinds.apps.replica_set import check_replicated
from kubeling.registry.kinds.gates import drop_disabled_fields
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Kind, status_view
from kubeling.registry.validation.checks import Field
from kubeling.rules.template_defaults import TEMPLATE_DEFAULTS


def _default_spec(spec: Object) -> Object:
    return filled(spec, replicas=1, revisionHistoryLimit=10, progressDeadlineSeconds=600)


def _validate(deployment: Field) -> None:
    spec = deployment["spec"]
    check_replicated(spec)
    _check_strategy(spec["strategy"])
    spec["revisionHistoryLimit"].at_least(0)
    deadline = spec["progressDeadlineSeconds"].at_least(0)
    if deadline.value <= (spec["minReadySeconds"].value or 0):
        deadline.invalid("must be greater than minReadySeconds")


def _check_strategy(strategy: Field) -> None:
    bounds = strategy["rollingUpdate"]
    match strategy["type"].value:
        case "Recreate":
            bounds.absent("may not be specified when strategy `type` is 'Recreate'")
        case "RollingUpdate":
            unavailable = workload.check_count_or_percent(bounds["maxUnavailable"])
            surge = workload.check_count_or_percent(bounds["maxSurge"], beyond_all=True)
            if not unavailable and not surge:
                bounds["maxUnavailable"].invalid("may not be 0 when `maxSurge` is 0")
        case _:
            strategy.unsupported("Recreate", "RollingUpdate")


def _validate_status(deployment: Field) -> None:
    workload.check_counts(deployment["status"], "updatedReplicas")


DEPLOYMENT = Kind(
    DEPLOYMENTS,
    short_names=("deploy",),
    categories=("all",),
    defaults=TEMPLATE_DEFAULTS
    | {
        "apps.v1.DeploymentSpec": _default_spec,
        "apps.v1.DeploymentStrategy": workload.rolling(maxUnavailable="25%", maxSurge="25%"),
    },
    prepare=workload.prepare_workload,
    validate=_validate,
    # Annotations count, since the controller copies them to the ReplicaSet.
    generation=("spec", "metadata.annotations"),
    subresources=[
        workload.SCALE_VIEW,
        status_view(_validate_status, protects=("labels",), prepare=drop_disabled_fields),
    ],
    columns=[
        NAME,
        Column("Ready", workload.ready_cell),
        Column("Up-to-date", value_at("status.updatedReplicas", 0)),
        Column("Available", value_at("status.availableReplicas", 0)),
        AGE,
        *workload.TEMPLATE_COLUMNS,
    ],
)
