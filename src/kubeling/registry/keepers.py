"""The work that an API server does for itself. It goes on when the controllers are disabled."""

from kubeling.client.runner import Runner
from kubeling.registry.bootstrap import NamespaceKeeper
from kubeling.registry.custom.keeper import DefinitionKeeper
from kubeling.registry.extension.availability import Availability
from kubeling.registry.extension.registration import Registration
from kubeling.registry.kinds.events.expiry import EventExpiry
from kubeling.registry.kinds.flowcontrol.keeper import FlowSchemaKeeper
from kubeling.registry.kinds.service.own_service import keep_own_service
from kubeling.registry.kinds.service.repair import ClaimRepair
from kubeling.registry.registry import Registry

_KEEPERS = (
    DefinitionKeeper,
    Registration,
    Availability,
    keep_own_service,
    ClaimRepair,
    EventExpiry,
    FlowSchemaKeeper,
    NamespaceKeeper,
)


def attach_keepers(registry: Registry, runner: Runner) -> None:
    for attach in _KEEPERS:
        attach(registry, runner)
