"""A served version of a custom resource, declared to the write path as a built-in kind is.

Where a built-in kind has functions written for it, this one has the general ones of this package,
bound to its schema. Two rules are its own. There need be no `spec`, so any change outside
`metadata` raises the generation, unless it comes through the `status` subresource. And nothing is
created once the definition is being deleted, or the cleanup would leave objects behind.

Upstream: `customResourceStrategy`, in
staging/src/k8s.io/apiextensions-apiserver/pkg/registry/customresource.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property, partial
from typing import Any

from kubeling.clock.turns import in_turns
from kubeling.machinery import errors
from kubeling.machinery.objects import Object, filled, finalizers_of, is_terminating, same, updated
from kubeling.machinery.resources import CRDS, Resource
from kubeling.machinery.schema.catalog import SchemaType
from kubeling.registry.crd import coercion
from kubeling.registry.crd.columns import printer_columns, selectable_fields
from kubeling.registry.crd.scale import Scaling
from kubeling.registry.crd.schema import Schema
from kubeling.registry.crd.validation import check_object, check_status
from kubeling.registry.crd.versions import AT_ONCE, Versions
from kubeling.registry.rest.catalog import version_rank
from kubeling.registry.rest.kind import Kind, KindLookup, Request, View
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.special_kinds import ClaimingKind
from kubeling.registry.validation.checks import Field

_VERBS = ("delete", "deletecollection", "get", "list", "patch", "create", "update", "watch")
_STANDARD_FINALIZERS = ("orphan", "foregroundDeletion")


class CustomKind(ClaimingKind, frozen=True, eq=False, kw_only=True):
    names: Object
    versions: Versions
    structure: Schema
    """The schema of this version."""

    @cached_property
    def schema(self) -> SchemaType:
        return self.structure.as_type

    @property
    def built_in(self) -> bool:
        return False

    @property
    def singular(self) -> str:
        return str(self.names.get("singular", ""))

    @property
    def list_kind(self) -> str:
        return str(self.names.get("listKind", ""))

    def decode(self, value: Any, old: Object | None) -> tuple[Object, list[str]]:
        """A null that comes from an apply or a webhook stays, for validation to refuse."""
        return coercion.prune(self.structure, filled(value, metadata={}), old, keeps_nulls=True)

    def read(self, body: Any, old: Object | None) -> tuple[Object, list[str]]:
        return coercion.prune(self.structure, filled(body, metadata={}), old)

    def with_defaults(self, obj: Object, old: Object | None) -> Object:
        defaulted: Object = coercion.with_defaults(self.structure, obj)
        return defaulted

    def is_next_generation(self, obj: Object, old: Object) -> bool:
        return not same(updated(obj, metadata=None), updated(old, metadata=None))

    def is_current(self, stored: Object) -> bool:
        """False for an object in a former storage version, or one that reading it would change."""
        in_version = stored["apiVersion"] == self.versions.stored
        return in_version and self.versions.refreshed(stored) is stored

    async def from_storage(self, objects: list[Object]) -> list[Object]:
        refreshed = await in_turns(self.versions.refreshed, objects, AT_ONCE)
        return await self.versions.convert(refreshed, self.resource.api_version)

    async def to_storage(self, obj: Object) -> Object:
        return (await self.versions.convert([obj], self.versions.stored))[0]

    def schema_in(self, versions: KindLookup, api_version: str) -> SchemaType | None:
        """A version counts as long as it is defined, even if it is not served."""
        structure = self.versions.schemas.get(api_version)
        return structure.as_type if structure else None

    async def convert(self, versions: KindLookup, obj: Object, api_version: str) -> Object:
        return (await self.versions.unpruned([filled(obj, metadata={})], api_version))[0]

    def replicas_paths(self) -> Mapping[str, Sequence[str]]:
        return self.versions.replicas_paths


def served_kinds(registry: Registry, definition: Object) -> list[Kind]:
    """A kind for each version that the definition serves, under its accepted names."""
    versions = Versions(registry, definition)
    declared = definition["spec"]["versions"]
    return [_kind(definition, each, versions) for each in declared if each["served"]]


def _kind(definition: Object, version: Object, versions: Versions) -> Kind:
    spec, names = definition["spec"], definition["status"]["acceptedNames"]
    api_version = f"{spec['group']}/{version['name']}"
    namespaced = spec["scope"] == "Namespaced"
    resource = Resource(api_version, names["kind"], spec["names"]["plural"], namespaced)
    structure = versions.schemas[api_version]
    subresources = version.get("subresources", {})
    scaling = Scaling(subresources["scale"]) if "scale" in subresources else None
    validate = partial(_validate, structure, scaling)
    views = []
    if "status" in subresources:
        check = partial(_validate_status, structure, scaling)
        views.append(View("status", _absorb_status, check, untracked=("spec",)))
    if scaling:
        views.append(scaling.view(validate))
    return CustomKind(
        resource,
        short_names=tuple(names.get("shortNames", ())),
        categories=tuple(names.get("categories", ())),
        verbs=_VERBS,
        prepare=_warn_of_finalizers,
        validate=validate,
        claims=_while_defined,
        generation=("spec",),
        subresources=views,
        selectable=selectable_fields(version),
        columns=printer_columns(version),
        updates_need_version=True,
        warning=_deprecation(resource, version, spec["versions"]),
        openapi=structure.keywords,
        names=names,
        versions=versions,
        structure=structure,
    )


def _validate(structure: Schema, scaling: Scaling | None, root: Field) -> None:
    if scaling:
        scaling.check_spec(root)
        scaling.check_status(root)
    check_object(structure, root)


def _validate_status(structure: Schema, scaling: Scaling | None, root: Field) -> None:
    if scaling:
        scaling.check_status(root)
    check_status(structure, root)


def _absorb_status(body: Object, stored: Object) -> Object:
    metadata = updated(stored["metadata"], managedFields=body["metadata"].get("managedFields"))
    if "status" in body and "status" in stored:
        return stored | {"metadata": metadata, "status": body["status"]}  # null, too, is validated
    return updated(stored, metadata=metadata, status=body.get("status"))


def _warn_of_finalizers(obj: Object, old: Object | None, request: Request) -> Object:
    known = (*_STANDARD_FINALIZERS, *(finalizers_of(old) if old else ()))
    request.warnings += (
        f'metadata.finalizers: "{name}": prefer a domain-qualified finalizer name '
        "to avoid accidental conflicts with other finalizer writers"
        for name in finalizers_of(obj)
        if "/" not in name and name not in known
    )
    return obj


@asynccontextmanager
async def _while_defined(
    registry: Registry, request: Request, new: Object | None, old: Object | None
) -> AsyncIterator[Object | None]:
    definition = registry.table(CRDS).get(("", request.kind.table))
    if old is None and (definition is None or is_terminating(definition)):
        why = "create not allowed while custom resource definition is terminating"
        raise errors.forbidden(request.resource, request.name, why)
    yield new


def _deprecation(resource: Resource, version: Object, versions: list[Object]) -> str:
    if "deprecated" not in version:
        return ""
    warning = f"{resource.api_version} {resource.kind} is deprecated"
    current = [each["name"] for each in versions if each["served"] and "deprecated" not in each]
    if (best := min([*current, resource.version], key=version_rank)) != resource.version:
        warning += f"; use {resource.group}/{best} {resource.kind}"
    return str(version.get("deprecationWarning", warning))
