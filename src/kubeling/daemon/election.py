"""Decides which of several control planes runs the scheduler and the controllers.

Any number of API servers can share one etcd, but two ReplicaSet controllers would each create the
missing pod. So the control planes compete for a Lease, and the holder renews it every two seconds.
Another takes it over once it has seen no change for twelve.

A Lease alone is not enough. A leader whose process is paused cannot know that it has been
succeeded, and would finish its writes when it wakes. So each new leader also rewrites a record, the
term, and the store accepts a leader's writes only while that record is unchanged. That condition is
a `Fence`.

Upstream: `LeaderElector`, in staging/src/k8s.io/client-go/tools/leaderelection.
Differs: the scheduler and the controllers share one Lease, their writes are fenced, and a leader
that loses the Lease goes on as a follower instead of exiting.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable

from kubeling.assembly.assembly import Assembly
from kubeling.assembly.components import DisabledComponents
from kubeling.client.identity import KUBELING
from kubeling.clock import RealClock
from kubeling.daemon.state.facts import ClusterFacts
from kubeling.daemon.state.shared_store import LEADER_LEASE
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object, dig, revision_of, with_spec
from kubeling.machinery.resources import LEASES
from kubeling.machinery.times import micro_timestamp
from kubeling.reconcile.manager import Manager
from kubeling.registry.controllers.peers import IdentityLeaseController
from kubeling.registry.rest.registry import Registry
from kubeling.store import Fence, Write, WriteConflict

LEASE_SECONDS, RENEW_SECONDS, GIVE_UP_SECONDS = 12, 2, 8

_GOODBYE_SECONDS = 3
_TERMS, _TERM = "terms.kubeling.io", ("", "leader")
_LEADERS_WORK = "controller-manager"
_log = logging.getLogger(__name__)

Lead = Callable[[Fence], Manager]
"""Builds the leader's components afresh, with a client whose writes carry this fence."""


@contextlib.asynccontextmanager
async def membership(
    assembly: Assembly, disabled: DisabledComponents, facts: ClusterFacts
) -> AsyncIterator[None]:
    """Makes this control plane known to the others, and enters it in the election.

    The assembly must have been built without the leader's components, and must not have started. On
    the way out, both Leases are given up, so that nobody has to wait for them to lapse.
    """
    registry, cluster_state = assembly.registry, assembly.cluster_state
    assembly.has_controllers = "controllers" not in disabled

    def lead(fence: Fence) -> Manager:
        client = assembly.new_client(fence)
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


class Election:
    """One control plane's side of the election. It calls `lead` each time that it wins."""

    def __init__(self, registry: Registry, manager: Manager, identity: str, lead: Lead) -> None:
        self._registry, self._identity, self._lead = registry, identity, lead
        self._client, self._clock = manager.client.acting_as(KUBELING), manager.clock
        self._outages = manager.outages
        self._leading: tuple[Fence, Manager] | None = None
        self._renewed_at = 0.0
        self._changed_at = self._clock.now()
        """When the Lease last changed, by our own clock, so that machines' clocks may differ."""
        self._queue = manager.queue("leader-election", self._campaign)
        self._queue.add(LEADER_LEASE)
        registry.table(LEASES).listen(self._on_change, ("metadata.name", LEADER_LEASE[1]))

    async def leave(self) -> None:
        """Stops leading and frees the Lease, so that another can take over at once."""
        await self._queue.stop()
        await self._step_down()
        if (lease := self._lease) and self._holder == self._identity:
            with contextlib.suppress(ApiError):
                await self._client.update(LEASES, with_spec(lease, holderIdentity=None))

    @property
    def _lease(self) -> Object | None:
        return self._registry.table(LEASES).get(LEADER_LEASE)

    @property
    def _holder(self) -> str:
        return str(dig(self._lease, "spec", "holderIdentity", default=""))

    def _on_change(self, _: object) -> None:
        self._changed_at = self._clock.now()
        if self._holder != self._identity:
            self._queue.add(LEADER_LEASE)

    async def _campaign(self, _: object) -> float:
        """Takes or renews the Lease if it may. Returns the time at which to look again."""
        now = self._clock.now()
        if self._holder not in ("", self._identity):
            await self._step_down()
            self._outages.end(_LEADERS_WORK)
            seconds: int = dig(self._lease, "spec", "leaseDurationSeconds", default=LEASE_SECONDS)
            if now < self._changed_at + seconds:
                return self._changed_at + seconds
        try:
            await self._lead_under(await self._hold(now))
        except (ApiError, WriteConflict):
            if self._clock.now() > self._renewed_at + GIVE_UP_SECONDS:
                await self._step_down()  # what it has seen of heartbeats is stale by now
            return self._clock.now() + RENEW_SECONDS / 4
        except Exception as error:
            return self._outages.report(_LEADERS_WORK, error)
        self._outages.end(_LEADERS_WORK)
        self._renewed_at = now
        return now + RENEW_SECONDS

    async def _hold(self, now: float) -> Object:
        """Writes the Lease in our name. Of two who try at once, one gets a conflict."""
        lease, stamp = self._lease, micro_timestamp(now)
        spec = dict(lease["spec"]) if lease else {}
        if self._holder != self._identity:
            transitions = spec.get("leaseTransitions", -1) + 1
            spec = {"holderIdentity": self._identity, "acquireTime": stamp}
            spec["leaseTransitions"] = transitions
        spec |= {"renewTime": stamp, "leaseDurationSeconds": LEASE_SECONDS}
        if lease:
            return await self._client.update(LEASES, lease | {"spec": spec})
        meta = {"namespace": LEADER_LEASE[0], "name": LEADER_LEASE[1]}
        first = LEASES.type_meta | {"metadata": meta, "spec": spec}
        return await self._client.create(LEASES, first)

    async def _lead_under(self, lease: Object) -> None:
        """Begins a new term and starts the leader's work, unless our term is still current."""
        term = self._registry.store.cache.table(_TERMS).get(_TERM)
        current = revision_of(term) if term else 0
        if self._leading and self._leading[0].revision == current:
            return
        await self._step_down()
        record = {"metadata": {"name": _TERM[1], "uid": _TERM[1]}, "holder": self._identity}
        still_ours = Fence(LEASES.qualified, LEADER_LEASE, revision_of(lease))
        term = await self._registry.commit(Write(_TERMS, _TERM, record, current, fence=still_ours))
        fence = Fence(_TERMS, _TERM, revision_of(term))
        try:
            self._leading = fence, self._lead(fence)
            await self._leading[1].start()
        except Exception:
            await self._step_down()  # or the next renewal would take the work for started
            raise
        _log.info("this control plane is now the leader")

    async def _step_down(self) -> None:
        if leading := self._leading:
            self._leading = None
            await leading[1].stop()
            leading[1].clock.close()
            _log.info("this control plane is no longer the leader")
