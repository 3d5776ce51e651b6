"""All that the parts share: the client, informers, queues, time, randomness and their memories."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from random import Random
from typing import Any, TypeVar

from kubeling.client.informer import Informer
from kubeling.client.protocol import Client
from kubeling.clock import Clock
from kubeling.machinery.resources import Resource
from kubeling.pki.keys import Keys
from kubeling.reconcile.events import Recorder
from kubeling.reconcile.outages import Outages
from kubeling.reconcile.queue import K, WorkQueue

T = TypeVar("T")

Memories = dict[str, Any]
"""What the parts know that no object says. It is plain data, which a fork copies deeply."""
Preparation = Callable[[], Awaitable[None]]


class Manager:
    def __init__(
        self, client: Client, clock: Clock, random: Random, keys: Keys | None, memories: Memories
    ) -> None:
        self.client = client
        self.clock = clock
        self.random = random
        self._keys = keys
        self.queues: list[WorkQueue[Any]] = []
        self.informers: dict[Resource, Informer] = {}
        self._memories = memories
        self._followed: dict[Resource, Callable[[], None]] = {}
        self._filling: dict[Resource, asyncio.Lock] = {}
        self._asked_for: list[Resource] | None = None
        """By the part that is being attached late."""
        self._preparations: list[Preparation] = []
        self._forgettings: list[Callable[[], None]] = []
        self._clean_ups: list[Callable[[], Awaitable[None]]] = []
        self._if_large: list[Callable[[], None]] = []
        self._stopped = False
        self.outages = Outages(clock)
        self.recorder = Recorder(self)

    @property
    def keys(self) -> Keys:
        assert self._keys, "only a control plane has the cluster's keys"
        return self._keys

    def informer(self, resource: Resource) -> Informer:
        """One asked for after the start stays empty until `fill_informers` is awaited."""
        if resource not in self.informers:
            self.informers[resource] = Informer(resource, self._grown_large)
        if self._asked_for is not None:
            self._asked_for.append(resource)
        return self.informers[resource]

    def drop_informer(self, resource: Resource) -> None:
        """For a resource that is no longer served. The informer keeps what it last saw."""
        self.informers.pop(resource, None)
        self._filling.pop(resource, None)
        if stop := self._followed.pop(resource, None):
            stop()

    def remember(self, name: str, fresh: Callable[[], T]) -> T:
        if name not in self._memories:
            self._memories[name] = fresh()
        memory: T = self._memories[name]
        return memory

    def queue(
        self, name: str, work: Callable[[K], Awaitable[float | None]], workers: int = 8
    ) -> WorkQueue[K]:
        failures: dict[K, int] = self.remember(f"{name}/failures", dict)
        queue = WorkQueue(name, work, self.clock, failures, workers)
        self.queues.append(queue)
        return queue

    def runs(self, part: str) -> bool:
        """Whether a queue of this name has been made so far."""
        return any(queue.name == part for queue in self.queues)

    def before_start(self, prepare: Preparation) -> None:
        """Runs once the informers are filled, and before any queue is worked on."""
        self._preparations.append(prepare)

    def if_settled(self, forget: Callable[[], None]) -> None:
        """Runs at a settled start, where what the informers first tell of is no news."""
        self._forgettings.append(forget)

    def after_stop(self, clean_up: Callable[[], Awaitable[None]]) -> None:
        """Runs once no queue is worked on any more."""
        self._clean_ups.append(clean_up)

    def when_large(self, prepare: Callable[[], None]) -> None:
        """Runs once, before an informer holds more objects than can be gone through at once."""
        self._if_large.append(prepare)

    def _grown_large(self) -> None:
        while self._if_large:
            self._if_large.pop()()

    async def fill_informers(self) -> None:
        await self._fill(list(self.informers))

    async def _fill(self, resources: Iterable[Resource]) -> None:
        """Each has a lock of its own, since an extension server may be slow to list."""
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
        """`settled` says that the objects as they stand need no work, as in a fork."""
        await self.fill_informers()
        while self._preparations:
            await self._preparations[0]()
            del self._preparations[0]
            await self.fill_informers()
        if settled:
            for forget in self._forgettings:
                forget()
            for queue in self.queues:
                queue.clear()
        self._open(self.queues)

    def attach_late(self, attach: Callable[[], object]) -> Preparation:
        """Returns what starts that part alone. It waits for no other, and may be tried again."""
        resources: list[Resource] = []
        earlier, self._asked_for = len(self.queues), resources
        try:
            with self._all_or_nothing():
                attach()
        finally:
            self._asked_for = None
        preparations, self._preparations = self._preparations, []
        return partial(self._start_late, resources, preparations, self.queues[earlier:])

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Forgets what a part had registered when it failed, so that it can be attached anew."""
        registered: list[list[Any]] = [
            *(self.queues, self._preparations, self._forgettings, self._clean_ups, self._if_large),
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

    async def _start_late(
        self,
        resources: list[Resource],
        preparations: list[Preparation],
        queues: list[WorkQueue[Any]],
    ) -> None:
        await self._fill(resources)
        while preparations:
            await preparations[0]()
            del preparations[0]
        self._open(queues)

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
        for clean_up in self._clean_ups:
            await clean_up()
