"""The kinds of the resource.k8s.io group."""

from kubeling.registry.kinds.resource.claim import RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE
from kubeling.registry.kinds.resource.device_class import DEVICE_CLASS
from kubeling.registry.kinds.resource.slice import RESOURCE_SLICE

KINDS = (DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE, RESOURCE_SLICE)
