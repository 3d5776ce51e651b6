"""The kinds that a cluster serves at this moment."""

from collections.abc import Iterable, Iterator

from kubeling.model.errors import no_such_path
from kubeling.registry.kind import Kind


class Catalog:
    def __init__(self, kinds: Iterable[Kind]) -> None:
        self.edition = 0
        """Rises with each change, so that what is built from the catalog knows when it is stale."""
        self._kinds = {(kind.resource.api_version, kind.resource.plural): kind for kind in kinds}

    def __iter__(self) -> Iterator[Kind]:
        """In order of precedence: groups as discovery lists them, preferred versions first."""
        return iter(self._kinds.values())

    def get(self, api_version: str, plural: str) -> Kind | None:
        return self._kinds.get((api_version, plural))

    def find(self, api_version: str, plural: str) -> Kind:
        if kind := self._kinds.get((api_version, plural)):
            return kind
        raise no_such_path()

    def add(self, kind: Kind) -> None:
        self._kinds[kind.resource.api_version, kind.resource.plural] = kind
        self.edition += 1

    def remove(self, kind: Kind) -> None:
        del self._kinds[kind.resource.api_version, kind.resource.plural]
        self.edition += 1
