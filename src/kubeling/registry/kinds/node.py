"""RuntimeClass, of the group node.k8s.io: a way to run containers, such as a sandbox.

Admission adds its overhead, node selector and tolerations to each pod that names it, so they are
held to a pod's rules.

Upstream: pkg/registry/node/runtimeclass/strategy.go; pkg/apis/node/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import Object, canonical, dig, updated
from kubeling.machinery.resources import RUNTIME_CLASSES
from kubeling.registry.kinds.pod.node_selection import DEPRECATED_NODE_LABELS, check_tolerations
from kubeling.registry.kinds.pod.resources import check_overhead
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Kind, Request
from kubeling.registry.validation.checks import Field, Seen
from kubeling.registry.validation.metadata import check_labels


def _prepare(runtime: Object, _old: Object | None, request: Request) -> Object:
    for key in dig(runtime, "scheduling", "nodeSelector", default=()):
        if advice := DEPRECATED_NODE_LABELS.get(key):
            request.warnings.append(f"scheduling.nodeSelector: {advice}")
    return runtime


def _validate(runtime: Field) -> None:
    runtime["handler"].must_match(names.dns_label).immutable()
    overhead, scheduling = runtime["overhead"], runtime["scheduling"]
    check_overhead(overhead.holding(overhead["podFixed"].value))
    check_labels(scheduling["nodeSelector"])
    tolerations = scheduling["tolerations"]
    # Kubernetes has the last step of this path twice.
    check_tolerations(tolerations.holding({"tolerations": tolerations.value})["tolerations"])
    seen: Seen = set()
    for toleration in tolerations:
        toleration.unique_by(canonical(updated(toleration.value, tolerationSeconds=None)), seen)


RUNTIME_CLASS = Kind(
    RUNTIME_CLASSES,
    prepare=_prepare,
    validate=_validate,
    columns=[NAME, Column("Handler", value_at("handler")), AGE],
    creates_on_update=True,
    updates_need_version=True,
)
