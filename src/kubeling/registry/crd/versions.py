"""All versions of one custom resource, and the way from the stored one to each and back.

A definition may serve `v1beta1` and `v1`, but each object is stored once, in the version that was
marked `storage` when it was last written. A read converts it to the version that was asked for.
Without a webhook that only changes `apiVersion`, and prunes the fields that the other version
lacks.

Upstream: `crConverter`, in staging/src/k8s.io/apiextensions-apiserver/pkg/apiserver/conversion.
"""

from kubeling.clock.turns import in_turns
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object, revision_of, text_at
from kubeling.machinery.schema.decoding import DecodeError
from kubeling.registry.crd.coercion import prune, with_defaults
from kubeling.registry.crd.conversion import convert_by_webhook
from kubeling.registry.crd.definition.accessors import storage_version
from kubeling.registry.crd.schema import Schema
from kubeling.registry.rest.registry import Registry

AT_ONCE = 200
"""How many objects of a list are worked on before other work gets a turn."""


class Versions:
    """Is made anew whenever the definition changes."""

    def __init__(self, registry: Registry, definition: Object) -> None:
        spec = definition["spec"]
        self.schemas = {
            f"{spec['group']}/{each['name']}": Schema(each["schema"]["openAPIV3Schema"], root=True)
            for each in spec["versions"]
        }
        self.replicas_paths = {
            api_version: text_at(each, "subresources", "scale", "specReplicasPath").split(".")[1:]
            for api_version, each in zip(self.schemas, spec["versions"], strict=True)
        }
        self.stored = f"{spec['group']}/{storage_version(definition)}"
        self._registry = registry
        self._webhook = spec["conversion"].get("webhook")
        self._defined_at = revision_of(definition)

    def refreshed(self, stored: Object) -> Object:
        """The stored object, pruned and defaulted by the schema that its version has now.

        One that was written after the definition's last change is already pruned.
        """
        schema = self.schemas.get(stored["apiVersion"])
        if schema is None:
            raise ApiError(
                f"request to convert CR from an invalid group/version: {stored['apiVersion']}"
            )
        if int(stored["metadata"].get("resourceVersion", 0)) < self._defined_at:
            stored = _pruned(schema, stored)
        defaulted: Object = with_defaults(schema, stored)
        return defaulted

    async def convert(self, objects: list[Object], api_version: str) -> list[Object]:
        """The objects in this version. All that need the webhook go to it in one call."""
        others = [obj for obj in objects if obj["apiVersion"] != api_version]
        if not others:
            return objects
        schema = self.schemas[api_version]
        others = await self.unpruned(others, api_version)
        converted = iter(await in_turns(lambda obj: _pruned(schema, obj), others, AT_ONCE))
        return [obj if obj["apiVersion"] == api_version else next(converted) for obj in objects]

    async def unpruned(self, objects: list[Object], api_version: str) -> list[Object]:
        """Objects of other versions in this one, still with the fields that it does not know."""
        if self._webhook:
            return await convert_by_webhook(self._registry, self._webhook, objects, api_version)
        return [obj | {"apiVersion": api_version} for obj in objects]


def _pruned(schema: Schema, obj: Object) -> Object:
    try:
        pruned: Object = prune(schema, obj)[0]
    except DecodeError:
        return obj  # a schema that came later must not make an object unreadable
    return pruned
