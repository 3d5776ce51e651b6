"""Applies the objects of a manifest, in an order in which they can be.

A folder may list a Deployment before its Namespace, or a custom resource before its definition. So
the kinds that others depend on go first, and the rest wait until the first of them are usable.

Upstream: `kubectl apply --server-side`, in staging/src/k8s.io/kubectl/pkg/cmd/apply.
Differs: kubectl keeps the order of the files, and goes on after an object is refused.
"""

from itertools import groupby

from kubeling.assembly.manifests import Document
from kubeling.control.api import ClusterApi, find
from kubeling.machinery.errors import ApiError, BadRequest, NotFound
from kubeling.machinery.names import path_segment
from kubeling.machinery.objects import Object, key_in, with_metadata

_STAGES = (
    ("Namespace", "CustomResourceDefinition"),
    ("ServiceAccount", "PriorityClass", "RuntimeClass"),
)
"""The kinds without which others are refused. All the rest keep their order."""
_SERVERS_OWN = dict.fromkeys(("uid", "resourceVersion", "creationTimestamp", "generation"))


async def apply_all(api: ClusterApi, documents: list[Document], namespace: str) -> list[Object]:
    """Returns the stored objects in the order given. An error names the document at fault."""

    def stage_of(index: int) -> int:
        kind = documents[index].obj["kind"]
        return next((n for n, kinds in enumerate(_STAGES) if kind in kinds), len(_STAGES))

    applied: dict[int, Object] = {}
    for stage, indexes in groupby(sorted(range(len(documents)), key=stage_of), stage_of):
        for index in indexes:
            obj, origin, _ = documents[index]
            try:
                applied[index] = await _apply(api, obj, namespace)
            except ApiError as error:
                error.args = (f"{origin}: {error.message}",)
                raise
        if stage == 0:  # a kind is served, and a namespace has its ServiceAccount, a moment later
            await api.until_usable(list(applied.values()))
    return [applied[index] for index in range(len(documents))]


def check_namespace(namespace: str) -> None:
    """Refuses what would lead elsewhere as a part of a URL, such as `..`."""
    if complaints := path_segment(namespace):
        raise BadRequest(f'invalid namespace "{namespace}": {complaints[0]}')


async def _apply(api: ClusterApi, obj: Object, default_namespace: str) -> Object:
    served = await api.of_kind(obj["apiVersion"], obj["kind"])
    if served is None:
        raise NotFound(f'no matches for kind "{obj["kind"]}" in version "{obj["apiVersion"]}"')
    meta = obj.get("metadata") or {}
    if not isinstance(meta, dict):
        raise BadRequest("metadata must be an object")
    namespace = None
    if served.resource.namespaced:
        namespace = meta.get("namespace") or default_namespace
        if not isinstance(namespace, str):
            raise BadRequest(f"metadata.namespace must be a string, which {namespace!r} is not")
        check_namespace(namespace)
    obj = with_metadata(obj | {"metadata": meta}, namespace=namespace, managedFields=None)
    name = meta.get("name")
    has_address = isinstance(name, str) and name and not path_segment(name)
    if not has_address or "patch" not in served.verbs:
        return await api.create(served, obj)
    live = await find(api.client, served.resource, key_in(obj))
    if not live:  # it may have been saved from another cluster
        obj = with_metadata(obj, **_SERVERS_OWN)
    return await api.apply(served.resource, obj, live)
