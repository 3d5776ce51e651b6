"""ReplicaSet."""

from kubeling.model.objects import filled
from kubeling.model.resources import REPLICA_SETS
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


def _validate(replica_set: Field) -> None:
    replica_set["spec"]["replicas"].at_least(0)
    check_selected_template(replica_set["spec"], "deployment")


REPLICA_SET = Kind(
    REPLICA_SETS,
    short_names=("rs",),
    categories=("all",),
    defaults=TEMPLATE_DEFAULTS | {"apps.v1.ReplicaSetSpec": lambda s: filled(s, replicas=1)},
    validate=_validate,
    generation=("spec",),
    subresources=[
        SCALE_VIEW,
        status_view(lambda root: check_counts(root["status"], "fullyLabeledReplicas")),
    ],
    selectable={"status.replicas": lambda replica_set: str(replica_set["status"]["replicas"])},
    columns=[
        NAME,
        Column("Desired", value_at("spec.replicas", 0), "integer"),
        Column("Current", value_at("status.replicas", 0), "integer"),
        Column("Ready", value_at("status.readyReplicas", 0), "integer"),
        AGE,
        *TEMPLATE_COLUMNS,
    ],
)
