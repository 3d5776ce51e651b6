"""Frees the claims that a crash left without a Service, and restores those that were deleted."""

from kubeling.machinery.objects import key_of, labels_of, name_of
from kubeling.machinery.resources import SERVICES
from kubeling.machinery.times import parse_timestamp
from kubeling.reconcile.manager import Manager
from kubeling.registry.kinds.service.allocator import (
    ADDRESSES,
    MANAGED,
    PORTS,
    Reservation,
    ServiceAllocator,
    claims_of,
    holder_of,
)
from kubeling.registry.rest.registry import Registry
from kubeling.store import Change

_LEAK_SECONDS = 60  # a claim is made before its Service is stored, and webhooks run in between


class ClaimRepair:
    def __init__(self, registry: Registry, manager: Manager) -> None:
        self._registry = registry
        self._ledger = ServiceAllocator(registry)
        self._services = registry.table(SERVICES)
        self._queue = manager.queue("service-claims", self._repair)
        for table in (ADDRESSES, PORTS):
            records = registry.store.cache.table(table)
            records.listen(lambda change, table=table: self._on_change(table, change))  # type: ignore[misc]
            for record in records.scan():
                self._queue.add((Reservation(table, name_of(record)), holder_of(record)))
        for service in self._services.scan():
            for claim in claims_of(service):
                self._queue.add((claim, key_of(service)))

    def _on_change(self, table: str, change: Change) -> None:
        self._queue.add((Reservation(table, name_of(change.obj)), holder_of(change.obj)))

    async def _repair(self, key: tuple[Reservation, tuple[str, str]]) -> float | None:
        claim, service = key
        record, wanted = self._ledger.record(claim), claim in claims_of(self._services.get(service))
        if wanted and record is None:
            await self._ledger.take(claim, service)
        elif record and not wanted and MANAGED.items() <= labels_of(record).items():
            leaked_at = parse_timestamp(record["metadata"]["creationTimestamp"]) + _LEAK_SECONDS
            if self._registry.clock.now() < leaked_at:
                return leaked_at
            await self._ledger.release(claim, service)
        return None
