"""What an admission plugin is."""

from collections.abc import Collection
from typing import TYPE_CHECKING, ClassVar

from kubeling.model.resources import Resource
from kubeling.registry.request import Attempt

if TYPE_CHECKING:
    from kubeling.registry.registry import Registry


class Plugin:
    """All plugins mutate, in order; later, when the object is valid, all validate."""

    resources: ClassVar[Collection[Resource] | None] = None
    """If given, it is not even asked about requests for any other."""

    def __init__(self, registry: "Registry") -> None:
        self.registry = registry

    def handles(self, attempt: Attempt) -> bool:
        return True

    async def mutate(self, attempt: Attempt) -> None:
        """May put a changed copy in `attempt.obj`, or raise `ApiError`."""

    async def validate(self, attempt: Attempt) -> None:
        """May raise `ApiError`."""
