"""Pod: containers that run together on one node.

A new pod starts as Pending, with its QoS class worked out. It is the one kind with a grace period:
deleting a pod that runs only marks it, and its kubelet removes it once the containers have stopped.

Upstream: podStrategy, in pkg/registry/core/pod/strategy.go.
"""

from kubeling.machinery.objects import Object, annotations_of, labels_of
from kubeling.machinery.resources import PODS
from kubeling.registry.kinds.gates import drop_disabled_fields, dropping
from kubeling.registry.kinds.pod.affinity import with_label_keys_resolved
from kubeling.registry.kinds.pod.annotations import with_app_armor_fields
from kubeling.registry.kinds.pod.binding import BINDING_ACTION
from kubeling.registry.kinds.pod.columns import POD_COLUMNS
from kubeling.registry.kinds.pod.defaults import POD_DEFAULTS
from kubeling.registry.kinds.pod.ephemeral import EPHEMERAL_VIEW
from kubeling.registry.kinds.pod.eviction import EVICTION_ACTION
from kubeling.registry.kinds.pod.resize import RESIZE_VIEW
from kubeling.registry.kinds.pod.status import STATUS_VIEW
from kubeling.registry.kinds.pod.validation import validate_pod
from kubeling.registry.kinds.pod.warnings import hostname_warnings, template_warnings
from kubeling.registry.rest.kind import (
    PROXY_VERBS,
    Deletion,
    Kind,
    Request,
    StreamSubresource,
    flag_field,
    text_fields,
)
from kubeling.rules.pods import is_finished, node_of, qos_class

_STREAM_VERBS = ("create", "get")
_GATED = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "SchedulingGated",
    "message": "Scheduling is blocked due to non-empty scheduling gates",
}


def _prepare(pod: Object, old: Object | None, request: Request) -> Object:
    if old:
        return drop_disabled_fields(pod, old, request)
    spec = dropping("core.v1.PodSpec", request.release)(pod["spec"])
    spec = with_label_keys_resolved(spec, labels_of(pod))
    request.warnings += hostname_warnings(request.name, "the Pod's hostname")
    request.warnings += template_warnings(pod | {"spec": spec}, "")
    spec = with_app_armor_fields(spec, annotations_of(pod))
    qos = pod["status"].get("qosClass") or qos_class(spec)
    status: Object = {"phase": "Pending", "qosClass": qos}
    if "schedulingGates" in spec:
        created = pod["metadata"]["creationTimestamp"]
        status["conditions"] = [_GATED | {"lastTransitionTime": created}]
    return pod | {"spec": spec, "status": status}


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
    validate=validate_pod,
    generation=("spec",),
    status_on_create=True,  # only for its QoS class
    subresources=[
        StreamSubresource("attach", "PodAttachOptions", _STREAM_VERBS),
        BINDING_ACTION,
        EPHEMERAL_VIEW,
        EVICTION_ACTION,
        StreamSubresource("exec", "PodExecOptions", _STREAM_VERBS),
        StreamSubresource("log", "Pod"),
        StreamSubresource("portforward", "PodPortForwardOptions", _STREAM_VERBS),
        StreamSubresource("proxy", "PodProxyOptions", PROXY_VERBS),
        RESIZE_VIEW,
        STATUS_VIEW,
    ],
    selectable=text_fields("spec.nodeName", "spec.restartPolicy", "spec.schedulerName")
    | text_fields("spec.serviceAccountName")
    | text_fields("status.phase", "status.podIP", "status.nominatedNodeName")
    | flag_field("spec.hostNetwork")
    # Kubernetes accepts an old name for the node, and a list by which nothing can be selected.
    | {"spec.host": node_of, "status.podIPs": lambda _: ""},
    columns=POD_COLUMNS,
    deletion=Deletion(grace=_grace, returns_object=True),
)
