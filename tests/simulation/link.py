"""A bad connection to the API server: calls fail, replies are lost and watches fall behind."""

import asyncio
from dataclasses import dataclass

from kubeling.machinery.errors import ServiceUnavailable, Timeout
from kubeling.machinery.resources import EVENTS

LAGS = (0, 0, 0.01, 0.01, 0.3, 2, 15)


@dataclass
class Faults:
    """The chance of each, for every call or for every change that a watch carries."""

    refusal: float = 0
    lost_reply: float = 0
    crash: float = 0
    overtaking: float = 0
    lag: float = 0
    expiry: float = 0
    """Of a watch that has fallen behind."""


class Link:
    """The `Client` of one process, from its start to its death."""

    def __init__(self, client, clock, random, name):
        self.faults = Faults()
        self.dead = False
        self.clock, self.random, self._client = clock, random, client
        self._name = f"{name}/watches"
        self._watches = {}
        clock.listen(self._name, lambda resource: self._watches[resource].catch_up())

    @property
    def caught_up(self):
        return not self.dead and not any(watch.held for watch in self._watches.values())

    def strikes(self, chance):
        return chance and self.random.random() < chance

    def acting_as(self, _identity):
        return self

    async def resources(self):
        return await self._client.resources()

    async def follow(self, resource, sink):
        watch = self._watches[resource] = _Watch(self, resource, sink)
        return await self._client.follow(resource, watch)

    def catch_up_later(self, resource):
        self.clock.set_timer(self._name, resource, self.clock.now() + self.random.choice(LAGS))

    def __getattr__(self, verb):
        call = getattr(self._client, verb)
        return lambda resource, *details, **options: self._send(call, resource, details, options)

    async def _send(self, call, resource, details, options):
        if resource == EVENTS:  # nothing acts on them, and they would be most of the work
            return {"metadata": {"namespace": "default", "name": "dropped"}}
        await self._travel()
        if self.strikes(self.faults.refusal):
            raise ServiceUnavailable("the request was lost")
        reply = await call(resource, *details, **options)
        self.dead = self.dead or self.strikes(self.faults.crash)
        await self._travel()
        if self.strikes(self.faults.lost_reply):
            raise Timeout("the reply was lost")
        return reply

    async def _travel(self):
        for _ in range(self.random.randint(1, 4) if self.strikes(self.faults.overtaking) else 0):
            await asyncio.sleep(0)
        if self.dead:
            raise asyncio.CancelledError


class _Watch:
    def __init__(self, link, resource, sink):
        self.held = []
        self._link, self._resource, self._sink = link, resource, sink
        self._latest = {}

    def replace(self, objects, revision):
        self._latest = {obj["metadata"]["uid"]: obj for obj in objects}
        self._sink.replace(objects, revision)

    def apply(self, obj, deleted):
        self._latest[obj["metadata"]["uid"]] = obj
        if deleted:
            del self._latest[obj["metadata"]["uid"]]
        if self._link.dead:
            return
        if self.held:
            self.held.append((obj, deleted))
        elif self._link.strikes(self._link.faults.lag):
            self.held.append((obj, deleted))
            self._link.catch_up_later(self._resource)
        else:
            self._sink.apply(obj, deleted)

    def catch_up(self):
        """Once a watch has expired, a fresh list is all that its informer gets."""
        held, self.held = self.held, []
        if self._link.dead or not held:
            return
        if self._link.strikes(self._link.faults.expiry):
            revision = int(held[-1][0]["metadata"]["resourceVersion"])
            self._sink.replace(list(self._latest.values()), revision)
            return
        arrived = self._link.random.choice((len(held), self._link.random.randint(1, len(held))))
        for change in held[:arrived]:
            self._sink.apply(*change)
        if held[arrived:]:
            self.held = held[arrived:]
            self._link.catch_up_later(self._resource)
