"""What a control plane does because there may be others beside it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from kubeling.assembly.assembly import Assembly
from kubeling.assembly.components import Parts
from kubeling.clock import RealClock
from kubeling.daemon.election import Election
from kubeling.reconcile.manager import Runner
from kubeling.registry.client import LocalClient
from kubeling.registry.controllers.peers import Presence
from kubeling.store import Fence

_GOODBYE_SECONDS = 3


@contextlib.asynccontextmanager
async def membership(
    assembly: Assembly, parts: Parts, member: int, host: str, url: str
) -> AsyncIterator[None]:
    """The assembly runs all but the leader's parts, and has not yet started."""
    registry, foundation = assembly.registry, assembly.foundation

    def lead(fence: Fence) -> Runner:
        client = LocalClient(registry, fence=fence)
        runner = Runner(client, RealClock(), foundation.random, foundation.keys, {})
        parts.attach(runner, foundation.configuration)
        registry.runners = [assembly.runner, runner]
        return runner

    roles: list[Presence | Election] = [Presence(registry, assembly.runner, member, url)]
    if parts != parts.as_follower:
        roles.append(Election(registry, assembly.runner, f"{host}_{member}", lead))
    try:
        yield
    finally:
        with contextlib.suppress(TimeoutError):  # without etcd, the Leases lapse by themselves
            async with asyncio.timeout(_GOODBYE_SECONDS):
                await asyncio.gather(*(role.leave() for role in roles))
