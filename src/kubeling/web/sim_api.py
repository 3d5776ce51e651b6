"""The simulation's JSON API: `POST /kubeling/sim/advance` with `{"minutes": 7}`, and the like.

Each path is a method of `Cluster`, with the same arguments, and runs the very same coroutine. Only
what Python does with objects needs more: a fault gets a number, and a fork a name.

The methods that read and write objects are not here. They act as the administrator, so they would
let whoever may move the clock pass by RBAC. The Kubernetes API already does their job.

Upstream: none.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from kubeling.apiserver.replies import reply
from kubeling.clock import VirtualClock
from kubeling.control.faults import Fault
from kubeling.control.forks import Fork, Forks
from kubeling.control.operations import Operations
from kubeling.control.spinning import Spinning
from kubeling.machinery import errors
from kubeling.machinery.objects import Object
from kubeling.machinery.setup_error import SetupError
from kubeling.machinery.users import User
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.auth.authorizer import authorize
from kubeling.rules.simulation import SIMULATION_PATH
from kubeling.transport.messages import BodyLost, HttpRequest, HttpResponse
from kubeling.web.arguments import arguments_for

Method = Callable[..., Coroutine[Any, Any, Any]]


def _by_path(*methods: Method) -> dict[str, Method]:
    return {method.__name__.replace("_", "-"): method for method in methods}


_OF_CLUSTER = _by_path(
    Operations.settle,
    Operations.advance,
    Operations.auto_advance,
    Operations.script,
    Operations.address,
    Operations.add_nodes,
    Operations.kill,
    Operations.fail_node,
    Operations.recover_node,
    Operations.fail_requests,
    Operations.stall_requests,
    Operations.lose_replies,
    Operations.delay_watches,
    Operations.expire_watches,
    Operations.pretended,
    Operations.diagnose,
)


class SimulationApi:
    """That of one cluster. A fork has its own, and knows the `name` that its parent has for it."""

    def __init__(
        self, forks: Forks, name: str = "", after_operation: Callable[[str], None] = lambda _: None
    ) -> None:
        self._forks, self._cluster, self._name = forks, forks.cluster, name
        self._registry = self._cluster.assembly.registry
        self._after_operation = after_operation

    async def serve(self, http: HttpRequest, attributes: AuthorizationAttributes) -> HttpResponse:
        path = attributes.path.removeprefix(SIMULATION_PATH).strip("/")
        if path and path not in _OF_CLUSTER and path not in _OWN:
            known = ", ".join(sorted([*_OF_CLUSTER, *_OWN]))
            raise errors.NotFound(f"the simulation has no operation {path!r}; choose from {known}")
        if http.method != ("POST" if path else "GET"):
            raise errors.method_not_allowed()
        if not path:
            return reply(http, self._state())
        try:
            result = await _unless_client_leaves(http, self._perform(path, http, attributes.user))
        except (SetupError, ValueError, OverflowError) as error:
            raise errors.BadRequest(str(error)) from None
        except Spinning as error:
            raise errors.Conflict(str(error)) from None
        except TimeoutError as error:
            raise errors.Timeout(str(error)) from None
        return reply(http, {"now": self._registry.timestamp(), "result": result})

    async def _perform(self, path: str, http: HttpRequest, user: User) -> object:
        if own := _OWN.get(path):
            return await own(self, user, **arguments_for(own, http))
        arguments = arguments_for(_OF_CLUSTER[path], http)
        result = await self._cluster.perform(_OF_CLUSTER[path], **arguments)
        self._after_operation(path)
        if isinstance(result, Fault):
            return self._cluster.operations.faults.described()[-1]
        return result

    async def wait_for(
        self,
        user: User,
        /,
        resource: str,
        name: str,
        until: str | None = None,
        namespace: str = "default",
        timeout: float = 30,
        advance: bool = True,
    ) -> Object:
        """The reply shows the object, so the user must be allowed to get it."""
        found = self._registry.kinds.named(resource).resource
        namespace = (namespace or "default") if found.namespaced else ""
        target = {"group": found.group, "resource": found.plural, "namespace": namespace}
        authorize(self._registry, AuthorizationAttributes(user, "get", name=name, **target))
        options: Object = {"namespace": namespace, "timeout": timeout, "advance": advance}
        return await self._cluster.perform(Operations.wait_for, resource, name, until, **options)

    async def lift(self, _: User, /, id: int | None = None) -> None:
        """Ends one fault or, by default, all."""
        self._cluster.operations.faults.lift(id)

    async def fork(self, _: User, /) -> Object:
        fork = await self._forks.add()
        hooks = fork.forks.cluster.assembly.server.hooks
        hooks.serve_api = SimulationApi(fork.forks, fork.name).serve
        return _shown_fork(fork)

    async def end_fork(self, _: User, /, name: str) -> None:
        await self._forks.end(name)

    def _state(self) -> Object:
        parent = self._forks.parent
        return {
            "now": self._registry.timestamp(),
            "clock": "virtual" if isinstance(self._registry.clock, VirtualClock) else "real",
            "seed": self._cluster.recipe.seed,
            "auto_advance": self._cluster.operations.advances_by_itself,
            "faults": self._cluster.operations.faults.described(),
            "forks": [_shown_fork(fork) for fork in self._forks.running.values()],
            "pretend": self._cluster.recipe.configuration.pretend,
            "pretended": self._cluster.assembly.pretended(),
            "name": self._name or None,
            "parent_port": parent.cluster.endpoint.port if parent else None,
        }


_OWN = _by_path(
    SimulationApi.wait_for, SimulationApi.lift, SimulationApi.fork, SimulationApi.end_fork
)


def _shown_fork(fork: Fork) -> Object:
    endpoint = fork.forks.cluster.endpoint
    server = endpoint.public_url
    return {"name": fork.name, "server": server, "port": endpoint.port, "folder": str(fork.folder)}


async def _unless_client_leaves(http: HttpRequest, work: Coroutine[Any, Any, object]) -> object:
    """So that Ctrl-C on `kubeling sim advance 9999h` stops the clock too."""
    working = asyncio.create_task(work)
    gone = asyncio.create_task(http.peer.exchange.until_closed())
    try:
        await asyncio.wait([working, gone], return_when="FIRST_COMPLETED")
    finally:
        gone.cancel()
        if working.cancel():
            await asyncio.wait([working])
    if working.cancelled():
        raise BodyLost
    return working.result()
