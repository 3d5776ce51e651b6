"""How a kind is declared. The write path does the rest."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from kubeling.machinery import names
from kubeling.machinery.objects import (
    Object,
    dig,
    name_of,
    namespace_of,
    same,
    updated,
    with_metadata,
)
from kubeling.machinery.resources import Resource
from kubeling.machinery.schema.catalog import SchemaType, type_of
from kubeling.machinery.schema.decoding import decode
from kubeling.machinery.schema.defaulting import Default, Defaulter
from kubeling.registry.rest.columns import AGE, NAME, Column
from kubeling.registry.rest.request import Request
from kubeling.registry.validation.checks import Check, Field, no_check

if TYPE_CHECKING:
    from kubeling.registry.rest.registry import Registry

ALL_VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "update", "watch")
PROXY_VERBS = ("create", "delete", "get", "patch", "update")

Getter = Callable[[Object], str]
Prepare = Callable[[Object, Object | None, Request], Object]
"""Takes the new and the stored object, and sets what the server decides. Warnings that it
adds to the request are given only if the object proves valid."""
Claims = Callable[
    ["Registry", Request, Object | None, Object | None], AbstractAsyncContextManager[Any]
]
"""Surrounds the validation and storing of (new, old), and yields the new object with what it
claimed, such as an address. On the way out it releases what the outcome left unused."""
Advise = Callable[[Field], list[str]]
"""Gives the warnings for an object that has proved valid."""


def _no_advice(_: Field) -> list[str]:
    return []


def _as_it_is(obj: Object, *_: object) -> Object:
    return obj


@asynccontextmanager
async def _no_claims(
    _registry: "Registry", _request: Request, new: Object | None, _old: Object | None
) -> AsyncIterator[Object | None]:
    yield new


class View(Struct, frozen=True):
    """A subresource through which a part of the object is read and written."""

    name: str
    absorb: Callable[[Object, Object], Object]
    """Takes the body and the stored object, and returns the object that is to be stored."""
    validate: Check = no_check
    """Of the object that is to be stored."""
    body: "Kind | None" = None
    """Declares the body, if it is not the object itself."""
    show: Callable[[Object], Object] = _as_it_is
    check_readable: Callable[[Object], None] = lambda _: None
    """Takes the stored object. It may refuse a read, though a write would do."""
    verbs: tuple[str, ...] = ("get", "patch", "update")
    untracked: tuple[str, ...] = ()
    """Paths, such as `spec`, under which a writer comes to own nothing."""
    advise: Advise = _no_advice


class Action(Struct, frozen=True):
    """A subresource that is posted to. `run` gets a body that is admitted and valid."""

    name: str
    body: "Kind"
    run: Callable[["Registry", Request, Object], Awaitable[Object]]
    verbs: tuple[str, ...] = ("create",)
    body_is_named: bool = True
    """Whether the body must have the name of the object."""


class StreamSubresource(Struct, frozen=True):
    """A subresource that streams. The API server serves it; it stands here for discovery."""

    name: str
    kind: str
    verbs: tuple[str, ...] = ("get",)


class Deletion(Struct, frozen=True):
    grace: Callable[[Object, int | None], int] | None = None
    """Takes the object and the seconds asked for, and returns the seconds granted."""
    mark: Callable[[Object], Object] = _as_it_is
    """Changes an object further as it becomes terminating."""
    held: Callable[[Object], bool] = lambda _: False
    """Whether something other than `metadata.finalizers` keeps it from going."""
    review: Callable[[Request, Object], None] = lambda *_: None
    """Takes the DeleteOptions too. It may refuse, or add warnings."""
    returns_object: bool = False
    default_propagation: str = "Background"


class Derivation(Struct, frozen=True):
    """For a kind that is worked out on each read from the objects of another, with their names."""

    source: Resource
    derive: Callable[["Registry", list[Object]], Awaitable[list[Object]]]
    """It may leave some out."""


class Kind(Struct, frozen=True, eq=False, dict=True):
    resource: Resource
    short_names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ALL_VERBS
    name_rule: names.Rule = names.dns_subdomain
    defaults: Mapping[str, Default] = {}
    """By the name of the type that each applies to."""
    prepare: Prepare = _as_it_is
    validate: Check = no_check
    claims: Claims = _no_claims
    generation: tuple[str, ...] = ()
    """Paths, such as `spec`, at which a change raises `metadata.generation`."""
    subresources: Sequence[View | Action | StreamSubresource] = ()
    selectable: Mapping[str, Getter] = {}
    columns: Sequence[Column] = (NAME, AGE)
    deletion: Deletion = Deletion()
    creates_on_update: bool = False
    updates_need_version: bool = False
    status_on_create: bool = False
    """Whether the creator may set a status that is otherwise a subresource."""
    untracked: tuple[str, ...] | None = None
    """As a View's, for writes to the object itself. By default, a status that is a subresource."""
    older_versions: tuple[str, ...] = ()
    """API versions of the same shape, which a body may claim to be in."""
    answer: Callable[["Registry", Request, Object], Awaitable[Object]] | None = None
    """For a kind that is never stored, such as a review: the reply to a valid body."""
    derived: Derivation | None = None

    warning: str = ""
    """For every request to a deprecated kind."""
    openapi: Object | None = None
    """The schema that a custom resource declares. Built-in kinds are described by the table."""

    # What follows holds for built-in kinds in the version that is stored. Others override it.

    @cached_property
    def schema(self) -> SchemaType:
        return type_of(self.resource.api_version, self.resource.kind)

    @property
    def built_in(self) -> bool:
        return True

    @property
    def singular(self) -> str:
        return self.resource.kind.lower()

    @property
    def list_kind(self) -> str:
        return f"{self.resource.kind}List"

    @cached_property
    def table(self) -> str:
        """Where its objects are stored. Kinds that are versions of one resource share a table."""
        return self.resource.qualified

    def decode(self, value: Any, old: Object | None) -> tuple[Object, list[str]]:
        """The wire form, and the paths of unknown fields. Raises DecodeError."""
        return decode(self.schema, value, old)

    def read(self, body: Any, old: Object | None) -> tuple[Object, list[str]]:
        """As `decode`, for an object that a client sent whole or made by a patch."""
        return self.decode(body, old)

    def with_defaults(self, obj: Object, old: Object | None) -> Object:
        defaulted: Object = self._defaulter.apply(self.schema, obj, old)
        return defaulted

    def is_next_generation(self, obj: Object, old: Object) -> bool:
        paths = (path.split(".") for path in self.generation)
        return any(not same(dig(obj, *path), dig(old, *path)) for path in paths)

    def is_current(self, stored: Object) -> bool:
        """If not, even an update that changes nothing stores it anew, which migrates it."""
        return True

    async def from_storage(self, objects: list[Object]) -> list[Object]:
        return objects

    async def to_storage(self, obj: Object) -> Object:
        return obj

    def over_stored(
        self, obj: Object, stored: Object, subresource: str, *, is_as_read: bool
    ) -> Object:
        """What an update stores. A version that loses detail keeps what the write left alone.

        `is_as_read` tells of an apply that had nothing to change but the managers.
        """
        return obj

    def schema_in(self, registry: "Registry", api_version: str) -> SchemaType | None:
        """That of another version of the kind, or None if there is no such version."""
        other = registry.kinds.get(api_version, self.resource.plural)
        return other.schema if other and other.resource.group == self.resource.group else None

    async def convert(self, registry: "Registry", obj: Object, api_version: str) -> Object:
        """From one version of the kind to another. The object may lack any of its fields."""
        source, target = (
            registry.kinds.find(each, self.resource.plural)
            for each in (obj["apiVersion"], api_version)
        )
        stored = await source.to_storage(source.decode(obj, None)[0])
        return (await target.from_storage([stored]))[0]

    def replicas_paths(self) -> Mapping[str, Sequence[str]]:
        """By API version, the field for which a Scale stands. It is empty in one without Scale."""
        return {self.resource.api_version: ("spec", "replicas")}

    @cached_property
    def subresource(self) -> Mapping[str, View | Action | StreamSubresource]:
        return {subresource.name: subresource for subresource in self.subresources}

    @cached_property
    def getters(self) -> Mapping[str, Getter]:
        """All that a field selector may name. They read the stored form."""
        return {"metadata.name": name_of, "metadata.namespace": namespace_of, **self.selectable}

    @cached_property
    def _defaulter(self) -> Defaulter:
        return Defaulter(self.defaults)


def text_fields(*paths: str) -> dict[str, Getter]:
    """Selectable fields that are strings, each under its own path."""

    def getter(steps: list[str]) -> Getter:
        return lambda obj: dig(obj, *steps, default="")

    return {path: getter(path.split(".")) for path in paths}


def flag_field(path: str) -> dict[str, Getter]:
    steps = path.split(".")
    return {path: lambda obj: "true" if dig(obj, *steps) else "false"}


def status_view(
    validate: Check = no_check, *, protects: tuple[str, ...] = (), advise: Advise = _no_advice
) -> View:
    """Takes the status and the metadata, except for the metadata fields that it protects."""

    def absorb(body: Object, stored: Object) -> Object:
        result = updated(stored, metadata=body["metadata"], status=body.get("status"))
        return with_metadata(result, **{name: stored["metadata"].get(name) for name in protects})

    untracked = ("spec", *(f"metadata.{p}" for p in protects))
    return View("status", absorb, validate, untracked=untracked, advise=advise)
