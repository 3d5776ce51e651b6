"""What an admission plugin is."""

from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from kubeling.machinery.resources import Resource
from kubeling.registry.rest.request import AdmissionAttributes, Request

if TYPE_CHECKING:
    from kubeling.registry.rest.registry import Registry


class AdmissionPlugin:
    """All plugins mutate, in order; later, when the object is valid, all validate."""

    def __init__(self, registry: "Registry") -> None:
        self.registry = registry

    def handles(self, attempt: AdmissionAttributes) -> bool:
        """Asked only once for each resource, subresource and operation."""
        return True

    def applies(self, request: Request) -> bool:
        """Asked each time, about what it handles."""
        return True

    async def mutate(self, attempt: AdmissionAttributes) -> None:
        """May put a changed copy in `attempt.obj`, or raise `ApiError`."""

    async def validate(self, attempt: AdmissionAttributes) -> None:
        """May raise `ApiError`."""


class ChainEntry(NamedTuple):
    """A plugin's place in the chain."""

    name: str
    resources: Collection[Resource]
    """If any are given, it is not even loaded for requests about others."""
    load: Callable[[], AdmissionPlugin]


class AdmissionChain(NamedTuple):
    mutating: list[AdmissionPlugin]
    validating: list[AdmissionPlugin]


def chain_for(attempt: AdmissionAttributes, links: Iterable[ChainEntry]) -> AdmissionChain:
    resource = attempt.request.resource
    loaded = (link.load() for link in links if resource in (link.resources or [resource]))
    plugins = [plugin for plugin in loaded if plugin.handles(attempt)]
    return AdmissionChain(
        [each for each in plugins if type(each).mutate is not AdmissionPlugin.mutate],
        [each for each in plugins if type(each).validate is not AdmissionPlugin.validate],
    )
