"""The kinds of the core group."""

from kubeling.registry.kinds.core.component_status import COMPONENT_STATUS
from kubeling.registry.kinds.core.config_map import CONFIG_MAP
from kubeling.registry.kinds.core.event import EVENT
from kubeling.registry.kinds.core.limit_range import LIMIT_RANGE
from kubeling.registry.kinds.core.namespace import NAMESPACE
from kubeling.registry.kinds.core.node import NODE
from kubeling.registry.kinds.core.persistent_volume import PERSISTENT_VOLUME
from kubeling.registry.kinds.core.persistent_volume_claim import PERSISTENT_VOLUME_CLAIM
from kubeling.registry.kinds.core.pod_template import POD_TEMPLATE
from kubeling.registry.kinds.core.replication_controller import REPLICATION_CONTROLLER
from kubeling.registry.kinds.core.resource_quota import RESOURCE_QUOTA
from kubeling.registry.kinds.core.secret import SECRET
from kubeling.registry.kinds.core.service_account import SERVICE_ACCOUNT
from kubeling.registry.kinds.pod.binding import BINDING_KIND
from kubeling.registry.kinds.pod.kind import POD

KINDS = (
    BINDING_KIND,
    COMPONENT_STATUS,
    CONFIG_MAP,
    EVENT,
    LIMIT_RANGE,
    NAMESPACE,
    NODE,
    PERSISTENT_VOLUME,
    PERSISTENT_VOLUME_CLAIM,
    POD,
    POD_TEMPLATE,
    REPLICATION_CONTROLLER,
    RESOURCE_QUOTA,
    SECRET,
    SERVICE_ACCOUNT,
)
