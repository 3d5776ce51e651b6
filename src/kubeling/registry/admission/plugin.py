"""What an admission plugin is."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, NamedTuple

from kubeling.model.resources import Resource
from kubeling.registry.request import Attempt

if TYPE_CHECKING:
    from kubeling.registry.registry import Registry


class Plugin:
    """All plugins mutate, in order; later, when the object is valid, all validate."""

    def __init__(self, registry: "Registry") -> None:
        self.registry = registry

    def handles(self, attempt: Attempt) -> bool:
        return True

    async def mutate(self, attempt: Attempt) -> None:
        """May put a changed copy in `attempt.obj`, or raise `ApiError`."""

    async def validate(self, attempt: Attempt) -> None:
        """May raise `ApiError`."""


class Link(NamedTuple):
    """A plugin's place in the chain."""

    name: str
    resources: Collection[Resource]
    """If any are given, it is not even loaded for requests about others."""
    load: Callable[[], Plugin]
