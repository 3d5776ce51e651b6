"""What an admission plugin is."""

from typing import TYPE_CHECKING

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
