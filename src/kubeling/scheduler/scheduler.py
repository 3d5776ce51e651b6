"""Joins the scheduler to a cluster, and loads its engine when there is a pod to place.

The scheduler watches pods and nodes, and whatever else a plugin reads, such as claims. Each change
goes to `Engine.observe`, in `engine.py`, which is where the scheduling begins.

The engine needs NumPy, which takes longer to import than a cluster takes to start. So it is loaded
by the first pending pod. It then reads every node and pod at once, which in a large cluster would
hold up the event loop, so it is also loaded when the cluster begins to grow.

Upstream: `New`, in pkg/scheduler/scheduler.go, and pkg/scheduler/eventhandlers.go.
Differs: upstream is a process of its own, and builds everything at its start.
"""

from functools import partial
from typing import TYPE_CHECKING

from kubeling.machinery import resources
from kubeling.machinery.objects import Key, Object
from kubeling.machinery.resources import NODES, PODS, Resource
from kubeling.reconcile.manager import Manager
from kubeling.scheduler.memory import Memory
from kubeling.scheduler.pending import ALL_PODS, WorkQueues, is_pending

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
"""With more nodes and pods than this, the engine is loaded without waiting for a pending pod."""


class Scheduler:
    """Owns the work queues and the watches, and passes both on to the engine."""

    def __init__(self, manager: Manager, settings: "KubeSchedulerConfiguration | None") -> None:
        self._manager, self._settings = manager, settings
        self._memory = manager.remember(_NAME, Memory)
        self._loaded: Engine | None = None
        self._started = False
        queue, engine = manager.queue, self._engine
        self._queues = WorkQueues(
            # One worker, because each choice must see the room that the last one took.
            scheduling=queue("scheduler", lambda _: engine().schedule_some(), workers=1),
            backoff=queue("scheduler/retries", self._retry),
            binding=queue("scheduler/bindings", lambda key: engine().binder.run(key), workers=64),
            status=queue("scheduler/reports", lambda key: engine().reporter.write_status(key)),
            preemption=queue("scheduler/preemptions", lambda key: engine().reporter.make_room(key)),
        )
        for resource in WATCHED:
            manager.informer(resource).on_change(partial(self._observe, resource))
        manager.before_start(self._start)
        manager.after_stop(self._stop)

    def _engine(self) -> "Engine":
        """Returns the engine, which the first call imports and fills from the informers."""
        if self._loaded is None:
            from kubeling.scheduler.configuration import KubeSchedulerConfiguration
            from kubeling.scheduler.engine import Engine

            settings = self._settings or KubeSchedulerConfiguration()
            self._loaded = Engine(self._manager, settings, self._memory, self._queues)
        return self._loaded

    async def _start(self) -> None:
        self._started = True
        if any(map(is_pending, self._manager.informers[PODS].all())):
            self._queues.backoff.add(ALL_PODS)
            # A fork starts with empty queues. The pods that were waiting in its parent go on
            # waiting, and only the engine can hear of the event that they wait for.
            if self._memory != Memory():
                self._engine()
        if self._is_large():
            self._engine()

    async def _stop(self) -> None:
        if self._loaded:
            await self._loaded.http.close()

    def _observe(self, resource: Resource, old: Object | None, new: Object | None) -> None:
        """Until the engine is loaded, a change can be dropped: it will read the informers."""
        if self._loaded:
            self._loaded.observe(resource, old, new)
        elif self._started and resource is PODS and new and is_pending(new):
            if self._try_loading():
                self._engine().observe(resource, old, new)
        elif self._started and self._is_large():
            self._try_loading()

    def _is_large(self) -> bool:
        informers = self._manager.informers
        return len(informers[NODES].all()) + len(informers[PODS].all()) > _MOST_UNTRACKED

    def _try_loading(self) -> bool:
        """An informer's handler must not raise, so a failed import is left to `_retry`."""
        if _NAME not in self._manager.outages.causes:
            try:
                self._engine()
            except Exception as error:
                self._manager.outages.report(_NAME, error)
                self._queues.backoff.add(ALL_PODS)
        return self._loaded is not None

    async def _retry(self, key: Key | None) -> float | None:
        """Ends a pod's back-off. If the engine cannot be loaded, returns when to try again."""
        try:
            engine = self._engine()
        except Exception as error:
            return self._manager.outages.report(_NAME, error)
        self._manager.outages.end(_NAME)
        engine.retry(key)
        return None
