"""Applies the objects of a manifest, in an order in which they can be.

A folder may list a Deployment before its Namespace, or a custom resource before its definition. So
the kinds that others depend on go first, and the cluster settles after the first of them.

Upstream: `kubectl apply --server-side`, in staging/src/k8s.io/kubectl/pkg/cmd/apply.
Differs: kubectl keeps the order of the files, and goes on after an object is refused.
"""

from itertools import groupby

from kubeling.assembly.manifests import Document
from kubeling.machinery.errors import ApiError, BadRequest, NotFound
from kubeling.machinery.objects import Object, with_metadata
from kubeling.registry.rest import applying, writing
from kubeling.registry.rest.bodies import read_body
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.registry import Registry

_STAGES = (
    ("Namespace", "CustomResourceDefinition"),
    ("ServiceAccount", "PriorityClass", "RuntimeClass"),
)
"""The kinds without which others are refused. All the rest keep their order."""
_SERVERS_OWN = dict.fromkeys(("uid", "resourceVersion", "creationTimestamp", "generation"))


async def apply_all(registry: Registry, documents: list[Document], namespace: str) -> list[Object]:
    """Returns the stored objects in the order given. An error names the document at fault."""

    def stage_of(index: int) -> int:
        kind = documents[index].obj["kind"]
        return next((n for n, kinds in enumerate(_STAGES) if kind in kinds), len(_STAGES))

    applied: dict[int, Object] = {}
    for stage, indexes in groupby(sorted(range(len(documents)), key=stage_of), stage_of):
        for index in indexes:
            obj, origin = documents[index]
            try:
                applied[index] = await _apply(registry, obj, namespace)
            except ApiError as error:
                error.args = (f"{origin}: {error.message}",)
                raise
        if stage == 0:  # a kind is served, and a namespace has its ServiceAccount, a moment later
            await registry.clock.settle()
    return [applied[index] for index in range(len(documents))]


async def _apply(registry: Registry, obj: Object, default_namespace: str) -> Object:
    wanted = (obj["apiVersion"], obj["kind"])
    kind = next((each for each in registry.kinds if each.resource[:2] == wanted), None)
    if kind is None:
        raise NotFound(f'no matches for kind "{obj["kind"]}" in version "{obj["apiVersion"]}"')
    meta = obj.get("metadata") or {}
    if not isinstance(meta, dict):
        raise BadRequest("metadata must be an object")
    name, namespace = meta.get("name"), meta.get("namespace") or default_namespace
    scope = str(namespace) if kind.resource.namespaced else ""
    request = Request(kind, registry.release, scope, manager="kubeling")
    request.field_validation = "Strict"
    obj = with_metadata(obj | {"metadata": meta}, managedFields=None)
    if not name or not isinstance(name, str) or "patch" not in kind.verbs:
        return await writing.create(registry, request, obj)
    request.name = name
    if await registry.load(request) is None:  # it may have been saved from another cluster
        obj = with_metadata(obj, **_SERVERS_OWN)
    read_body(request, kind, obj, None)  # words a wrong field better than applying it would
    applied, _ = await applying.apply(registry, request, obj, force=True)
    return applied
