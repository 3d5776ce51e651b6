"""Finds and applies objects by the names that people use for them, as kubectl does."""

from kubeling.cluster.manifests import Document
from kubeling.model.errors import ApiError, NotFound
from kubeling.model.objects import Object, dig, with_metadata
from kubeling.model.resources import Resource
from kubeling.registry import applying, writing
from kubeling.registry.bodies import read_body
from kubeling.registry.catalog import Catalog
from kubeling.registry.registry import Registry
from kubeling.registry.request import Request

_APPLIED_FIRST = ("Namespace", "CustomResourceDefinition")


def resource_named(kinds: Catalog, name: str) -> Resource:
    """Takes `deployments`, `deployment`, `Deployment`, `deploy` or `deployments.apps`."""
    short, _, group = name.lower().partition(".")
    for kind in kinds:
        names = (kind.resource.plural, kind.singular, kind.resource.kind.lower(), *kind.short_names)
        if short in names and group in ("", kind.resource.group):
            return kind.resource
    raise NotFound(f'the server doesn\'t have a resource type "{name}"')


async def apply_all(registry: Registry, documents: list[Document], namespace: str) -> list[Object]:
    applied: dict[int, Object] = {}
    order = sorted(enumerate(documents), key=lambda each: each[1].obj["kind"] not in _APPLIED_FIRST)
    for index, (obj, origin) in order:
        try:
            applied[index] = await _apply(registry, obj, namespace)
        except ApiError as error:
            error.add_note(f"in {origin}")
            raise
        if obj["kind"] == "CustomResourceDefinition":
            await registry.clock.settle()  # its kind is served a moment later
    return [applied[index] for index in range(len(documents))]


async def _apply(registry: Registry, obj: Object, default_namespace: str) -> Object:
    wanted = (obj["apiVersion"], obj["kind"])
    kind = next((each for each in registry.kinds if each.resource[:2] == wanted), None)
    if kind is None:
        raise NotFound(f'no matches for kind "{obj["kind"]}" in version "{obj["apiVersion"]}"')
    namespace = dig(obj, "metadata", "namespace") or default_namespace
    request = Request(kind, namespace if kind.resource.namespaced else "", manager="kubeling")
    request.field_validation = "Strict"
    name = dig(obj, "metadata", "name")
    if not name or not isinstance(name, str) or "patch" not in kind.verbs:
        return await writing.create(registry, request, obj)
    request.name = name
    read_body(request, kind, obj, None)  # words a wrong field better than applying it would
    return (
        await applying.apply(registry, request, with_metadata(obj, managedFields=None), force=True)
    )[0]
