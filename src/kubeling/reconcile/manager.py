"""What the components of a cluster share, and the order in which they start and stop.

The controllers, the scheduler and the kubelet all need the pods. They ask the manager, and get the
same informer, so there is one watch and one cache. It also hands out their queues, and holds the
clock and the random numbers, which is what lets a seeded run repeat.

A component *attaches* by being constructed: it asks for informers and queues, and does nothing yet.
`start` then fills every informer before it opens any queue. Otherwise a ReplicaSet could be planned
while the pods are still being listed, find none, and create them all again.

Upstream: `ControllerContext`, in cmd/kube-controller-manager/app, and `SharedInformerFactory`, in
staging/src/k8s.io/client-go/informers.
Differs: the scheduler and the kubelet share it too. What a component remembers is held here, so
that a running cluster can be forked.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Iterator
from random import Random
from typing import Any, TypeVar

from kubeling.client.informer import Informer
from kubeling.client.protocol import Client
from kubeling.clock import Clock
from kubeling.machinery.metrics import Metric
from kubeling.machinery.resources import Resource
from kubeling.pki.keys import Keys
from kubeling.reconcile.events import Recorder, RecorderMemory
from kubeling.reconcile.outages import Outages
from kubeling.reconcile.queue import K, WorkQueue

T = TypeVar("T")

Memories = dict[str, Any]
"""What the components know that no object says. It is plain data, which a fork copies deeply."""
Preparation = Callable[[], Awaitable[None]]


class Manager:
    """Every component is constructed from one of these."""

    def __init__(
        self, client: Client, clock: Clock, random: Random, keys: Keys | None, memories: Memories
    ) -> None:
        self.client = client
        self.clock = clock
        self.random = random
        self._keys = keys
        self.informers: dict[Resource, Informer] = {}
        self._memories = memories
        self._followed: dict[Resource, Callable[[], None]] = {}
        """For each informer that is filled, the function that ends its watch."""
        self._filling: dict[Resource, asyncio.Lock] = {}
        self._asked_for: list[Resource] | None = None
        """During `attach_late`, the resources whose informers the component has asked for."""
        self._preparations: list[Preparation] = []
        self._if_settled: list[Callable[[], None]] = []
        self._after_stop: list[Callable[[], Awaitable[None]]] = []
        self._when_large: list[Callable[[], None]] = []
        self._stopped = False
        self.outages = Outages(clock)
        self.recorder = Recorder(client, clock, self.remember("events", RecorderMemory))
        self.queues: list[WorkQueue[Any]] = [self.recorder.queue]
        self.collectors: dict[str, Callable[[], Iterable[Metric]]] = {}
        """By component, what gives its part of the API server's `/metrics`."""
        self.certificate_expiries: dict[str, float] = {}
        """By purpose, when each certificate ends that a queue `PURPOSE-certificate` renews."""

    @property
    def keys(self) -> Keys:
        """The cluster's certificate authority and token key."""
        assert self._keys, "only a control plane has the cluster's keys"
        return self._keys

    def informer(self, resource: Resource) -> Informer:
        """The shared informer. One that is new after the start is empty until `fill_informers`."""
        if resource not in self.informers:
            self.informers[resource] = Informer(resource, self._grown_large)
        if self._asked_for is not None:
            self._asked_for.append(resource)
        return self.informers[resource]

    def drop_informer(self, resource: Resource) -> None:
        """Stops watching a resource that is no longer served. The informer keeps its objects."""
        self.informers.pop(resource, None)
        self._filling.pop(resource, None)
        if stop := self._followed.pop(resource, None):
            stop()

    def remember(self, name: str, fresh: Callable[[], T]) -> T:
        """Returns the memory of this name, which `fresh` makes the first time.

        A component keeps here whatever it could not work out again from the objects, such as when
        it last heard from a node. A fork inherits it. A restart does not.
        """
        if name not in self._memories:
            self._memories[name] = fresh()
        memory: T = self._memories[name]
        return memory

    def queue(
        self, name: str, work: Callable[[K], Awaitable[float | None]], workers: int = 8
    ) -> WorkQueue[K]:
        """Makes a queue that starts and stops with the manager. Its name must be unique."""
        failures: dict[K, int] = self.remember(f"{name}/failures", dict)
        queue = WorkQueue(name, work, self.clock, failures, workers)
        self.queues.append(queue)
        return queue

    def runs(self, component: str) -> bool:
        """Whether a component has attached a queue of this name so far."""
        return any(queue.name == component for queue in self.queues)

    def before_start(self, prepare: Preparation) -> None:
        """Has `prepare` run once the informers are filled, and before any queue is opened."""
        self._preparations.append(prepare)

    def if_settled(self, forget: Callable[[], None]) -> None:
        """Has `forget` run if the start is a settled one, where no object found is news."""
        self._if_settled.append(forget)

    def after_stop(self, clean_up: Callable[[], Awaitable[None]]) -> None:
        """Has `clean_up` run once every queue has stopped."""
        self._after_stop.append(clean_up)

    def when_large(self, prepare: Callable[[], None]) -> None:
        """Has `prepare` run once, as the first informer grows past 10,000 objects."""
        self._when_large.append(prepare)

    def _grown_large(self) -> None:
        while self._when_large:
            self._when_large.pop()()

    async def fill_informers(self) -> None:
        """Lists and begins to watch each resource whose informer is still empty."""
        await self._fill(list(self.informers))

    async def _fill(self, resources: Iterable[Resource]) -> None:
        """Each resource has a lock of its own, since an extension server may be slow to list."""
        for resource in resources:
            if resource not in self._followed and (informer := self.informers.get(resource)):
                async with self._filling.setdefault(resource, asyncio.Lock()):
                    if resource not in self._followed:
                        await self._follow(informer)

    async def _follow(self, informer: Informer) -> None:
        stop = await self.client.follow(informer.resource, informer)
        if self.informers.get(informer.resource) is informer:
            self._followed[informer.resource] = stop
        else:  # it was dropped meanwhile
            stop()

    async def start(self, *, settled: bool = False) -> None:
        """Fills the informers, runs the preparations, and then opens the queues.

        `settled` says that the objects as they stand need no work, as in a fork. The keys that
        filling the informers has woken are then dropped.
        """
        await self.fill_informers()
        while self._preparations:
            await self._preparations[0]()
            del self._preparations[0]
            await self.fill_informers()  # a preparation may have asked for more
        if settled:
            for forget in self._if_settled:
                forget()
            for queue in self.queues:
                queue.clear()
        self._open(self.queues)

    def attach_late(self, attach: Callable[[], object]) -> Preparation:
        """Attaches a component to a manager that has started, and returns what starts it.

        That waits for no other component's informers, and may be called again if it fails.
        """
        resources: list[Resource] = []
        earlier_queues = len(self.queues)
        self._asked_for = resources
        try:
            with self._all_or_nothing():
                attach()
        finally:
            self._asked_for = None
        queues = self.queues[earlier_queues:]
        preparations, self._preparations = self._preparations, []

        async def start() -> None:
            await self._fill(resources)
            while preparations:
                await preparations[0]()
                del preparations[0]  # only now, so that one which fails is run again
            self._open(queues)

        return start

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Forgets what a component had registered when it failed, so that it can attach anew."""
        registered: list[list[Any]] = [
            *(
                self.queues,
                self._preparations,
                self._if_settled,
                self._after_stop,
                self._when_large,
            ),
            *(informer.handlers for informer in self.informers.values()),
        ]
        lengths, known = [len(each) for each in registered], set(self.informers)
        try:
            yield
        except Exception:
            for each, length in zip(registered, lengths, strict=True):
                del each[length:]
            for resource in self.informers.keys() - known:
                del self.informers[resource]
            raise

    def _open(self, queues: list[WorkQueue[Any]]) -> None:
        if not self._stopped:
            for queue in queues:
                queue.start()

    async def stop(self) -> None:
        self._stopped = True
        self.outages.causes.clear()
        await asyncio.gather(*(queue.stop() for queue in self.queues))
        while self._followed:
            self._followed.popitem()[1]()
        for clean_up in self._after_stop:
            await clean_up()
