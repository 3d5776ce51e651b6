"""What an admission plugin is, and the chain that calls each in turn.

Admission runs in two phases. First every plugin may mutate the object. Later, when it is valid,
every plugin may refuse it. Were there only one phase, a late plugin could add a privileged
container after an early one had checked for them. The plugins are in `registry/admission`.

Upstream: MutationInterface, ValidationInterface and chainAdmissionHandler, in
staging/src/k8s.io/apiserver/pkg/admission.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from kubeling.machinery.resources import Resource
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.registry import Registry

_MOST_REMEMBERED = 2000  # custom resources come and go


class AdmissionPlugin:
    """A subclass overrides `mutate`, `validate` or both, and says which requests concern it."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry

    def handles(self, attributes: AdmissionAttributes) -> bool:
        """Whether this sort of request concerns the plugin.

        The answer is remembered for each resource, subresource and operation.
        """
        return True

    def applies(self, request: Request) -> bool:
        """Whether this very request, of a sort that the plugin handles, concerns it."""
        return True

    async def mutate(self, attributes: AdmissionAttributes) -> None:
        """May put a changed copy in `attributes.obj`, or raise `ApiError`."""

    async def validate(self, attributes: AdmissionAttributes) -> None:
        """May raise `ApiError`."""


class ChainEntry(NamedTuple):
    """A plugin's place in the chain."""

    name: str
    resources: Collection[Resource]
    """If any are given, it is not even loaded for requests about others."""
    load: Callable[[], AdmissionPlugin]


class _Phases(NamedTuple):
    mutating: list[AdmissionPlugin]
    validating: list[AdmissionPlugin]


class AdmissionChain:
    """Calls the plugins in order, and remembers which of them each sort of request concerns."""

    def __init__(self, entries: Sequence[ChainEntry]) -> None:
        self._entries = entries
        self._phases: dict[tuple[Resource, str, str], _Phases] = {}

    async def mutate(self, attributes: AdmissionAttributes) -> None:
        for plugin in self._phases_for(attributes).mutating:
            if plugin.applies(attributes.request):
                await plugin.mutate(attributes)

    async def validate(self, attributes: AdmissionAttributes) -> None:
        for plugin in self._phases_for(attributes).validating:
            if plugin.applies(attributes.request):
                await plugin.validate(attributes)

    def _phases_for(self, attributes: AdmissionAttributes) -> _Phases:
        request = attributes.request
        if request.is_trial:
            return _Phases([], [])
        key = request.kind.resource, request.subresource, attributes.operation
        if (phases := self._phases.get(key)) is None:
            if len(self._phases) >= _MOST_REMEMBERED:
                self._phases.clear()
            phases = self._phases[key] = self._select(attributes)
        return phases

    def _select(self, attributes: AdmissionAttributes) -> _Phases:
        resource = attributes.request.resource
        loaded = (e.load() for e in self._entries if not e.resources or resource in e.resources)
        plugins = [plugin for plugin in loaded if plugin.handles(attributes)]
        return _Phases(
            [each for each in plugins if type(each).mutate is not AdmissionPlugin.mutate],
            [each for each in plugins if type(each).validate is not AdmissionPlugin.validate],
        )
