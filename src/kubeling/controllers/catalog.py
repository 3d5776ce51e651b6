"""Every controller that a cluster runs unless it is disabled."""

from typing import Any

from kubeling.client.controller import Controller
from kubeling.controllers import (
    autoscaling,
    batch,
    endpoints,
    housekeeping,
    identity,
    nodes,
    volumes,
    workloads,
)
from kubeling.controllers.admission_policy_status import AdmissionPolicyStatusController
from kubeling.controllers.deployment.controller import DeploymentController
from kubeling.controllers.disruption import DisruptionController
from kubeling.controllers.garbage_collector import GarbageCollector
from kubeling.controllers.namespace import NamespaceController
from kubeling.controllers.resource_quota import ResourceQuotaController
from kubeling.controllers.service_cidr import ServiceCidrController
from kubeling.controllers.storage_protection import (
    AttributesClassProtectionController,
    ClaimProtectionController,
    VolumeProtectionController,
)

CONTROLLERS: tuple[type[Controller[Any]], ...] = (
    AdmissionPolicyStatusController,
    AttributesClassProtectionController,
    ClaimProtectionController,
    DeploymentController,
    DisruptionController,
    GarbageCollector,
    NamespaceController,
    ResourceQuotaController,
    ServiceCidrController,
    VolumeProtectionController,
    *(
        each
        for home in (
            autoscaling,
            batch,
            endpoints,
            housekeeping,
            identity,
            nodes,
            volumes,
            workloads,
        )
        for each in home.CONTROLLERS
    ),
)
