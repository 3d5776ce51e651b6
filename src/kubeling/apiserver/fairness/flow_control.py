"""Takes a request through priority and fairness: classify it, seat it, give it a turn, serve it.

This comes before authorization, so that a hot loop of forbidden requests is steered too. A watch
gives its seat back as soon as it has begun. A long list does too, but takes a turn for each piece,
since that is when the work of writing it is done.

Upstream: WithPriorityAndFairness, in staging/src/k8s.io/apiserver/pkg/server/filters.
"""

import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable

from kubeling.apiserver.call import Call
from kubeling.apiserver.fairness.classifying import Classifier, Schema
from kubeling.apiserver.fairness.counts import FlowCounts
from kubeling.apiserver.fairness.seats import Rejected, Seats, nominal_seats
from kubeling.apiserver.fairness.turns import UNIT_BYTES, UNITS_PER_PASS, Turns
from kubeling.apiserver.filters.limits import seconds_allowed
from kubeling.apiserver.replies import Chunks, text_reply
from kubeling.machinery.resources import FLOW_SCHEMAS, PRIORITY_LEVELS
from kubeling.registry.rest.excused_time import excused
from kubeling.registry.rest.registry import Registry
from kubeling.transport.messages import HttpResponse

_Serve = Callable[[Call], Awaitable[HttpResponse]]
_SHARE_OF_TIME_IN_QUEUE = 1 / 4
_OVER_COLLECTIONS = ("list", "deletecollection")


class FlowControl:
    def __init__(self, registry: Registry, counts: FlowCounts) -> None:
        self._registry, self._counts = registry, counts
        self._turns = Turns()
        self._seats: defaultdict[str, Seats] = defaultdict(Seats)
        self._classifier: Classifier | None = None
        for resource in (FLOW_SCHEMAS, PRIORITY_LEVELS):
            registry.table(resource).listen(self._forget_configuration)

    async def serve(self, call: Call, serve: _Serve) -> HttpResponse:
        schema = (self._classifier or self._configure()).classify(call.attributes)
        call.reply_headers += schema.headers
        if schema.level == "exempt":
            return await self._execute(schema, call, serve)
        seats, flow = self._seats[schema.level], schema.flow_of(call.attributes)
        try:
            if not seats.take_if_free():
                await self._queue(seats, schema, flow, call)
        except Rejected as rejection:
            self._counts.rejected[schema.level, schema.name, rejection.reason] += 1
            call.count_termination(429)
            call.reply_headers.append(("Retry-After", "1"))
            return text_reply("Too many requests, please try again later.\n", 429)
        try:
            await self._turns.take(schema.level, flow, _units_of(call))
            response = await self._execute(schema, call, serve)
        finally:
            seats.give_back()
        if not isinstance(response.body, bytes):
            response.body = self._in_turns(schema.level, flow, response.body)
        return response

    async def _queue(self, seats: Seats, schema: Schema, flow: Hashable, call: Call) -> None:
        """The wait is no work in flight: those who hold the seats may wait for virtual time."""
        counts, labels = self._counts, (schema.level, schema.name)
        seconds = seconds_allowed(call.http) * _SHARE_OF_TIME_IN_QUEUE
        counts.queued[labels] += 1
        try:
            with self._registry.clock.activity.set_aside(), excused():
                await seats.wait_for_one(flow, seconds, call.http.peer.exchange.until_closed)
        finally:
            counts.queued[labels] -= 1

    async def _execute(self, schema: Schema, call: Call, serve: _Serve) -> HttpResponse:
        counts, labels = self._counts, (schema.level, schema.name, call.http.method == "GET")
        counts.dispatched[labels] += 1
        counts.executing[labels] += 1
        try:
            return await serve(call)
        finally:
            counts.executing[labels] -= 1

    async def _in_turns(self, level: str, flow: Hashable, chunks: Chunks) -> Chunks:
        """A few events of a watch are less than a unit, and wait for nothing."""
        async with contextlib.aclosing(chunks):
            async for chunk in chunks:
                yield chunk
                if units := len(chunk) // UNIT_BYTES:
                    await self._turns.take(level, flow, units)

    def _forget_configuration(self, _: object) -> None:
        self._classifier = None

    def _configure(self) -> Classifier:
        self._classifier = classifier = Classifier(self._registry)
        limits = self._counts.nominal_seats = nominal_seats(classifier.levels)
        for name, level in classifier.levels.items():
            self._seats[name].configure(limits[name], level["spec"])
        for name in self._seats.keys() - limits.keys():
            del self._seats[name]  # its requests keep it until they have all been served
        return classifier


def _units_of(call: Call) -> int:
    """A collection may be of any size, so it gets a pass to itself."""
    if call.attributes.verb in _OVER_COLLECTIONS:
        return UNITS_PER_PASS
    length = call.http.header("content-length")
    return 1 + (int(length) // UNIT_BYTES if length.isdecimal() and len(length) < 10 else 0)
