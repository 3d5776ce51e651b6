"""What the kinds that keep copies of a pod template running have in common."""

from kubeling.model.objects import Object, dig, filled, with_spec
from kubeling.model.resources import SCALE
from kubeling.model.selectors import selector_from
from kubeling.registry.checks import Field
from kubeling.registry.columns import Cell, Column
from kubeling.registry.kind import Kind, View
from kubeling.registry.kinds.pod.spec import check_template
from kubeling.registry.metadata_checks import check_label_selector

_SCALE_METADATA = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")


def check_selected_template(spec: Field, workload: str) -> None:
    selector, template = spec["selector"], spec["template"]
    problems_before = len(spec.found)
    check_label_selector(selector.required())
    if len(spec.found) > problems_before and selector:
        selector.invalid("invalid label selector")
    elif selector.value == {}:
        selector.invalid(f"empty selector is invalid for {workload}")
    else:
        labels = template["metadata"]["labels"]
        if not selector_from(selector.value).matches(labels.value or {}):
            labels.invalid("`selector` does not match template `labels`")
    selector.immutable()
    check_template(template)
    template["spec"]["restartPolicy"].one_of("Always")
    template["spec"]["activeDeadlineSeconds"].absent(
        "activeDeadlineSeconds in ReplicaSet is not Supported"
    )
    spec["minReadySeconds"].at_least(0)


def check_counts(status: Field, *parts_of_replicas: str) -> None:
    for name, value in status.value.items():
        if type(value) is int:
            status[name].at_least(0)
    for name in (*parts_of_replicas, "readyReplicas", "availableReplicas"):
        if (status[name].value or 0) > (status["replicas"].value or 0):
            status[name].invalid("cannot be greater than status.replicas")
    if (status["availableReplicas"].value or 0) > (status["readyReplicas"].value or 0):
        status["availableReplicas"].invalid("cannot be greater than readyReplicas")


def _selector_text(workload: Object) -> str:
    return str(selector_from(workload["spec"]["selector"]))


def _show_scale(workload: Object) -> Object:
    status = {
        "replicas": workload["status"].get("replicas", 0),
        "selector": _selector_text(workload),
    }
    return SCALE.type_meta | {
        "metadata": {name: workload["metadata"][name] for name in _SCALE_METADATA},
        "spec": filled({}, replicas=workload["spec"]["replicas"] or None),
        "status": status,
    }


def _validate_scale(scale: Field) -> None:
    scale["spec"]["replicas"].at_least(0)


SCALE_KIND = Kind(SCALE, validate=_validate_scale)
SCALE_VIEW = View(
    "scale",
    lambda scale, workload: with_spec(workload, replicas=scale["spec"].get("replicas", 0)),
    body=SCALE_KIND,
    show=_show_scale,
)


def _of_containers(field: str) -> Cell:
    return lambda workload, _: ",".join(
        container.get(field, "")
        for container in dig(workload, "spec", "template", "spec", "containers", default=())
    )


TEMPLATE_COLUMNS = [
    Column("Containers", _of_containers("name"), wide=True),
    Column("Images", _of_containers("image"), wide=True),
    Column("Selector", lambda workload, _: _selector_text(workload), wide=True),
]
