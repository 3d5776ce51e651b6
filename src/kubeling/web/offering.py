"""Attaches the simulation's API to a server. Its code is imported by the first request for it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from kubeling.apiserver.server import ApiServer
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.transport.messages import HttpRequest, HttpResponse

if TYPE_CHECKING:
    from kubeling.control.running import RunningCluster


def offer_simulation(
    server: ApiServer,
    cluster: Callable[[], "RunningCluster"],
    after_operation: Callable[[str], None] = lambda _: None,
    after_fork_ends: Callable[[], None] = lambda: None,
) -> None:
    """`cluster` gives the server's own cluster. It is called at most once."""

    async def serve_first(http: HttpRequest, attributes: AuthorizationAttributes) -> HttpResponse:
        from kubeling.control.forks import Forks
        from kubeling.web.sim_api import SimulationApi

        api = SimulationApi(Forks(cluster(), after_fork_ends), after_operation=after_operation)
        server.hooks.serve_api = api.serve
        return await api.serve(http, attributes)

    server.hooks.serve_api = serve_first
