"""Gives a Service its cluster IP and node ports, and takes back those that it no longer has.

They are reserved before the Service is validated and stored. If that fails, the new ones are
released; if it succeeds, the old ones that it gave up are. A crash in between leaks a reservation,
which registry/controllers/service_repair.py finds. A dry run reserves nothing.

Upstream: Allocators, in pkg/registry/core/service/storage/alloc.go.
"""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Iterator

from kubeling.machinery import errors
from kubeling.machinery.addresses import parse_address
from kubeling.machinery.objects import Object
from kubeling.registry.kinds.service import needs
from kubeling.registry.kinds.service.allocator import (
    ADDRESSES,
    NODE_PORTS,
    PORTS,
    Reservation,
    ServiceAllocator,
    reservations_of,
)
from kubeling.registry.kinds.service.families import with_families
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.registry import Registry
from kubeling.registry.validation.checks import Field

_TAKEN = "provided port is already allocated"


@contextlib.asynccontextmanager
async def allocating(
    registry: Registry, request: Request, new: Object | None, old: Object | None
) -> AsyncIterator[Object | None]:
    """Surrounds a write, and yields the new Service with its cluster IP and node ports."""
    kept = reservations_of(old)
    allocation = _Allocation(registry, request, kept)
    try:
        if new and not request.subresource:
            new = new | {"spec": await allocation.complete(Field(new, old or {})["spec"])}
        yield new
        kept = reservations_of(new)
    finally:
        still_used = set(kept)
        for reservation in () if request.dry_run else list(allocation.held):
            if reservation not in still_used:
                await allocation.allocator.release(reservation, request.key)


class _Allocation:
    def __init__(self, registry: Registry, request: Request, held: list[Reservation]) -> None:
        self.allocator = ServiceAllocator(registry)
        self.held = dict.fromkeys(held)
        self._request = request
        self._updating = bool(held)

    async def complete(self, given: Field) -> Object:
        """Takes the spec, and returns it with all that its type needs allocated."""
        spec: Object = given.value
        if needs.cluster_ip(spec):
            spec = with_families(given)
            self._refuse_if_wrong(given)
            # An address that is being changed is left for validation to refuse.
            if not given.old or not needs.cluster_ip(given.old):
                spec = await self._with_address(given.holding(spec))
        if needs.may_have_node_ports(spec) and "ports" in spec:
            spec = spec | {"ports": await self._with_node_ports(given.holding(spec))}
        if needs.health_check(spec) and not needs.health_check(given.old or {}):
            spec = spec | {"healthCheckNodePort": await self._health_check_port(spec)}
        return spec

    async def _with_address(self, field: Field) -> Object:
        spec: Object = field.value
        if needs.is_headless(spec):
            return spec
        if address := parse_address(spec.get("clusterIP", "")):
            why, wanted = "", Reservation(ADDRESSES, str(address))
            ranges = self.allocator.ranges()
            if not any(address in each and address not in (each[0], each[-1]) for each in ranges):
                why = "the provided network does not match the current range"
            elif not self._request.dry_run and not await self._take(wanted):
                why = "provided IP is already allocated"
            if why:
                field["clusterIPs"].invalid(f"failed to allocate IP {spec['clusterIP']}: {why}")
                self._refuse_if_wrong(field)
            return spec
        ip = await self._take_any(self.allocator.free_addresses(), "serviceIP")
        return spec | {"clusterIP": ip, "clusterIPs": [ip]}

    async def _with_node_ports(self, spec: Field) -> list[Object]:
        """In a new Service, ports of one number and different protocols share a node port."""
        if self._updating:
            _refuse_repeated_node_ports(spec["ports"].value)
        shared: dict[int, int] = {}
        users: Counter[int] = Counter()
        for port in spec["ports"]:
            if number := port["nodePort"].value:
                if port["port"].value not in shared:
                    shared[port["port"].value] = number
                    users[number] += 1
                others = users[number] - (shared[port["port"].value] == number)
                taken = others > 0 and not self._updating
                why = _TAKEN if taken else await self._try_port(number)
                if why:
                    port["nodePort"].invalid(why)
                    self._refuse_if_wrong(port)
        ports = []
        for given in spec["ports"].value:
            if "nodePort" not in given and needs.node_ports(spec.value):
                if self._updating or given["port"] not in shared:
                    free = self.allocator.free_ports()
                    shared[given["port"]] = int(await self._take_any(free, "nodePort"))
                given = given | {"nodePort": shared[given["port"]]}
            ports.append(given)
        return ports

    async def _health_check_port(self, spec: Object) -> int:
        number: int | None = spec.get("healthCheckNodePort")
        if number is None:
            return int(await self._take_any(self.allocator.free_ports(), "HealthCheck NodePort"))
        in_use = any(port.get("nodePort") == number for port in spec.get("ports", ()))
        why = _TAKEN if in_use else await self._try_port(number)
        if why:
            raise errors.internal_error(
                f"failed to allocate requested HealthCheck NodePort {number}: {why}"
            )
        return number

    async def _try_port(self, port: int) -> str:
        """Reserves the port. Returns why it could not, or the empty string."""
        if port not in NODE_PORTS and not self._request.dry_run:
            valid = f"The range of valid ports is {NODE_PORTS[0]}-{NODE_PORTS[-1]}"
            return f"provided port is not in the valid range. {valid}"
        return "" if await self._take(Reservation(PORTS, str(port))) else _TAKEN

    async def _take(self, reservation: Reservation) -> bool:
        if reservation in self.held:
            return True
        if self._request.dry_run:
            won = not self.allocator.record(reservation)
        else:
            won = await self.allocator.take(reservation, self._request.key)
        if won:
            self.held[reservation] = None
        return won

    async def _take_any(self, free: Iterator[Reservation], what: str) -> str:
        for reservation in free:
            if reservation not in self.held and await self._take(reservation):
                return reservation.name
        raise errors.internal_error(f"failed to allocate a {what}: range is full")

    def _refuse_if_wrong(self, field: Field) -> None:
        if field.found:
            raise errors.invalid(self._request.resource, self._request.name, field.found)


def _refuse_repeated_node_ports(ports: list[Object]) -> None:
    """In an update Kubernetes notices this before validation would, and answers 500."""
    uses = Counter((port["protocol"], port["nodePort"]) for port in ports if "nodePort" in port)
    for (protocol, number), count in uses.items():
        if count > 1:
            raise errors.ApiError(f"duplicate nodePort: {{{protocol} {number}}}")
