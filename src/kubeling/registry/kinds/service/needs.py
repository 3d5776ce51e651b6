"""What a Service's spec needs, which follows from its type. Read as `needs.cluster_ip(spec)`."""

from kubeling.machinery.objects import Object


def cluster_ip(spec: Object) -> bool:
    return spec.get("type") != "ExternalName"


def is_headless(spec: Object) -> bool:
    return spec.get("clusterIP") == "None"


def is_balancer(spec: Object) -> bool:
    return spec.get("type") == "LoadBalancer"


def may_have_node_ports(spec: Object) -> bool:
    return spec.get("type") in ("NodePort", "LoadBalancer")


def node_ports(spec: Object) -> bool:
    if is_balancer(spec):
        return bool(spec.get("allocateLoadBalancerNodePorts", True))
    return spec.get("type") == "NodePort"


def health_check(spec: Object) -> bool:
    return is_balancer(spec) and spec.get("externalTrafficPolicy") == "Local"


def external_policy(spec: Object) -> bool:
    return may_have_node_ports(spec) or (spec.get("type") == "ClusterIP" and "externalIPs" in spec)
