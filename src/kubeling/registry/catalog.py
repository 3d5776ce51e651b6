"""The kinds that a cluster serves at this moment."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from kubeling.model.errors import NotFound, no_such_path
from kubeling.registry.kind import Kind


def version_rank(version: str) -> tuple[int, int, int, str]:
    """Sorts the most preferred first: `v2`, `v1`, `v1beta2`, `v1alpha1`, then any other name."""
    if parts := re.fullmatch(r"v(\d+)(?:(beta|alpha)(\d+))?", version):
        return (None, "beta", "alpha").index(parts[2]), -int(parts[1]), -int(parts[3] or 0), ""
    return 3, 0, 0, version


class Catalog:
    def __init__(self, built_in: Iterable[Kind]) -> None:
        self.edition = 0
        """Rises with each change, so that what is built from the catalog knows when it is stale."""
        self._built_in = list(built_in)
        self._custom: dict[str, Sequence[Kind]] = {}
        self._kinds = {_address(kind): kind for kind in self._built_in}
        self._in_order: list[Kind] | None = self._built_in
        self._listeners: dict[Callable[[], None], None] = {}

    def __iter__(self) -> Iterator[Kind]:
        """In order of precedence: groups as discovery lists them, preferred versions first."""
        if self._in_order is None:
            custom = (kind for kinds in self._custom.values() for kind in kinds)
            self._in_order = self._built_in + sorted(custom, key=_precedence)
        return iter(self._in_order)

    def get(self, api_version: str, plural: str) -> Kind | None:
        return self._kinds.get((api_version, plural))

    def find(self, api_version: str, plural: str) -> Kind:
        if kind := self._kinds.get((api_version, plural)):
            return kind
        raise no_such_path()

    def named(self, name: str) -> Kind:
        """Takes `deployments`, `Deployment`, `deploy`, `deploy.apps` or `deploy.v1.apps`."""
        short, _, qualifier = name.lower().partition(".")
        for kind in self:
            resource = kind.resource
            names = (resource.plural, kind.singular, resource.kind.lower(), *kind.short_names)
            qualifiers = ("", resource.group, f"{resource.version}.{resource.group}")
            if short in names and qualifier in qualifiers:
                return kind
        raise NotFound(f'the server doesn\'t have a resource type "{name}"')

    def is_built_in(self, name: str) -> bool:
        """Takes a name such as `ingresses.networking.k8s.io`."""
        return any(kind.resource.qualified == name for kind in self._built_in)

    def define(self, name: str, versions: Sequence[Kind]) -> None:
        """Serves these versions of a custom resource, and no longer those that it had."""
        for kind in self._custom.pop(name, ()):
            del self._kinds[_address(kind)]
        if versions:
            self._custom[name] = versions
            self._kinds |= {_address(kind): kind for kind in versions}
        self._in_order = None
        self.edition += 1
        for listener in list(self._listeners):
            listener()

    def listen(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Calls the listener after each change, until the returned function is called."""
        self._listeners[listener] = None
        return lambda: self._listeners.pop(listener, None)


def _address(kind: Kind) -> tuple[str, str]:
    return kind.resource.api_version, kind.resource.plural


def _precedence(kind: Kind) -> tuple[object, ...]:
    return kind.resource.group, version_rank(kind.resource.version), kind.resource.plural
