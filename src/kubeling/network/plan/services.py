"""Where the connections to a Service or to a host port go, as seen from one node."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from ipaddress import IPv4Address, collapse_addresses
from typing import NamedTuple

from kubeling.machinery.addresses import ipv4_addresses, ipv4_networks
from kubeling.machinery.objects import EMPTY, Object, dig, key_of, labels_of
from kubeling.network.plan.rules import (
    ANY_LOCAL,
    Affinity,
    Endpoint,
    Forward,
    Frontend,
    Hairpin,
    PrivatePort,
    Rank,
    Rule,
)
from kubeling.network.site import NetworkSite
from kubeling.network.slices import Backend, backends_of
from kubeling.rules.pods import all_containers

_NOT_OURS = {"service.kubernetes.io/service-proxy-name", "service.kubernetes.io/headless"}
_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"


class _Choices(NamedTuple):
    cluster: tuple[Endpoint, ...]
    local: tuple[Endpoint, ...]


def plan_service(
    service: Object, slices: Sequence[Object], site: NetworkSite, zone: str
) -> list[Rule]:
    spec = service["spec"]
    health_port = spec.get("healthCheckNodePort")
    rules: list[Rule] = [PrivatePort("tcp", health_port)] if health_port else []
    if labels_of(service).keys() & _NOT_OURS or not ipv4_addresses(spec.get("clusterIPs", ())):
        return rules
    forwards: list[Forward] = []
    for port in spec.get("ports", ()):
        backends = backends_of(slices, port)
        local = [each for each in backends if each.node == site.node]
        choices = _Choices(_usable(_nearest(backends, site.node, zone)), _usable(local))
        forwards += _forwards(service, port, choices)
    addresses = {endpoint.address: None for each in forwards for endpoint in each.reachable}
    hairpins = (Hairpin(each) for each in addresses if IPv4Address(each) in site.subnet)
    return [*rules, *forwards, *hairpins]


def plan_host_ports(pod: Object, address: str) -> Iterator[Rule]:
    for port in _host_ports(pod):
        target = (Endpoint(address, port["containerPort"]),)
        for host in ipv4_addresses([port.get("hostIP") or "0.0.0.0"]):
            host = ANY_LOCAL if host == "0.0.0.0" else host
            frontend = Frontend(host, port["protocol"].lower(), port["hostPort"])
            yield Forward(frontend, target, outside=target, rank=Rank.CHOSEN)
            yield Hairpin(address)


def plan_private_ports(pod: Object) -> Iterator[Rule]:
    """For a pod on the host's network, which listens on its host ports itself."""
    return (PrivatePort(port["protocol"].lower(), port["hostPort"]) for port in _host_ports(pod))


def _host_ports(pod: Object) -> list[Object]:
    ports = (port for each in all_containers(pod["spec"]) for port in each.get("ports", ()))
    return [port for port in ports if port.get("hostPort")]


def _forwards(service: Object, port: Object, choices: _Choices) -> Iterator[Forward]:
    spec = service["spec"]
    seconds = dig(spec, "sessionAffinityConfig", "clientIP", "timeoutSeconds")
    sticky = spec.get("sessionAffinity") == "ClientIP" and seconds
    frontend = Frontend(
        ipv4_addresses(spec["clusterIPs"])[0], port["protocol"].lower(), port["port"]
    )
    internal = Forward(
        frontend,
        choices.local if spec.get("internalTrafficPolicy") == "Local" else choices.cluster,
        refuse=not choices.cluster,
        affinity=Affinity((*key_of(service), port.get("name", "")), seconds) if sticky else None,
    )
    yield internal
    keeps_source = spec.get("externalTrafficPolicy") == "Local" and choices.cluster
    external = replace(
        internal, endpoints=choices.cluster, outside=choices.local if keeps_source else None
    )
    if "nodePort" in port:
        node_port = Frontend(ANY_LOCAL, frontend.protocol, port["nodePort"])
        yield replace(external, frontend=node_port, is_node_port=True)
    chosen = dict.fromkeys(ipv4_addresses(spec.get("externalIPs", ())), None) | dict.fromkeys(
        _balancer_addresses(service), _source_ranges(service)
    )
    for address, sources in chosen.items():
        at = frontend._replace(address=address)
        yield replace(external, frontend=at, sources=sources, rank=Rank.CHOSEN)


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


def _usable(backends: Iterable[Backend]) -> tuple[Endpoint, ...]:
    """One that is terminating but still serves is better than none."""
    backends = list(backends)
    usable = [b for b in backends if b.ready] or [b for b in backends if b.draining]
    return tuple(sorted({Endpoint(each.address, each.port) for each in usable}))
