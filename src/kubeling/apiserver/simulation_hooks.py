"""The places at which a simulation takes part in serving requests.

The API server knows nothing of faults, seeds or forks, which live in higher layers. They plug in
here once they are first used, so other clusters pay only for a look at an empty attribute.

Upstream: none.
"""

from collections.abc import Awaitable, Callable
from typing import Protocol

from msgspec import Struct

from kubeling.machinery.errors import NotFound
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.transport.messages import HttpRequest, HttpResponse

Serve = Callable[[], Awaitable[HttpResponse]]
ApiHandler = Callable[[HttpRequest, AuthorizationAttributes], Awaitable[HttpResponse]]


class Interceptor(Protocol):
    async def intercept(
        self, http: HttpRequest, attributes: AuthorizationAttributes, serve: Serve
    ) -> HttpResponse:
        """Gets each authorized request, and calls `serve` if and when it is to be served."""

    async def delay_events(self, watch: AuthorizationAttributes) -> None:
        """Returns when a watch may send the events that it has ready."""


async def _no_simulation(_: HttpRequest, __: AuthorizationAttributes) -> HttpResponse:
    fix = "start one with `kubeling up --runtime simulated`, or use `kubeling run`"
    raise NotFound(f"this cluster has real containers, and that needs a simulated one; {fix}")


class SimulationHooks(Struct):
    serve_api: ApiHandler = _no_simulation
    """Serves the paths of the simulation's own API."""
    faults: Interceptor | None = None
    before_write: Callable[[], Awaitable[None]] | None = None
    """In a seeded run, holds a write until the work that earlier ones have started is done."""
