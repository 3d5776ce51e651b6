"""Pod: how one is created, what may change afterwards, and how it is deleted."""

from kubeling.model.objects import Object, updated
from kubeling.model.pods import is_finished, node_of, qos_class
from kubeling.model.resources import PODS
from kubeling.registry.checks import Field
from kubeling.registry.kind import (
    Connection,
    Deletion,
    Kind,
    flag_field,
    status_view,
    text_fields,
)
from kubeling.registry.kinds.pod.binding import BINDING_ACTION
from kubeling.registry.kinds.pod.columns import POD_COLUMNS
from kubeling.registry.kinds.pod.defaults import POD_DEFAULTS
from kubeling.registry.kinds.pod.spec import check_pod_spec
from kubeling.registry.request import Request

_MUTABLE = dict.fromkeys(("activeDeadlineSeconds", "tolerations", "schedulingGates"))
_ONLY_THESE_MAY_CHANGE = (
    "pod updates may not change fields other than `spec.containers[*].image`,"
    "`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` (only "
    "additions to existing tolerations),`spec.terminationGracePeriodSeconds` (allow it to be set "
    "to 1 if it was previously negative)"
)


def _prepare(pod: Object, old: Object | None, _: Request) -> Object:
    if old:
        return pod
    status: Object = {"phase": "Pending", "qosClass": qos_class(pod["spec"])}
    if "schedulingGates" in pod["spec"]:
        gated = {"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}
        gated["message"] = "Scheduling is blocked due to non-empty scheduling gates"
        status["conditions"] = [
            gated | {"lastTransitionTime": pod["metadata"]["creationTimestamp"]}
        ]
    return pod | {"status": status}


def _validate(pod: Field) -> None:
    spec = pod["spec"]
    if spec.is_new:
        check_pod_spec(spec)
    if spec.changed and _fixed_part(spec.value) != _fixed_part(spec.old):
        spec.forbidden(_ONLY_THESE_MAY_CHANGE)


def _fixed_part(spec: Object) -> Object:
    containers = {
        field: [updated(container, image=None) for container in spec.get(field) or ()]
        for field in ("containers", "initContainers")
    }
    return updated(spec, _MUTABLE | containers)


def _grace(pod: Object, asked: int | None) -> int:
    if not node_of(pod) or is_finished(pod):
        return 0  # nothing runs, so no kubelet would confirm the end
    seconds = pod["spec"]["terminationGracePeriodSeconds"] if asked is None else asked
    return 1 if seconds < 0 else seconds


POD = Kind(
    PODS,
    short_names=("po",),
    categories=("all",),
    defaults=POD_DEFAULTS,
    prepare=_prepare,
    validate=_validate,
    generation=("spec",),
    subresources=[
        BINDING_ACTION,
        Connection("log", "Pod"),
        status_view(protects=("ownerReferences", "deletionTimestamp")),
    ],
    selectable=text_fields(
        "spec.nodeName", "spec.restartPolicy", "spec.schedulerName", "status.podIP"
    )
    | text_fields("spec.serviceAccountName", "status.phase", "status.nominatedNodeName")
    | flag_field("spec.hostNetwork"),
    columns=POD_COLUMNS,
    deletion=Deletion(grace=_grace, returns_object=True),
)
