"""Where the `proxy` subresource of a pod, a Service or a node leads.

The addresses come from statuses and endpoints, which users can write. Unchecked, they would let a
user send the API server to its own loopback or to a cloud's link-local metadata service.

Upstream: ResourceLocation, in pkg/registry/core/pod/strategy.go and
pkg/registry/core/node/strategy.go, and likewise in pkg/registry/core/service/storage.
"""

import ipaddress
from typing import NamedTuple

from kubeling.client.node_agent import KUBELET_PORT
from kubeling.machinery import errors
from kubeling.machinery.objects import Object, dig, name_of, namespace_of, text_at
from kubeling.machinery.resources import PODS
from kubeling.registry.rest.outbound import ready_endpoints
from kubeling.registry.rest.registry import Registry
from kubeling.transport.client import Unreachable


class Destination(NamedTuple):
    """A name in a proxy's URL has the form `[scheme:]name[:port]`."""

    scheme: str
    name: str
    port: str

    @staticmethod
    def parse(text: str) -> "Destination":
        match text.split(":"):
            case [name] if name:
                return Destination("http", name, "")
            case [name, port] if name:
                return Destination("http", name, port)
            case ["" | "http" | "https" as scheme, name, port] if name:
                return Destination(scheme or "http", name, port)
        raise errors.BadRequest(f'invalid proxy request "{text}"')


def origin_of(registry: Registry, obj: Object, destination: Destination) -> str:
    """The `scheme://host:port` to which a request through this object is passed on."""
    locate = {"Pod": _pod, "Service": _service, "Node": _node}[obj["kind"]]
    host, port = locate(registry, obj, destination.port)
    if not is_proxyable(host):
        raise errors.BadRequest("address not allowed")
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and 0 < int(port) < 65536):
        raise errors.BadRequest(f'invalid port "{port}"')
    try:
        host, number = registry.nodes.reach(host, int(port))
    except Unreachable as error:
        raise errors.ServiceUnavailable(f"error trying to reach service: {error}") from None
    return f"{destination.scheme}://{f'[{host}]' if ':' in host else host}:{number}"


def is_kubelet(obj: Object, destination: Destination) -> bool:
    """Whether the destination is a node's kubelet, which is called through its `NodeAgent`."""
    port = dig(obj, "status", "daemonEndpoints", "kubeletEndpoint", "Port") or KUBELET_PORT
    return obj["kind"] == "Node" and destination.port in ("", str(port))


def is_proxyable(host: str) -> bool:
    """False for anything but an IP address, and for one that only this machine can reach."""
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return False
    ip = getattr(ip, "ipv4_mapped", None) or ip
    special = ip.is_loopback or ip.is_link_local or ip.is_multicast or ip.is_unspecified
    return not special and "%" not in host


def _pod(_: Registry, pod: Object, port: str) -> tuple[str, str]:
    declared = (p["containerPort"] for c in pod["spec"]["containers"] for p in c.get("ports", ()))
    return text_at(pod, "status", "podIP"), port or str(next(declared, 80))


def _service(registry: Registry, service: Object, port: str) -> tuple[str, str]:
    namespace, name = namespace_of(service), name_of(service)
    if port.isdigit():
        names = {str(p["port"]): p.get("name", "") for p in service["spec"].get("ports", ())}
        if port not in names:
            raise errors.ServiceUnavailable(f'no service port {port} found for service "{name}"')
        port = names[port]
    # Whoever may write endpoints may name any address, so only those of the namespace's pods count.
    pods = registry.table(PODS).named(namespace).values()
    addresses = {each["ip"] for pod in pods for each in dig(pod, "status", "podIPs", default=())}
    ready = [e for e in ready_endpoints(registry, namespace, name, port) if e[0] in addresses]
    if not ready:
        raise errors.ServiceUnavailable(f'no endpoints available for service "{name}"')
    host, number = registry.random.choice(ready)
    return host, str(number)


def _node(_: Registry, node: Object, port: str) -> tuple[str, str]:
    addresses = dig(node, "status", "addresses", default=())
    return next((a["address"] for a in addresses if a["type"].endswith("IP")), ""), port
