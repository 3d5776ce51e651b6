"""The work that an API server does for itself. It goes on when the controllers are disabled."""

from kubeling.reconcile.manager import Manager
from kubeling.registry.controllers.api_service_availability import AvailabilityController
from kubeling.registry.controllers.api_service_registration import RegistrationController
from kubeling.registry.controllers.bootstrap import SystemNamespacesController
from kubeling.registry.controllers.crd import CrdController
from kubeling.registry.controllers.event_ttl import EventExpiry
from kubeling.registry.controllers.flow_schemas import FlowSchemaController
from kubeling.registry.controllers.kubernetes_service import keep_own_service
from kubeling.registry.controllers.service_repair import ClaimRepair
from kubeling.registry.rest.registry import Registry

_CONTROLLERS = (
    CrdController,
    RegistrationController,
    AvailabilityController,
    keep_own_service,
    ClaimRepair,
    EventExpiry,
    FlowSchemaController,
    SystemNamespacesController,
)


def attach_controllers(registry: Registry, manager: Manager) -> None:
    for attach in _CONTROLLERS:
        attach(registry, manager)
