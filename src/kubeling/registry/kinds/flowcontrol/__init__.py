"""The kinds of the flowcontrol.apiserver.k8s.io group."""

from kubeling.registry.kinds.flowcontrol.flow_schema import FLOW_SCHEMA
from kubeling.registry.kinds.flowcontrol.priority_level import PRIORITY_LEVEL

KINDS = (FLOW_SCHEMA, PRIORITY_LEVEL)
