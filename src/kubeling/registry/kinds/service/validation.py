"""The rules for a Service, most of which say which fields go with which type.

They run after allocation, and so see the cluster IP and the node ports.

Upstream: ValidateService, in pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.addresses import parse_address
from kubeling.registry.kinds.pod.probes import check_port_or_name
from kubeling.registry.kinds.service import needs
from kubeling.registry.kinds.service.endpoints import check_port
from kubeling.registry.kinds.service.families import check_cluster_ips, check_kept
from kubeling.registry.validation.addresses import check_address, check_network, check_routable
from kubeling.registry.validation.checks import Field, Seen
from kubeling.registry.validation.metadata import check_labels

_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"
TOPOLOGY_MODE = "service.kubernetes.io/topology-mode"
TOPOLOGY_HINTS = "service.kubernetes.io/topology-aware-hints"
_ONLY_BALANCERS = "may only be used when `type` is 'LoadBalancer'"


def validate_service(service: Field) -> None:
    spec, annotations = service["spec"], service["metadata"]["annotations"]
    spec["type"].one_of("ClusterIP", "ExternalName", "LoadBalancer", "NodePort")
    _check_addresses(spec)
    _check_ports(spec)
    check_labels(spec["selector"])
    if spec["sessionAffinity"].one_of("ClientIP", "None").value == "ClientIP":
        seconds = spec["sessionAffinityConfig"]["clientIP"]["timeoutSeconds"]
        seconds.between(1, 86400, "must be greater than 0 and less than 86400")
    _check_balancing(spec, annotations.key(_SOURCE_RANGES))
    _check_traffic(spec)
    mode, hints = annotations.key(TOPOLOGY_MODE), annotations.key(TOPOLOGY_HINTS)
    if None not in (mode.value, hints.value) and mode.value != hints.value:
        mode.invalid(f"must match annotations[{TOPOLOGY_HINTS}] when both are specified")


def validate_status(service: Field) -> None:
    ingresses = service["status"]["loadBalancer"]["ingress"]
    if not needs.is_balancer(service["spec"].value):
        ingresses.absent("may only be used when `spec.type` is 'LoadBalancer'")
        return
    for ingress in ingresses:
        ip, mode, host = ingress["ip"], ingress["ipMode"], ingress["hostname"]
        if ip:
            check_address(ip)
            mode.chosen_from("Proxy", "VIP")
        elif mode.value is not None:
            mode.forbidden("may not be specified when `ip` is not set")
        if parse_address(host.matches(names.dns_subdomain).value or ""):
            host.invalid("must be a DNS name, not an IP address")


def _check_addresses(spec: Field) -> None:
    type_ = spec["type"].value
    if needs.cluster_ip(spec.value):
        check_cluster_ips(spec)
        check_kept(spec)
    else:
        for name in ("clusterIPs", "ipFamilies", "ipFamilyPolicy"):
            spec[name].absent("may not be set for ExternalName services")
        host = spec["externalName"]
        host.holding((host.value or "").removesuffix(".")).required().matches(names.dns_subdomain)
    if needs.is_headless(spec.value) and needs.may_have_node_ports(spec.value):
        spec["clusterIPs"][0].invalid(f"may not be set to 'None' for {type_} services")
    for address in spec["externalIPs"]:
        check_routable(address)


def _check_ports(spec: Field) -> None:
    ports, seen = spec["ports"], Seen()
    if needs.cluster_ip(spec.value) and not needs.is_headless(spec.value):
        ports.required()
    for port in ports:
        check_port(port, named=len(ports.value) > 1)
        port["name"].unique(seen)
        check_port_or_name(port["targetPort"])
        if spec["type"].value == "ClusterIP":
            port["nodePort"].absent("may not be used when `type` is 'ClusterIP'")
        for name, blamed in (("nodePort", port["nodePort"]), ("port", port)):
            if port[name]:
                blamed.unique_by((name, port["protocol"].value, port[name].value), seen)


def _check_balancing(spec: Field, annotation: Field) -> None:
    ranges = spec["LoadBalancerSourceRanges"].holding(spec["loadBalancerSourceRanges"].value)
    annotated = annotation.value.split(",") if annotation else ()
    for cidr in ranges or map(annotation.holding, annotated):
        check_network(cidr.holding(cidr.value.strip()))
    class_ = spec["loadBalancerClass"]
    if not needs.is_balancer(spec.value):
        for field in (ranges or annotation, class_, spec["allocateLoadBalancerNodePorts"]):
            if field.value is not None:
                field.forbidden(_ONLY_BALANCERS)
        return
    class_.matches_if_given(names.qualified_name)
    if class_.changed and needs.is_balancer(spec.old):
        class_.invalid("may not change once set")


def _check_traffic(spec: Field) -> None:
    policy, port = spec["externalTrafficPolicy"], spec["healthCheckNodePort"]
    if needs.external_policy(spec.value):
        policy.one_of("Cluster", "Local")
    elif policy:
        policy.invalid("may only be set for externally-accessible services")
    if not needs.health_check(spec.value):
        if port:
            port.invalid(
                "may only be set when `type` is 'LoadBalancer' "
                "and `externalTrafficPolicy` is 'Local'"
            )
    elif port.required().changed and needs.health_check(spec.old):
        port.forbidden("field is immutable")
    spec["internalTrafficPolicy"].chosen_from("Cluster", "Local")
    spec["trafficDistribution"].chosen_from("PreferClose", "PreferSameZone", "PreferSameNode")
