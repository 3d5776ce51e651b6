"""How a kind is declared, and what a request about one holds.

A `Kind` says only what is peculiar to it, and the verbs do the rest:

    Kind(WIDGETS, validate=check_widget, generation=("spec",), subresources=[status_view()])

Its rules see the object, the stored one and the `Request`, but nothing else of the cluster. The few
kinds that need more are declared with `special_kinds`.

Upstream: a kind's strategy, such as RESTCreateStrategy, in
staging/src/k8s.io/apiserver/pkg/registry/rest/create.go.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from kubeling.machinery import names
from kubeling.machinery.encoding.json_text import Duplicate
from kubeling.machinery.objects import Key, Object, dig, name_of, namespace_of, same, updated
from kubeling.machinery.release import Release
from kubeling.machinery.resources import Resource
from kubeling.machinery.schema.catalog import SchemaType, type_of
from kubeling.machinery.schema.decoding import decode
from kubeling.machinery.schema.defaulting import Default, Defaulter
from kubeling.machinery.users import LOOPBACK, User
from kubeling.registry.rest.columns import AGE, NAME, Column
from kubeling.registry.validation.checks import Check, Field, no_check
from kubeling.store import Fence

ALL_VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "update", "watch")
CLIENT_METADATA = ("labels", "annotations", "finalizers", "ownerReferences")
"""The metadata that a client may change. Some kinds protect all of it from a status write."""
PROXY_VERBS = ("create", "delete", "get", "patch", "update")


class Request(Struct):
    """One call of a verb: on which object, by whom, and with which options."""

    kind: "Kind"
    release: Release
    """That of the cluster, for the rules that depend on a feature gate."""
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    user: User = LOOPBACK
    manager: str = ""
    """The writer's name in `managedFields`, such as `kubectl`."""
    dry_run: bool = False
    field_validation: str = "Warn"
    duplicates: list[Duplicate] = []
    """Keys that the body gave twice, which only its parser can know."""
    warnings: list[str] = []
    """Any step may add to them. They reach the client even if the call fails."""
    shows_warnings: bool = False
    """Whether somebody reads them. A client in this process does not."""
    fence: Fence | None = None
    """That of the leader who writes. The store refuses the write once another has taken over."""
    is_trial: bool = False
    """A dry run with only a part of the body, which admission must not take for a request."""
    empty_lists: Object = {}
    """The lists that the body gave as `[]` and that are stored as null. They still get an owner."""
    raises_generation: bool = False
    """Whether the body counts as a change, even if what is stored of it is the same as before."""
    parts_with_floats: Object = {}
    """The parts of a custom object's body, as they were sent, that have a number such as `2.0`."""
    audit_annotations: dict[str, str] | None = None
    """None unless the audit log wants the request."""

    def annotate(self, key: str, value: str) -> None:
        """Tells the audit log of a finding. If a write is retried, the first stands."""
        if self.audit_annotations is not None:
            self.audit_annotations.setdefault(key, value)

    def naming(self, name: str) -> "Request":
        """The same call about another object. It shares its warnings with this one."""
        return replace(self, name=name)

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def resource(self) -> Resource:
        return self.kind.resource


Getter = Callable[[Object], str]
Prepare = Callable[[Object, Object | None, Request], Object]
"""Takes the new and the stored object, and sets what the server decides. Warnings that it
adds to the request are given only if the object proves valid."""
Advise = Callable[[Field], list[str]]
"""Gives the warnings for an object that has proved valid."""


def _no_advice(_: Field) -> list[str]:
    return []


def _as_it_is(obj: Object, *_: object) -> Object:
    return obj


class Subresource(Protocol):
    """A path below an object, such as `pods/web/status`: a View, an Action or a stream."""

    @property
    def name(self) -> str: ...
    @property
    def verbs(self) -> tuple[str, ...]: ...
    @property
    def body(self) -> "Kind | None": ...


