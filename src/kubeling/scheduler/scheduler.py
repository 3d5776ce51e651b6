"""The scheduler as a part of a cluster.

NumPy takes longer to import than a cluster takes to start, so the engine waits for a first pod.
Only while the cluster is small, though: reading all of a large one would hold the event loop.
"""

from functools import partial
from typing import TYPE_CHECKING

from kubeling.machinery import resources
from kubeling.machinery.objects import Key, Object
from kubeling.machinery.resources import NODES, PODS, Resource
from kubeling.reconcile.manager import Manager
from kubeling.scheduler.memory import Memory
from kubeling.scheduler.pending import Queues, is_pending

if TYPE_CHECKING:
    from kubeling.scheduler.configuration import KubeSchedulerConfiguration
    from kubeling.scheduler.engine import Engine

WATCHED = (
    *(NODES, PODS, resources.NAMESPACES, resources.DISRUPTION_BUDGETS),
    *(resources.SERVICES, resources.REPLICA_SETS, resources.STATEFUL_SETS),
    resources.REPLICATION_CONTROLLERS,
    *(resources.DEVICE_CLASSES, resources.RESOURCE_CLAIMS, resources.RESOURCE_SLICES),
    *(resources.PERSISTENT_VOLUMES, resources.PERSISTENT_VOLUME_CLAIMS, resources.STORAGE_CLASSES),
    *(resources.CSI_DRIVERS, resources.CSI_NODES, resources.CSI_STORAGE_CAPACITIES),
    resources.VOLUME_ATTACHMENTS,
)
_NAME = "scheduler"
_MOST_UNTRACKED = 400


class Scheduler:
    def __init__(self, manager: Manager, settings: "KubeSchedulerConfiguration | None") -> None:
        self._manager, self._settings = manager, settings
        self._memory = manager.remember("scheduler", Memory)
        self._running: Engine | None = None
        self._started = False
        self._queues = Queues(
            manager.queue("scheduler", lambda _: self._engine.decide(), workers=1),
            manager.queue("scheduler/retries", self._retry),
            manager.queue("scheduler/bindings", lambda k: self._engine.binder.work(k), workers=64),
            manager.queue("scheduler/reports", lambda k: self._engine.reporter.write_status(k)),
            manager.queue("scheduler/remedies", lambda k: self._engine.reporter.make_room(k)),
        )
        for resource in WATCHED:
            manager.informer(resource).on_change(partial(self._observe, resource))
        manager.before_start(self._start)
        manager.after_stop(self._stop)

    @property
    def _engine(self) -> "Engine":
        if self._running is None:
            from kubeling.scheduler.configuration import KubeSchedulerConfiguration
            from kubeling.scheduler.engine import Engine

            settings = self._settings or KubeSchedulerConfiguration()
            self._running = Engine(self._manager, settings, self._memory, self._queues)
        return self._running

    async def _start(self) -> None:
        self._started = True
        if any(map(is_pending, self._manager.informers[PODS].all())):
            # A fork drops this work. Its pods wait on as they did, and need the engine to wake.
            self._queues.retries.add(None)
            if self._memory != Memory():
                _ = self._engine
        if self._is_large():
            _ = self._engine

    def _is_large(self) -> bool:
        informers = self._manager.informers
        return len(informers[NODES].all()) + len(informers[PODS].all()) > _MOST_UNTRACKED

    async def _stop(self) -> None:
        if self._running:
            await self._running.http.close()

    async def _retry(self, key: Key | None) -> float | None:
        try:
            engine = self._engine
        except Exception as error:
            return self._manager.outages.report(_NAME, error)
        self._manager.outages.end(_NAME)
        engine.retry(key)
        return None

    def _observe(self, resource: Resource, old: Object | None, new: Object | None) -> None:
        if self._running:
            self._running.observe(resource, old, new)
        elif self._started and resource is PODS and new and is_pending(new):
            if self._loads():
                self._engine.observe(resource, old, new)
        elif self._started and self._is_large():
            self._loads()

    def _loads(self) -> bool:
        """An informer's handler must not fail, so a queue tries again, and then takes all pods."""
        if _NAME not in self._manager.outages.causes:
            try:
                _ = self._engine
            except Exception as error:
                self._manager.outages.report(_NAME, error)
                self._queues.retries.add(None)
        return self._running is not None
