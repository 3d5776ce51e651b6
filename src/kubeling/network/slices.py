"""Reads EndpointSlices, for the proxy and for DNS.

Neither looks at pods or selectors: the EndpointSlice controller has done that. A Service may have
many slices, which a label ties to it, and a port of a slice matches the Service's port by name.

Upstream: `EndpointSliceCache`, in pkg/proxy/endpointslicecache.go.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubeling.machinery.addresses import ipv4_addresses
from kubeling.machinery.objects import EMPTY, Key, Object, labels_of, namespace_of


class Backend(NamedTuple):
    """An endpoint of a slice, for one port of its Service."""

    address: str
    port: int
    ready: bool
    draining: bool
    """Terminating, and still serving."""
    node: str
    hints: Object


def by_service(endpoint_slice: Object) -> list[Key]:
    """Indexes an EndpointSlice by the key of its Service."""
    name = labels_of(endpoint_slice).get("kubernetes.io/service-name")
    return [(namespace_of(endpoint_slice), name)] if name else []


def is_ready(endpoint: Object) -> bool:
    """An endpoint that does not say counts as ready."""
    return endpoint.get("conditions", EMPTY).get("ready") is not False


def ready_endpoints(endpoint_slice: Object) -> Iterator[Object]:
    return filter(is_ready, endpoint_slice.get("endpoints") or ())


def backends_of(slices: Sequence[Object], service_port: Object) -> list[Backend]:
    wanted = service_port.get("name", ""), service_port["protocol"]
    return [
        backend
        for each in slices
        if each["addressType"] == "IPv4"
        for port in each.get("ports") or ()
        if (port.get("name", ""), port.get("protocol")) == wanted
        and 0 < port.get("port", 0) < 2**16
        for backend in _backends(each, port["port"])
    ]


def _backends(endpoint_slice: Object, port: int) -> Iterator[Backend]:
    for endpoint in endpoint_slice.get("endpoints") or ():
        state = endpoint.get("conditions", EMPTY)
        draining = state.get("serving", True) and state.get("terminating", False)
        node, hints = endpoint.get("nodeName", ""), endpoint.get("hints", EMPTY)
        for address in ipv4_addresses(endpoint["addresses"][:1]):
            yield Backend(address, port, is_ready(endpoint), draining, node, hints)
