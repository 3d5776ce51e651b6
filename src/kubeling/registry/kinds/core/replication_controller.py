"""ReplicationController: the forerunner of ReplicaSet.

Its selector is a plain map of labels, which may change and by default is the template's. A deletion
that names no policy leaves the pods behind.

Upstream: pkg/registry/core/replicationcontroller/strategy.go;
pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery.objects import Object, dig, filled
from kubeling.machinery.resources import REPLICATION_CONTROLLERS
from kubeling.registry.kinds.apps import workload
from kubeling.registry.kinds.apps.scale import scale_view
from kubeling.registry.kinds.pod.spec import check_template
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Deletion, Kind, status_view
from kubeling.registry.validation.checks import Field
from kubeling.rules.template_defaults import TEMPLATE_DEFAULTS


def _default(controller: Object) -> Object:
    labels = dig(controller, "spec", "template", "metadata", "labels")
    return controller | {
        "metadata": filled(controller["metadata"], labels=labels),
        "spec": filled(controller["spec"], selector=labels, replicas=1),
    }


def _validate(controller: Field) -> None:
    spec = controller["spec"]
    spec["minReadySeconds"].at_least(0)
    selector = spec["selector"].required().value or {}
    spec["replicas"].at_least(0)
    if not (template := spec["template"].required()):
        return
    labels = template["metadata"]["labels"]
    if not selector.items() <= (labels.value or {}).items():
        labels.invalid("`selector` does not match template `labels`")
    check_template(template)
    workload.check_runs_forever(template, "ReplicationController")


def _selector_text(controller: Object) -> str:
    return workload.labels_text(controller["spec"]["selector"])


REPLICATION_CONTROLLER = Kind(
    REPLICATION_CONTROLLERS,
    short_names=("rc",),
    categories=("all",),
    defaults=TEMPLATE_DEFAULTS | {"core.v1.ReplicationController": _default},
    prepare=workload.prepare_workload,
    validate=_validate,
    generation=("spec",),
    subresources=[
        scale_view(_selector_text),
        status_view(lambda root: workload.check_counts(root["status"], "fullyLabeledReplicas")),
    ],
    selectable={"status.replicas": lambda controller: str(controller["status"]["replicas"])},
    columns=[
        NAME,
        Column("Desired", value_at("spec.replicas", 0), type="integer"),
        Column("Current", value_at("status.replicas", 0), type="integer"),
        Column("Ready", value_at("status.readyReplicas", 0), type="integer"),
        AGE,
        *workload.TEMPLATE_COLUMNS[:2],
        Column("Selector", lambda obj, _: _selector_text(obj), wide=True),
    ],
    deletion=Deletion(default_propagation="Orphan"),
)
