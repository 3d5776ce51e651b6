"""The kinds of the core group."""

from kubeling.registry.kinds.core.config_map import CONFIG_MAP
from kubeling.registry.kinds.core.event import EVENT
from kubeling.registry.kinds.core.namespace import NAMESPACE
from kubeling.registry.kinds.core.node import NODE
from kubeling.registry.kinds.core.secret import SECRET
from kubeling.registry.kinds.core.service_account import SERVICE_ACCOUNT
from kubeling.registry.kinds.pod.binding import BINDING_KIND
from kubeling.registry.kinds.pod.kind import POD

KINDS = (BINDING_KIND, CONFIG_MAP, EVENT, NAMESPACE, NODE, POD, SECRET, SERVICE_ACCOUNT)
