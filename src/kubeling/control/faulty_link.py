"""A bad connection to the API server: calls fail, replies are lost and watches fall behind.

A controller that works on a quiet laptop may still create a pod twice, because the reply to its
first request was lost, or because its cache does not show that pod yet. `FaultyLink` stands between
components and a real `Client`, and makes such things happen often. It draws every fault from the
random generator that it is given, and delays by the given clock, so a seed repeats a run exactly.

It does only what a network and a crash can do. A watch falls behind or expires, but its events
never change their order, and a request either commits whole or not at all.

The fault simulation in tests/simulation runs the control plane and the kubelets behind such links.

Upstream: none; unit tests there script each failure by hand, with the reactors of
staging/src/k8s.io/client-go/testing.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, Self

from kubeling.client.identity import Identity
from kubeling.client.protocol import Client, Sink
from kubeling.clock import Clock
from kubeling.machinery.errors import ServiceUnavailable, Timeout
from kubeling.machinery.objects import Object, revision_of, uid_of
from kubeling.machinery.resources import Resource

LAGS = (0, 0, 0.01, 0.01, 0.3, 2, 15)
"""The seconds for which a watch may be held up. One of them is drawn each time."""


@dataclass
class FaultChances:
    """The chance of each fault, from 0 to 1."""

    refusal: float = 0
    """That a request fails before it reaches the server."""
    lost_reply: float = 0
    """That a request takes effect, but its caller sees a timeout."""
    crash: float = 0
    """That the process dies just after a request has taken effect."""
    overtaking: float = 0
    """That a request or a reply is slow enough for others to pass it."""
    lag: float = 0
    """That a watch holds an event back, and with it all later ones."""
    expiry: float = 0
    """That a watch which has fallen behind never catches up, and its informer lists again."""


class FaultyLink:
    """The `Client` of one process, from its start to its death.

    `name` sets its timers apart from those of other links on the same clock.
    """

    def __init__(self, client: Client, clock: Clock, random: Random, name: str) -> None:
        self.chances = FaultChances()
        self.dead = False
        """Once set, every request cancels its caller, and the watches deliver nothing."""
        self.clock, self.random, self._client = clock, random, client
        self.timer_name = f"{name}/watches"
        self._watches: dict[Resource, _LaggingWatch] = {}
        clock.listen(self.timer_name, lambda resource: self._watches[resource].catch_up())

    @property
    def caught_up(self) -> bool:
        """Whether the process lives, and all its caches show what the server has."""
        return not self.dead and not any(watch.held for watch in self._watches.values())

    def happens(self, chance: float) -> bool:
        """A fault that is turned off draws no number, and so leaves the other draws as they are."""
        return chance > 0 and self.random.random() < chance

    def acting_as(self, identity: Identity) -> Self:
        """All components behind a link act as the client that it was given."""
        return self

    async def resources(self) -> list[Resource]:
        return await self._client.resources()

    async def follow(self, resource: Resource, sink: Sink) -> Callable[[], None]:
        watch = self._watches[resource] = _LaggingWatch(self, resource, sink)
        return await self._client.follow(resource, watch)

    def __getattr__(self, verb: str) -> Callable[..., Awaitable[Any]]:
        """Every other method of `Client` is one request about a resource, and all fail alike."""
        return partial(self.send, verb)

    async def send(self, verb: str, resource: Resource, /, *args: object, **options: object) -> Any:
        """Makes one request, which may meet a fault on its way there and on its way back."""
        await self._travel()
        if self.happens(self.chances.refusal):
            raise ServiceUnavailable("the request was lost")
        reply = await getattr(self._client, verb)(resource, *args, **options)
        self.dead = self.dead or self.happens(self.chances.crash)
        await self._travel()
        if self.happens(self.chances.lost_reply):
            raise Timeout("the reply was lost")
        return reply

    async def _travel(self) -> None:
        turns = self.random.randint(1, 4) if self.happens(self.chances.overtaking) else 0
        for _ in range(turns):
            await asyncio.sleep(0)
        if self.dead:
            raise asyncio.CancelledError  # unlike an error, no controller catches this and goes on


class _LaggingWatch:
    """The `Sink` between the server and one informer."""

    def __init__(self, link: FaultyLink, resource: Resource, sink: Sink) -> None:
        self.held: list[tuple[Object, bool]] = []
        self._link, self._resource, self._sink = link, resource, sink
        self._latest: dict[str, Object] = {}
        """What a fresh list would give, by uid."""

    def replace(self, objects: Sequence[Object], revision: int) -> None:
        self._latest = {uid_of(obj): obj for obj in objects}
        self._sink.replace(objects, revision)

    def apply(self, obj: Object, deleted: bool) -> None:
        self._latest[uid_of(obj)] = obj
        if deleted:
            del self._latest[uid_of(obj)]
        if self._link.dead:
            return
        if self.held:
            self.held.append((obj, deleted))
        elif self._link.happens(self._link.chances.lag):
            self._hold([(obj, deleted)])
        else:
            self._sink.apply(obj, deleted)

    def catch_up(self) -> None:
        """Delivers some or all of the held events or, if the watch has expired, a fresh list."""
        link, held, self.held = self._link, self.held, []
        if link.dead or not held:
            return
        if link.happens(link.chances.expiry):
            newest, _ = held[-1]
            self._sink.replace(list(self._latest.values()), revision_of(newest))
            return
        arrived = link.random.choice((len(held), link.random.randint(1, len(held))))
        for obj, deleted in held[:arrived]:
            self._sink.apply(obj, deleted)
        if held[arrived:]:
            self._hold(held[arrived:])

    def _hold(self, events: list[tuple[Object, bool]]) -> None:
        link, self.held = self._link, events
        deadline = link.clock.now() + link.random.choice(LAGS)
        link.clock.set_timer(link.timer_name, self._resource, deadline)