class View(Struct, frozen=True):
    """A subresource that reads and writes a part of the object, such as `status` or `scale`."""

    name: str
    absorb: Callable[[Object, Object], Object]
    """Takes the body and the stored object, and returns the object that is to be stored."""
    validate: Check = no_check
    """Checks the object that is to be stored."""
    body: "Kind | None" = None
    """Declares the body, if it is not the object itself."""
    show: Callable[[Object], Object] = _as_it_is
    """Turns the stored object into what a client reads."""
    check_readable: Callable[[Object], None] = lambda _: None
    """Takes the stored object. It may refuse a read, though a write would do."""
    verbs: tuple[str, ...] = ("get", "patch", "update")
    untracked: tuple[str, ...] = ()
    """Paths, such as `spec`, under which a writer comes to own nothing."""
    advise: Advise = _no_advice
    prepare: Prepare = _as_it_is
    """Runs on what `absorb` returns."""


class StreamSubresource(Struct, frozen=True):
    """A subresource such as `log` or `exec`. `apiserver` serves it; this is for discovery."""

    name: str
    kind: str
    verbs: tuple[str, ...] = ("get",)
    body: None = None


class Deletion(Struct, frozen=True):
    """How the objects of a kind are deleted. By default they go at once, finalizers aside."""

    grace: Callable[[Object, int | None], int] | None = None
    """Takes the object and the seconds asked for, and returns the seconds granted."""
    mark: Callable[[Object], Object] = _as_it_is
    """Changes an object further as it becomes terminating."""
    held: Callable[[Object], bool] = lambda _: False
    """Whether something other than `metadata.finalizers` keeps it from going."""
    review: Callable[[Request, Object], None] = lambda *_: None
    """Takes the DeleteOptions too. It may refuse, or add warnings."""
    returns_object: bool = False
    """Whether the reply is the object, even once it is gone, instead of a Status."""
    default_propagation: str = "Background"


