"""Where the connections to a Service or to a host port go, as seen from one node.

Each port of a Service has up to four kinds of frontend: its cluster IP, a node port, external IPs
and a load balancer's addresses. `internalTrafficPolicy` decides for the first whether it leads to
all endpoints or only to this node's, and `externalTrafficPolicy` does so for outside clients of the
others.

Among those, the ready endpoints get the traffic, and the ones that hints assign to this node or its
zone are preferred. If none is ready, terminating endpoints that still serve are used, so that a
rollout drops no connection.

Upstream: `CategorizeEndpoints`, in pkg/proxy/topology.go. Host ports are the job of the CNI plugin
`portmap` there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from ipaddress import IPv4Address, collapse_addresses
from typing import NamedTuple

from kubeling.machinery.addresses import ipv4_addresses, ipv4_networks
from kubeling.machinery.objects import EMPTY, Object, dig, key_of, labels_of
from kubeling.network.plan import rules as plan
from kubeling.network.site import NetworkSite
from kubeling.network.slices import Backend, backends_of
from kubeling.rules.pods import container_ports

_NOT_OURS = {"service.kubernetes.io/service-proxy-name", "service.kubernetes.io/headless"}
_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"


class _Endpoints(NamedTuple):
    """The usable endpoints of one port: in the whole cluster, and on this node."""

    cluster: tuple[plan.Endpoint, ...]
    local: tuple[plan.Endpoint, ...]


def plan_service(
    service: Object, slices: Sequence[Object], site: NetworkSite, zone: str
) -> list[plan.Rule]:
    spec = service["spec"]
    health_port = spec.get("healthCheckNodePort")
    rules: list[plan.Rule] = [plan.PrivatePort("tcp", health_port)] if health_port else []
    if labels_of(service).keys() & _NOT_OURS or not ipv4_addresses(spec.get("clusterIPs", ())):
        return rules
    forwards: list[plan.Forward] = []
    for port in spec.get("ports", ()):
        backends = backends_of(slices, port)
        local = [each for each in backends if each.node == site.node]
        endpoints = _Endpoints(_usable(_nearest(backends, site.node, zone)), _usable(local))
        forwards += _forwards(service, port, endpoints)
    addresses = {endpoint.address: None for each in forwards for endpoint in each.reachable}
    hairpins = (plan.Hairpin(each) for each in addresses if IPv4Address(each) in site.subnet)
    return [*rules, *forwards, *hairpins]


def plan_host_ports(pod: Object, address: str) -> Iterator[plan.Rule]:
    for port in _host_ports(pod):
        target = (plan.Endpoint(address, port["containerPort"]),)
        for host in ipv4_addresses([port.get("hostIP") or "0.0.0.0"]):
            host = plan.ANY_LOCAL if host == "0.0.0.0" else host
            frontend = plan.Frontend(host, port["protocol"].lower(), port["hostPort"])
            yield plan.Forward(frontend, target, outside=target, rank=plan.Rank.CHOSEN)
            yield plan.Hairpin(address)


def plan_private_ports(pod: Object) -> Iterator[plan.Rule]:
    """For a pod on the host's network, which listens on its host ports itself."""
    for port in _host_ports(pod):
        yield plan.PrivatePort(port["protocol"].lower(), port["hostPort"])


def _host_ports(pod: Object) -> list[Object]:
    return [port for port in container_ports(pod) if port.get("hostPort")]


def _forwards(service: Object, port: Object, endpoints: _Endpoints) -> Iterator[plan.Forward]:
    spec = service["spec"]
    seconds = dig(spec, "sessionAffinityConfig", "clientIP", "timeoutSeconds")
    sticky = spec.get("sessionAffinity") == "ClientIP" and seconds
    scope = (*key_of(service), port.get("name", ""))
    cluster_ip = ipv4_addresses(spec["clusterIPs"])[0]
    frontend = plan.Frontend(cluster_ip, port["protocol"].lower(), port["port"])
    internal = plan.Forward(
        frontend,
        endpoints.local if spec.get("internalTrafficPolicy") == "Local" else endpoints.cluster,
        refuse=not endpoints.cluster,
        affinity=plan.Affinity(scope, seconds) if sticky else None,
    )
    yield internal
    keeps_source = spec.get("externalTrafficPolicy") == "Local" and endpoints.cluster
    outside = endpoints.local if keeps_source else None
    external = replace(internal, endpoints=endpoints.cluster, outside=outside)
    if "nodePort" in port:
        node_port = plan.Frontend(plan.ANY_LOCAL, frontend.protocol, port["nodePort"])
        yield replace(external, frontend=node_port, is_node_port=True)
    chosen = dict.fromkeys(ipv4_addresses(spec.get("externalIPs", ())), None)
    chosen |= dict.fromkeys(_balancer_addresses(service), _source_ranges(service))
    for address, sources in chosen.items():
        at = frontend._replace(address=address)
        yield replace(external, frontend=at, sources=sources, rank=plan.Rank.CHOSEN)


def _balancer_addresses(service: Object) -> list[str]:
    """A balancer that is a proxy must see the packets, so they are left to reach it."""
    entries = dig(service, "status", "loadBalancer", "ingress", default=())
    return ipv4_addresses(e.get("ip", "") for e in entries if e.get("ipMode") != "Proxy")


def _source_ranges(service: Object) -> tuple[str, ...] | None:
    noted = service["metadata"].get("annotations", EMPTY).get(_SOURCE_RANGES, "").strip()
    ranges = service["spec"].get("loadBalancerSourceRanges") or (noted and noted.split(","))
    networks = ipv4_networks(text.strip() for text in ranges)
    return tuple(map(str, collapse_addresses(networks))) if ranges else None


def _nearest(backends: Sequence[Backend], node: str, zone: str) -> Sequence[Backend]:
    """Hints count only if every ready endpoint has them, and some are for this node."""
    ready = [each for each in backends if each.ready]
    for kind, here in (("forNodes", node), ("forZones", zone)):
        if all(each.hints.get(kind) for each in ready):
            near = [each for each in ready if {"name": here} in each.hints[kind]]
            if near:
                return near
    return backends


def _usable(backends: Sequence[Backend]) -> tuple[plan.Endpoint, ...]:
    """The ready endpoints or, if there are none, those that are terminating but still serve."""
    usable = [b for b in backends if b.ready] or [b for b in backends if b.draining]
    return tuple(sorted({plan.Endpoint(each.address, each.port) for each in usable}))
