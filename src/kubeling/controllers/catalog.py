"""Every controller that a cluster runs unless it is disabled."""

from typing import Any

from kubeling.client.controller import Controller
from kubeling.controllers import identity
from kubeling.controllers.admission_policy_status import AdmissionPolicyStatusController
from kubeling.controllers.deployment.controller import DeploymentController
from kubeling.controllers.disruption import DisruptionController
from kubeling.controllers.garbage_collector import GarbageCollector
from kubeling.controllers.namespace import NamespaceController
from kubeling.controllers.node_lifecycle import NodeLifecycleController
from kubeling.controllers.replica_set import ReplicaSetController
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
    NodeLifecycleController,
    ReplicaSetController,
    ResourceQuotaController,
    ServiceCidrController,
    VolumeProtectionController,
    *identity.CONTROLLERS,
)