class Kind(Struct, frozen=True, eq=False, dict=True):
    """One version of one resource, such as Deployment in `apps/v1`, with its rules."""

    resource: Resource
    short_names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ALL_VERBS
    name_rule: names.Rule = names.dns_subdomain
    defaults: Mapping[str, Default] = {}
    """Functions that fill in defaults, by the name of the type that each applies to."""
    prepare: Prepare = _as_it_is
    validate: Check = no_check
    """Checks the kind's own fields. The write path checks the metadata."""
    generation: tuple[str, ...] = ()
    """Paths, such as `spec`, at which a change raises `metadata.generation`."""
    subresources: Sequence[Subresource] = ()
    selectable: Mapping[str, Getter] = {}
    """What a field selector may name, besides the name and the namespace."""
    columns: Sequence[Column] = (NAME, AGE)
    deletion: Deletion = Deletion()
    creates_on_update: bool = False
    """Whether a PUT of an object that does not exist creates it."""
    updates_need_version: bool = False
    """Whether an update must name a `resourceVersion`."""
    status_on_create: bool = False
    """Whether the creator may set a status that is otherwise a subresource."""
    untracked: tuple[str, ...] | None = None
    """Paths under which a write to the object itself owns nothing.

    By default that is `status`, if it is a subresource.
    """
    older_versions: tuple[str, ...] = ()
    """API versions of the same shape, which a body may claim to be in."""

    warning: str = ""
    """Sent with the reply to every HTTP request, if the kind is deprecated."""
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

    def body_at(self, subresource: str) -> "Kind":
        """The kind that is sent and returned there, such as Scale for a Deployment's `scale`."""
        found = self.subresource.get(subresource)
        return found.body if found and found.body else self

    def decode(self, value: Any, old: Object | None) -> tuple[Object, list[str]]:
        """Returns the wire form, and the paths of unknown fields. Raises DecodeError.

        What the value shares with `old` is known to be in that form, and is skipped.
        """
        return decode(self.schema, value, old)

    def read(self, body: Any, old: Object | None) -> tuple[Object, list[str]]:
        """As `decode`, for an object that a client sent whole or made by a patch."""
        return self.decode(body, old)

    def with_defaults(self, obj: Object, old: Object | None) -> Object:
        defaulted: Object = self._defaulter.apply(self.schema, obj, old)
        return defaulted

    def prepared(self, obj: Object, old: Object | None, request: Request) -> Object:
        """Runs `prepare`, having undone any change to a status that has its own subresource."""
        if "status" in self.subresource and (old or not self.status_on_create):
            obj = updated(obj, status=old.get("status") if old else None)
        return self.prepare(obj, old, request)

    def is_next_generation(self, obj: Object, old: Object) -> bool:
        """Whether an update has changed something that `metadata.generation` counts."""
        paths = (path.split(".") for path in self.generation)
        return any(not same(dig(obj, *path), dig(old, *path)) for path in paths)

    def is_current(self, stored: Object) -> bool:
        """Whether it is stored as it would be today. If not, any update stores it anew."""
        return True

    async def from_storage(self, objects: list[Object]) -> list[Object]:
        """Converts stored objects to this version."""
        return objects

    async def to_storage(self, obj: Object) -> Object:
        """Converts an object of this version to the one that is stored."""
        return obj

    def over_stored(
        self, obj: Object, stored: Object, subresource: str, *, is_as_read: bool
    ) -> Object:
        """What an update stores. A version that loses detail keeps what the write left alone.

        `is_as_read` tells of an apply that had nothing to change but the managers.
        """
        return obj

    def schema_in(self, versions: "KindLookup", api_version: str) -> SchemaType | None:
        """The schema of another version of the kind, or None if there is no such version."""
        other = versions.get(api_version, self.resource.plural)
        return other.schema if other and other.resource.group == self.resource.group else None

    async def convert(self, versions: "KindLookup", obj: Object, api_version: str) -> Object:
        """Converts between versions of the kind. The object may lack any of its fields."""
        source = versions.find(obj["apiVersion"], self.resource.plural)
        target = versions.find(api_version, self.resource.plural)
        stored = await source.to_storage(source.decode(obj, None)[0])
        return (await target.from_storage([stored]))[0]

    def replicas_paths(self) -> Mapping[str, Sequence[str]]:
        """By API version, the field for which a Scale stands. It is empty in one without Scale."""
        return {self.resource.api_version: ("spec", "replicas")}

    @cached_property
    def subresource(self) -> Mapping[str, Subresource]:
        """The subresources, by name."""
        return {subresource.name: subresource for subresource in self.subresources}

    @cached_property
    def getters(self) -> Mapping[str, Getter]:
        """All that a field selector may name. They read the stored form."""
        return {"metadata.name": name_of, "metadata.namespace": namespace_of, **self.selectable}

    @cached_property
    def _defaulter(self) -> Defaulter:
        return Defaulter(self.defaults)


class KindLookup(Protocol):
    """The part of the catalog with which a kind finds its other versions."""

    def get(self, api_version: str, plural: str) -> Kind | None: ...

    def find(self, api_version: str, plural: str) -> Kind: ...


def text_fields(*paths: str) -> dict[str, Getter]:
    """Selectable fields that are strings, each under its own path."""

    def getter(steps: list[str]) -> Getter:
        return lambda obj: dig(obj, *steps, default="")

    return {path: getter(path.split(".")) for path in paths}


def flag_field(path: str) -> dict[str, Getter]:
    """A selectable field that is a boolean, such as `spec.unschedulable`."""
    steps = path.split(".")
    return {path: lambda obj: "true" if dig(obj, *steps) else "false"}


def status_view(
    validate: Check = no_check,
    *,
    protects: tuple[str, ...] = (),
    advise: Advise = _no_advice,
    prepare: Prepare = _as_it_is,
) -> View:
    """The usual `status` subresource, which ignores changes to the spec.

    It takes the metadata too, except for the fields that it `protects`.
    """

    def absorb(body: Object, stored: Object) -> Object:
        protected = {name: stored["metadata"].get(name) for name in protects}
        metadata = updated(body["metadata"], protected)
        return updated(stored, metadata=metadata, status=body.get("status"))

    untracked = ("spec", *(f"metadata.{p}" for p in protects))
    return View("status", absorb, validate, untracked=untracked, advise=advise, prepare=prepare)
