"""The kinds of the networking.k8s.io group, but for those that hold Services' addresses."""

from kubeling.registry.kinds.networking.ingress import INGRESS
from kubeling.registry.kinds.networking.ingress_class import INGRESS_CLASS
from kubeling.registry.kinds.networking.network_policy import NETWORK_POLICY

KINDS = (INGRESS_CLASS, INGRESS, NETWORK_POLICY)
