"""What a Service keeps through an update that leaves it out, and what a change of type drops.

A manifest seldom names the cluster IP or the node ports that the server chose, and replacing the
Service with it must not change them. Conversely, a client that edits only `type` sends back fields
that the new type forbids, and must not be refused for those.

Upstream: patchAllocatedValues, in pkg/registry/core/service/storage/storage.go;
dropTypeDependentFields, in pkg/registry/core/service/strategy.go.
"""

from kubeling.machinery.objects import Object, filled, updated
from kubeling.registry.kinds.service import needs


def with_address_list(spec: Object, old: Object | None) -> Object:
    """Keeps `clusterIPs` in step with `clusterIP`, for clients that know only the latter."""
    ip, listed = spec.get("clusterIP"), spec.get("clusterIPs")
    if old is None:
        return filled(spec, clusterIPs=[ip] if ip else None)
    if ip == old.get("clusterIP"):
        return filled(spec, clusterIPs=old.get("clusterIPs"))
    if listed in (None, old.get("clusterIPs")):
        return updated(spec, clusterIPs=[ip] if ip else None)
    return spec


def with_allocations_of(old: Object, spec: Object) -> Object:
    """Fills in the addresses and ports that the old spec had, and the new one leaves out."""
    if needs.cluster_ip(old) and needs.cluster_ip(spec):
        spec = filled(spec, clusterIP=old.get("clusterIP"), clusterIPs=old.get("clusterIPs"))
    if needs.health_check(old) and needs.health_check(spec):
        spec = filled(spec, healthCheckNodePort=old.get("healthCheckNodePort"))
    if needs.node_ports(old) and needs.node_ports(spec) and "ports" in spec:
        named = _node_ports(spec)
        unclaimed = (port for port in old.get("ports", ()) if port.get("nodePort") not in named)
        had = {port.get("name"): port.get("nodePort") for port in unclaimed}
        spec = spec | {"ports": [filled(p, nodePort=had.get(p.get("name"))) for p in spec["ports"]]}
    return spec


def without_what_its_type_lacks(spec: Object, old: Object) -> Object:
    """Only what is unchanged is dropped. A new value for such a field is the user's mistake."""
    fields_by_need = {
        needs.cluster_ip: (
            "clusterIP",
            "clusterIPs",
            "ipFamilies",
            "ipFamilyPolicy",
            "internalTrafficPolicy",
        ),
        needs.health_check: ("healthCheckNodePort",),
        needs.is_balancer: ("allocateLoadBalancerNodePorts", "loadBalancerClass"),
        needs.external_policy: ("externalTrafficPolicy",),
    }
    for need, fields in fields_by_need.items():
        if need(old) and not need(spec):
            spec = updated(spec, {name: None for name in fields if spec.get(name) == old.get(name)})
    gave_up_ports = needs.may_have_node_ports(old) and not needs.may_have_node_ports(spec)
    if gave_up_ports and "ports" in spec and _node_ports(spec) <= _node_ports(old):
        spec = spec | {"ports": [updated(port, nodePort=None) for port in spec["ports"]]}
    return spec


def _node_ports(spec: Object) -> set[int]:
    return {port["nodePort"] for port in spec.get("ports", ()) if "nodePort" in port}
