"""ReplicaSet: keeps a number of pods of one template. A new template replaces none of them.

Upstream: pkg/registry/apps/replicaset/strategy.go; pkg/apis/apps/validation/validation.go.
"""

from kubeling.machinery.objects import filled
from kubeling.machinery.resources import REPLICA_SETS
from kubeling.registry.kinds.apps import workload
from kubeling.registry.kinds.gates import drop_disabled_fields
from kubeling.registry.kinds.pod.spec import check_template
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Kind, status_view
from kubeling.registry.validation.checks import Field
from kubeling.rules.template_defaults import TEMPLATE_DEFAULTS


def check_replicated(spec: Field) -> None:
    """Checks the fields that a Deployment hands down to its ReplicaSets."""
    spec["replicas"].at_least(0)
    spec["minReadySeconds"].at_least(0)
    selector = spec["selector"].required().immutable()
    workload.check_not_empty(selector, "deployment")
    if workload.check_selector(spec):
        check_template(spec["template"])
        workload.check_runs_forever(spec["template"], "ReplicaSet")
    else:
        selector.invalid("invalid label selector")


def _validate_status(replica_set: Field) -> None:
    workload.check_counts(replica_set["status"], "fullyLabeledReplicas")


REPLICA_SET = Kind(
    REPLICA_SETS,
    short_names=("rs",),
    categories=("all",),
    defaults=TEMPLATE_DEFAULTS | {"apps.v1.ReplicaSetSpec": lambda s: filled(s, replicas=1)},
    prepare=workload.prepare_workload,
    validate=lambda replica_set: check_replicated(replica_set["spec"]),
    generation=("spec",),
    subresources=[workload.SCALE_VIEW, status_view(_validate_status, prepare=drop_disabled_fields)],
    columns=[
        NAME,
        Column("Desired", value_at("spec.replicas", 0), "integer"),
        Column("Current", value_at("status.replicas", 0), "integer"),
        Column("Ready", value_at("status.readyReplicas", 0), "integer"),
        AGE,
        *workload.TEMPLATE_COLUMNS,
    ],
)
