"""Binding: how a scheduler gives a pod its node.

It sets `spec.nodeName`, which an update cannot, and only if that is empty. So of two schedulers
that race for a pod, one gets a conflict.

Upstream: BindingREST, in pkg/registry/core/pod/storage/storage.go.
"""

from msgspec.structs import replace

from kubeling.machinery import errors
from kubeling.machinery.conditions import conditions_of, set_condition
from kubeling.machinery.objects import (
    Object,
    annotations_of,
    is_terminating,
    with_metadata,
    with_spec,
    with_status,
)
from kubeling.machinery.resources import BINDING, PODS
from kubeling.registry.rest.deleting import check_preconditions
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.special_kinds import Action, AnsweringKind
from kubeling.registry.rest.writing import amend
from kubeling.registry.validation.checks import Field
from kubeling.rules.pods import node_of

_SUBRESOURCE = PODS._replace(plural="pods/binding")
_SCHEDULED = {"type": "PodScheduled", "status": "True", "lastProbeTime": None}


def _check_target(binding: Object) -> None:
    """Kubernetes gives these refusals no reason, and so the code 500."""
    target = Field(binding["target"], step="target")
    if target.value.get("kind", "Node") != "Node":
        target["kind"].unsupported("Node", "<empty>")
    target["name"].required()
    if target.found:
        raise errors.ApiError(errors.aggregate(target.found))


async def _bind(registry: Registry, request: Request, binding: Object) -> Object:
    _check_target(binding)
    name = binding["metadata"].get("name", "")
    request = replace(request, kind=registry.kinds.find(PODS.api_version, PODS.plural), name=name)

    def bound(pod: Object) -> Object:
        check_preconditions(request, binding["metadata"], pod)
        if why := _why_not_bindable(pod):
            raise errors.conflict(_SUBRESOURCE, name, f"pod {name} {why}")
        if extra := annotations_of(binding):
            pod = with_metadata(pod, annotations=annotations_of(pod) | extra)
        conditions = set_condition(conditions_of(pod), _SCHEDULED, registry.timestamp())
        pod = with_status(pod, conditions=conditions)
        if registry.release.is_on("ClearingNominatedNodeNameAfterBinding"):
            pod = with_status(pod, nominatedNodeName=None)
        return with_spec(pod, nodeName=binding["target"]["name"])

    await amend(registry, request, bound)
    return errors.success(code=201)


def _why_not_bindable(pod: Object) -> str:
    if is_terminating(pod):
        return "is being deleted, cannot be assigned to a host"
    if node_of(pod):
        return f'is already assigned to node "{node_of(pod)}"'
    return "has non-empty .spec.schedulingGates" if "schedulingGates" in pod["spec"] else ""


BINDING_KIND = AnsweringKind(BINDING, verbs=("create",), answer=_bind)
BINDING_ACTION = Action("binding", BINDING_KIND, _bind)
