"""The group networking.k8s.io: how traffic enters the cluster, and which pods may talk.

Read ingress.py before ingress_class.py; network_policy.py stands alone.

Upstream: pkg/registry/networking.
Differs: ServiceCIDR and IPAddress are of this group too, but stand beside the allocator that uses
them, in service/ranges.py.
"""
