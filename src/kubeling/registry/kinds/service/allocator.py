"""Who holds which cluster IP and node port.

Each is reserved by creating a record that is named after it. The store lets only one creation of a
name succeed, so even two API servers cannot give out the same one. The record of an address is an
IPAddress. Node ports have records of the same shape, in a table that the API does not serve.

Upstream: Allocator, in pkg/registry/core/service/ipallocator/ipallocator.go;
pkg/registry/core/service/portallocator.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from kubeling.machinery.addresses import Network, parse_address, parse_network
from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.names import generate_uid
from kubeling.machinery.objects import Key, Object, dig, is_terminating, revision_of, with_metadata
from kubeling.machinery.resources import IP_ADDRESSES, SERVICE_CIDRS
from kubeling.registry.rest.registry import Registry
from kubeling.store import Write, WriteConflict

ADDRESSES, PORTS = IP_ADDRESSES.qualified, "nodeports.kubeling.io"
NODE_PORTS = range(30000, 32768)
MANAGED = {"ipaddress.kubernetes.io/managed-by": "ipallocator.k8s.io"}


class Reservation(NamedTuple):
    """One cluster IP or node port, as the table and the name of its record."""

    table: str
    name: str


def reservations_of(service: Object | None) -> list[Reservation]:
    spec = service["spec"] if service else {}
    ports = [*(p.get("nodePort") for p in spec.get("ports", ())), spec.get("healthCheckNodePort")]
    addresses = filter(None, map(parse_address, spec.get("clusterIPs", ())))
    reservations = [Reservation(ADDRESSES, str(address)) for address in addresses]
    return reservations + [Reservation(PORTS, str(port)) for port in dict.fromkeys(ports) if port]


def record_for(reservation: Reservation, service: Key) -> Object:
    labels = MANAGED | {"ipaddress.kubernetes.io/ip-family": "IPv4"}
    parent = {"resource": "services", "namespace": service[0], "name": service[1]}
    meta = {"name": reservation.name, "labels": labels}
    return IP_ADDRESSES.type_meta | {"metadata": meta, "spec": {"parentRef": parent}}


def holder_of(record: Object) -> Key:
    parent = record["spec"]["parentRef"]
    return parent.get("namespace", ""), parent["name"]


class ServiceAllocator:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def record(self, reservation: Reservation) -> Object | None:
        return self._registry.store.cache.table(reservation.table).get(("", reservation.name))

    async def take(self, reservation: Reservation, service: Key) -> bool:
        """Returns whether the reservation was free, and is now the Service's."""
        registry = self._registry
        born = {"uid": generate_uid(registry.random), "creationTimestamp": registry.timestamp()}
        record = with_metadata(record_for(reservation, service), **born)
        try:
            await registry.commit(Write(reservation.table, ("", reservation.name), record, 0))
        except WriteConflict:
            return False
        return True

    async def release(self, reservation: Reservation, service: Key) -> None:
        if (record := self.record(reservation)) and holder_of(record) == service:
            write = Write(
                reservation.table, ("", reservation.name), record, revision_of(record), deletes=True
            )
            with contextlib.suppress(WriteConflict):
                await self._registry.commit(write)

    def ranges(self) -> list[Network]:
        """The IPv4 ranges from which addresses are given."""
        usable = (
            each
            for each in self._registry.table(SERVICE_CIDRS).scan()
            if not is_terminating(each)
            and dig(find_condition(conditions_of(each), "Ready"), "status") != "False"
        )
        networks = (parse_network(text) for each in usable for text in each["spec"]["cidrs"])
        return [network for network in networks if network and network.version == 4]

    def free_addresses(self) -> Iterator[Reservation]:
        for network in self.ranges():
            hosts = range(1, network.num_addresses - 1)
            for host in self._shuffled(hosts, reserved=min(max(16, len(hosts) // 16 + 1), 256)):
                if not self.record(reservation := Reservation(ADDRESSES, str(network[host]))):
                    yield reservation

    def free_ports(self) -> Iterator[Reservation]:
        reservations = (
            Reservation(PORTS, str(port)) for port in self._shuffled(NODE_PORTS, reserved=86)
        )
        return (reservation for reservation in reservations if not self.record(reservation))

    def _shuffled(self, numbers: range, reserved: int) -> Iterator[int]:
        """The lowest come last, since those are the ones that people choose for themselves."""
        for band in (numbers[reserved:], numbers[:reserved]):
            start = self._registry.random.randrange(len(band) or 1)
            yield from band[start:]
            yield from band[:start]
