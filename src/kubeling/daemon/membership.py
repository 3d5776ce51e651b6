"""What a control plane does because there may be others beside it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from kubeling.assembly.assembly import Assembly
from kubeling.assembly.components import DisabledComponents
from kubeling.clock import RealClock
from kubeling.daemon.election import Election
from kubeling.daemon.state.facts import ClusterFacts
from kubeling.reconcile.manager import Manager
from kubeling.registry.client import LocalClient
from kubeling.registry.controllers.peers import IdentityLeaseController
from kubeling.store import Fence

_GOODBYE_SECONDS = 3


@contextlib.asynccontextmanager
async def membership(
    assembly: Assembly, disabled: DisabledComponents, facts: ClusterFacts
) -> AsyncIterator[None]:
    """The assembly runs all but the leader's disabled, and has not yet started."""
    registry, cluster_state = assembly.registry, assembly.cluster_state

    def lead(fence: Fence) -> Manager:
        client = LocalClient(registry, fence=fence)
        manager = Manager(client, RealClock(), cluster_state.random, cluster_state.keys, {})
        disabled.attach(manager, cluster_state.configuration)
        assembly.managers[1:] = [manager]
        return manager

    url, identity = registry.addresses.public_url, f"{facts.node_name}_{facts.member}"
    roles: list[IdentityLeaseController | Election] = [
        IdentityLeaseController(registry, assembly.manager, facts.member, url)
    ]
    if disabled != disabled.as_follower:
        roles.append(Election(registry, assembly.manager, identity, lead))
    try:
        yield
    finally:
        with contextlib.suppress(TimeoutError):  # without etcd, the Leases lapse by themselves
            async with asyncio.timeout(_GOODBYE_SECONDS):
                await asyncio.gather(*(role.leave() for role in roles))
