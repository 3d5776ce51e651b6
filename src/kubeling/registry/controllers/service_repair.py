"""Frees the claims that a crash left without a Service, and restores those that were deleted.

A Service's cluster IP and node ports are each claimed by a record of their own, which is written
before the Service. A crash between the two writes would leak the address for ever. And if a user
deletes an IPAddress that is in use, a second Service could be given it.

A claim without a Service may also belong to a creation that still waits for a webhook. So it is
freed only once it is a minute old.

Upstream: RepairIPAddress, in pkg/registry/core/service/ipallocator/controller, and Repair, in
pkg/registry/core/service/portallocator/controller.
Differs: one controller covers both. Kubernetes keeps node ports in one bitmap, and checks that
every three minutes.
"""

from functools import partial

from kubeling.machinery.objects import key_of, labels_of, name_of
from kubeling.machinery.resources import SERVICES
from kubeling.machinery.times import parse_timestamp
from kubeling.reconcile.manager import Manager
from kubeling.registry.kinds.service import allocator
from kubeling.registry.kinds.service.allocator import Reservation, holder_of, reservations_of
from kubeling.registry.rest.registry import Registry
from kubeling.store import Change

_LEAK_SECONDS = 60


class ServiceRepairController:
    def __init__(self, registry: Registry, manager: Manager) -> None:
        self._registry = registry
        self._allocator = allocator.ServiceAllocator(registry)
        self._services = registry.table(SERVICES)
        self._queue = manager.queue("service-claims", self._repair)
        for table in (allocator.ADDRESSES, allocator.PORTS):
            records = registry.store.cache.table(table)
            records.listen(partial(self._on_change, table))
            for record in records.scan():
                self._queue.add((Reservation(table, name_of(record)), holder_of(record)))
        for service in self._services.scan():
            for claim in reservations_of(service):
                self._queue.add((claim, key_of(service)))

    def _on_change(self, table: str, change: Change) -> None:
        self._queue.add((Reservation(table, name_of(change.obj)), holder_of(change.obj)))

    async def _repair(self, key: tuple[Reservation, tuple[str, str]]) -> float | None:
        claim, service = key
        record = self._allocator.record(claim)
        wanted = claim in reservations_of(self._services.get(service))
        if wanted and record is None:
            await self._allocator.take(claim, service)
        elif record and not wanted and allocator.MANAGED.items() <= labels_of(record).items():
            leaked_at = parse_timestamp(record["metadata"]["creationTimestamp"]) + _LEAK_SECONDS
            if self._registry.clock.now() < leaked_at:
                return leaked_at
            await self._allocator.release(claim, service)
        return None
