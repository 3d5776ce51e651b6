"""The kinds that a cluster serves at this moment.

Built-in kinds are listed from the start, but each is imported only when a request first needs it.
Custom kinds come and go with their definitions. Listeners are told, so that a watch can end when
the kind that it was started on is replaced.

Upstream: APIGroupInfo, in staging/src/k8s.io/apiserver/pkg/server/genericapiserver.go, for built-in
kinds; crdHandler, in staging/src/k8s.io/apiextensions-apiserver/pkg/apiserver, for custom ones.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from kubeling.machinery.errors import NotFound, no_such_path
from kubeling.machinery.resources import Resource
from kubeling.registry.rest.kind import Kind

LoadKinds = Callable[[], list[Kind]]


class Listing(NamedTuple):
    """A built-in kind, whose declaration is imported when a request first needs it."""

    resource: Resource
    load: LoadKinds
    """Imports the module that declares it, and returns the kinds of that module."""
    owns_table: bool = True
    """False if it cannot be watched and deleted, or only shows the objects of another kind."""


def version_rank(version: str) -> tuple[int, int, int, str]:
    """Sorts the most preferred first: `v2`, `v1`, `v1beta2`, `v1alpha1`, then any other name."""
    if parts := re.fullmatch(r"v(\d+)(?:(beta|alpha)(\d+))?", version):
        return (None, "beta", "alpha").index(parts[2]), -int(parts[1]), -int(parts[3] or 0), ""
    return 3, 0, 0, version


class Catalog:
    """Finds a kind by its API version and plural, as a URL gives them."""

    def __init__(self, built_in: Iterable[Listing]) -> None:
        self._listings = {_address(each.resource): each for each in built_in}
        self.built_in_resources = [each.resource for each in self._listings.values()]
        self._custom: dict[str, Sequence[Kind]] = {}
        self._kinds: dict[tuple[str, str], Kind] = {}
        self._in_order: list[Kind] | None = None
        self._listeners: dict[Callable[[], None], None] = {}

    def __iter__(self) -> Iterator[Kind]:
        """In order of precedence: groups as discovery lists them, preferred versions first."""
        if self._in_order is None:
            self._in_order = [self.find(*address) for address in self._listings]
            self._in_order += self._custom_kinds()
        return iter(self._in_order)

    def get(self, api_version: str, plural: str) -> Kind | None:
        address = api_version, plural
        if (kind := self._kinds.get(address)) is None and address in self._listings:
            loaded = {_address(each.resource): each for each in self._listings[address].load()}
            kind = self._kinds[address] = loaded[address]
        return kind

    def loaded(self, api_version: str, plural: str) -> Kind | None:
        """As `get`, but it imports nothing, and so cannot fail."""
        return self._kinds.get((api_version, plural))

    def find(self, api_version: str, plural: str) -> Kind:
        """As `get`, but raises the 404 for a path that is not served."""
        if kind := self.get(api_version, plural):
            return kind
        raise no_such_path()

    def serves(self, resource: Resource) -> bool:
        return (address := _address(resource)) in self._kinds or address in self._listings

    def table_of(self, resource: Resource) -> str:
        """The name of the store's table. It avoids importing the kind where it can."""
        listing = self._listings.get(address := _address(resource))
        return resource.qualified if listing and listing.owns_table else self.find(*address).table

    def stored(self) -> list[Resource]:
        """Each version of each resource that can be watched and deleted, the preferred first."""
        owners = [resource for resource, _, owns_table in self._listings.values() if owns_table]
        tables = {resource.qualified for resource in owners}
        others = [r for r, _, owns in self._listings.values() if not owns and r.qualified in tables]
        custom = (k for k in self._custom_kinds() if {"list", "watch", "delete"} <= set(k.verbs))
        return [*owners, *others, *(kind.resource for kind in custom)]

    def named(self, name: str) -> Kind:
        """Finds a kind as kubectl would: by `Deployment`, `deploy`, `deploy.v1.apps` and so on."""
        short, _, qualifier = name.lower().partition(".")
        for kind in self:
            resource = kind.resource
            names = (resource.plural, kind.singular, resource.kind.lower(), *kind.short_names)
            qualifiers = ("", resource.group, f"{resource.version}.{resource.group}")
            if short in names and qualifier in qualifiers:
                return kind
        raise NotFound(f'the server doesn\'t have a resource type "{name}"')

    def is_built_in(self, name: str) -> bool:
        """Whether a built-in resource has this name, such as `ingresses.networking.k8s.io`."""
        return any(each.qualified == name for each in self.built_in_resources)

    def define(self, name: str, versions: Sequence[Kind]) -> None:
        """Serves these versions of a custom resource, and no longer those that it had."""
        for kind in self._custom.pop(name, ()):
            del self._kinds[_address(kind.resource)]
        if versions:
            self._custom[name] = versions
            self._kinds |= {_address(kind.resource): kind for kind in versions}
        self._in_order = None
        for listener in list(self._listeners):
            listener()

    def listen(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Calls the listener after each change, until the returned function is called."""
        self._listeners[listener] = None
        return lambda: self._listeners.pop(listener, None)

    def _custom_kinds(self) -> list[Kind]:
        return sorted((kind for kinds in self._custom.values() for kind in kinds), key=_precedence)


def _address(resource: Resource) -> tuple[str, str]:
    return resource.api_version, resource.plural


def _precedence(kind: Kind) -> tuple[object, ...]:
    return kind.resource.group, version_rank(kind.resource.version), kind.resource.plural
