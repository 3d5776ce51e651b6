"""What the kinds that keep copies of a pod template running have in common."""

from kubeling.model.objects import Object, dig
from kubeling.model.selectors import selector_from
from kubeling.registry.checks import Field
from kubeling.registry.columns import Cell, Column
from kubeling.registry.kinds.apps.scale import scale_view
from kubeling.registry.kinds.pod.spec import check_template
from kubeling.registry.metadata_checks import check_label_selector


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


SCALE_VIEW = scale_view(_selector_text)


def _of_containers(field: str) -> Cell:
    return lambda workload, _: ",".join(
        container.get(field, "")
        for container in dig(workload, "spec", "template", "spec", "containers", default=())
    )


CONTAINER_COLUMNS = [
    Column("Containers", _of_containers("name"), wide=True),
    Column("Images", _of_containers("image"), wide=True),
]
TEMPLATE_COLUMNS = [
    *CONTAINER_COLUMNS,
    Column("Selector", lambda workload, _: _selector_text(workload), wide=True),
]
