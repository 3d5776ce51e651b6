"""The work that an API server does for itself. It goes on when the controllers are disabled."""

from kubeling.reconcile.manager import Runner
from kubeling.registry.controllers.api_service_availability import Availability
from kubeling.registry.controllers.api_service_registration import Registration
from kubeling.registry.controllers.bootstrap import NamespaceKeeper
from kubeling.registry.controllers.crd import DefinitionKeeper
from kubeling.registry.controllers.event_ttl import EventExpiry
from kubeling.registry.controllers.flow_schemas import FlowSchemaKeeper
from kubeling.registry.controllers.kubernetes_service import keep_own_service
from kubeling.registry.controllers.service_repair import ClaimRepair
from kubeling.registry.rest.registry import Registry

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
