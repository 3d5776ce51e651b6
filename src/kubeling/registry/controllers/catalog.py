"""The API server's own controllers, in the order in which they are attached."""

from kubeling.reconcile.manager import Manager
from kubeling.registry.controllers.api_service_availability import AvailabilityController
from kubeling.registry.controllers.api_service_registration import RegistrationController
from kubeling.registry.controllers.bootstrap import SystemNamespacesController
from kubeling.registry.controllers.crd import CrdController
from kubeling.registry.controllers.event_ttl import EventTtlController
from kubeling.registry.controllers.flow_control_defaults import attach_flow_control_defaults
from kubeling.registry.controllers.flow_schemas import FlowSchemaController
from kubeling.registry.controllers.kubernetes_service import attach_kubernetes_service
from kubeling.registry.controllers.service_repair import ServiceRepairController
from kubeling.registry.rest.registry import Registry

_CONTROLLERS = (
    CrdController,
    RegistrationController,
    AvailabilityController,
    attach_kubernetes_service,
    ServiceRepairController,
    EventTtlController,
    FlowSchemaController,
    attach_flow_control_defaults,
    SystemNamespacesController,
)


def attach_controllers(registry: Registry, manager: Manager) -> None:
    for attach in _CONTROLLERS:
        attach(registry, manager)
