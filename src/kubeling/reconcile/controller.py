"""The base class of every controller: changes wake keys, and each key is planned.

A key names one unit of work, usually the namespace and name of an object. Many changes may wake the
same key, as when a hundred pods of one ReplicaSet start, and it is planned once for all that came
while it waited. The package's docstring shows a whole subclass.

Upstream: the event handlers and `syncHandler` of a controller such as `ReplicaSetController`, in
pkg/controller/replicaset.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, Generic

from kubeling.client.identity import Identity, controller_identity
from kubeling.client.informer import Informer
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import Resource
from kubeling.reconcile.events import EventSource
from kubeling.reconcile.execution import Execution
from kubeling.reconcile.expectations import Expectations
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import Plan
from kubeling.reconcile.queue import K


class Controller(ABC, Generic[K]):
    """A subclass says in `__init__` which changes wake which keys, and in `plan` what one needs."""

    name: ClassVar[str]
    """The name that `--disable` takes, such as `deployment-controller`."""
    identity: ClassVar[Identity | None] = None
    """Whom it acts as, if that is not the ServiceAccount of its `name` in `kube-system`."""
    event_source: ClassVar[str] = ""
    """The component that its events name as their source, if that is not `name`."""

    def __init__(self, manager: Manager) -> None:
        self.manager = manager
        identity = self.identity or controller_identity(self.name)
        self.client = manager.client.acting_as(identity)
        self.source = EventSource(self.event_source or self.name, identity)
        self.queue = manager.queue(self.name, self.reconcile)
        self._unseen_writes: dict[K, Expectations] = {}

    @abstractmethod
    def plan(self, key: K, now: float) -> Plan:
        """Decides what the key needs. It reads informers and memories, and sends no request."""

    async def observe(self, key: K) -> None:
        """Runs just before `plan`, to fetch what no informer can hold, such as metrics."""

    def watch(self, resource: Resource, keys: Callable[[Object], Iterable[K]]) -> Informer:
        """Returns the resource's informer, and has each change to an object wake `keys(object)`.

        `keys` is asked about the object both before and after the change. So a pod that moves from
        one owner to another wakes both.
        """

        def wake(old: Object | None, new: Object | None) -> None:
            for obj in (old, new):
                for key in keys(obj) if obj else ():
                    self.queue.add(key)

        informer = self.manager.informer(resource)
        informer.on_change(wake)
        return informer

    async def reconcile(self, key: K) -> float | None:
        """Plans one key and carries the plan out. Returns the time at which to do so again."""
        if unseen := self._unseen_writes.get(key):
            if not await unseen.catch_up(wake=lambda: self.queue.add(key)):
                return None
            del self._unseen_writes[key]
        await self.observe(key)
        plan = self.plan(key, self.manager.clock.now())
        if plan.steps:
            execution = Execution(self.manager, self.client, self.source)
            try:
                await execution.run(plan)
            finally:  # a plan that failed halfway has made writes too
                if not execution.written.are_shown():
                    self._unseen_writes[key] = execution.written
        return plan.recheck_at
