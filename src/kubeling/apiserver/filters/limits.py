"""How many requests are served at once, and for how long.

Reads and writes have seats of their own, so that a flood of lists cannot shut out writes. Watches
and streams last for hours, and would soon hold every seat, so they take none and have no deadline.

Upstream: WithMaxInFlightLimit and WithTimeoutForNonLongRunningRequests, in
staging/src/k8s.io/apiserver/pkg/server/filters.
Differs: Kubernetes shares its seats out by priority and fairness. Ours are the same for everybody.
"""

import asyncio

from kubeling.machinery import errors
from kubeling.machinery.times import parse_duration
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.transport.messages import HttpRequest

MAX_READ_ONLY = 400
MAX_MUTATING = 200
QUEUE_SECONDS = 1.0
"""How long a request waits for a seat, so that a mere burst is not turned away."""
TIMEOUT_SECONDS = 60.0

_STREAMS = ("attach", "exec", "log", "portforward", "proxy")
_PROBES = ("/healthz", "/livez", "/readyz")


class Seats:
    """Hold one with `async with`. If none comes free within a second, that raises 429."""

    def __init__(self, count: int) -> None:
        self.taken = 0
        self._free = asyncio.Semaphore(count)

    async def __aenter__(self) -> None:
        if self._free.locked():
            await self._queue()
        else:
            await self._free.acquire()
        self.taken += 1

    async def __aexit__(self, *_: object) -> None:
        self.taken -= 1
        self._free.release()

    async def _queue(self) -> None:
        try:
            async with asyncio.timeout(QUEUE_SECONDS):
                await self._free.acquire()
        except TimeoutError:
            message = "Too many requests, please try again later."
            raise errors.TooManyRequests(message, {"retryAfterSeconds": 1}) from None


def is_exempt(attributes: AuthorizationAttributes) -> bool:
    """True for watches and streams, and for health probes: a busy server is not an ill one."""
    is_long_running = attributes.verb == "watch" or attributes.subresource in _STREAMS
    return is_long_running or attributes.path.startswith(_PROBES)


def seconds_allowed(http: HttpRequest) -> float:
    """A client may ask for less than the server's time-out, never for more."""
    try:
        asked = parse_duration(text) if (text := http.parameter("timeout")) else 0
    except ValueError as error:
        raise errors.BadRequest(f"invalid timeout specified in the request URL - {error}") from None
    return asked if 0 < asked < TIMEOUT_SECONDS else TIMEOUT_SECONDS


def timed_out() -> errors.Timeout:
    return errors.Timeout("Timeout: request did not complete within the allotted timeout", {})
