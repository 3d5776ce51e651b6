"""Which of several control planes runs the scheduler and the controllers.

The Lease says who leads. A leader that is paused cannot know that it has been succeeded, so the
store itself refuses its writes: each is fenced by the term, a record that each new leader rewrites.
"""

import contextlib
import logging
from collections.abc import Callable

from kubeling.client.identity import KUBELING
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object, dig, revision_of, with_spec
from kubeling.machinery.resources import LEASES
from kubeling.machinery.times import micro_timestamp
from kubeling.reconcile.manager import Manager
from kubeling.registry.rest.registry import Registry
from kubeling.store import Fence, Write, WriteConflict

LEASE = ("kube-system", "kubeling-leader")
LEASE_SECONDS, RENEW_SECONDS, GIVE_UP_SECONDS = 12, 2, 8

_TERMS, _TERM = "terms.kubeling.io", ("", "leader")
_LEADERS_WORK = "controller-manager"
_log = logging.getLogger(__name__)

Lead = Callable[[Fence], Manager]
"""Sets the leader's work up afresh."""


class Election:
    def __init__(self, registry: Registry, manager: Manager, identity: str, lead: Lead) -> None:
        self._registry, self._identity, self._lead = registry, identity, lead
        self._client, self._clock = manager.client.acting_as(KUBELING), manager.clock
        self._outages = manager.outages
        self._leading: tuple[Fence, Manager] | None = None
        self._renewed_at = 0.0
        self._changed_at = self._clock.now()
        """By our own clock, so that the clocks of two machines need not agree."""
        self._queue = manager.queue("leader-election", self._campaign)
        self._queue.add(LEASE)
        registry.table(LEASES).listen(self._on_change, ("metadata.name", LEASE[1]))

    async def leave(self) -> None:
        """Lets another take over at once."""
        await self._queue.stop()
        await self._step_down()
        if (lease := self._lease) and self._holder == self._identity:
            with contextlib.suppress(ApiError):
                await self._client.update(LEASES, with_spec(lease, holderIdentity=None))

    @property
    def _lease(self) -> Object | None:
        return self._registry.table(LEASES).get(LEASE)

    @property
    def _holder(self) -> str:
        return str(dig(self._lease, "spec", "holderIdentity", default=""))

    def _on_change(self, _: object) -> None:
        self._changed_at = self._clock.now()
        if self._holder != self._identity:
            self._queue.add(LEASE)

    async def _campaign(self, _: object) -> float:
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
        lease, stamp = self._lease, micro_timestamp(now)
        spec = dict(lease["spec"]) if lease else {}
        if self._holder != self._identity:
            transitions = spec.get("leaseTransitions", -1) + 1
            spec = {"holderIdentity": self._identity, "acquireTime": stamp}
            spec["leaseTransitions"] = transitions
        spec |= {"renewTime": stamp, "leaseDurationSeconds": LEASE_SECONDS}
        if lease:
            return await self._client.update(LEASES, lease | {"spec": spec})
        meta = {"namespace": LEASE[0], "name": LEASE[1]}
        return await self._client.create(
            LEASES, LEASES.type_meta | {"metadata": meta, "spec": spec}
        )

    async def _lead_under(self, lease: Object) -> None:
        term = self._registry.store.cache.table(_TERMS).get(_TERM)
        current = revision_of(term) if term else 0
        if self._leading and self._leading[0].revision == current:
            return
        await self._step_down()
        record = {"metadata": {"name": _TERM[1], "uid": _TERM[1]}, "holder": self._identity}
        still_ours = Fence(LEASES.qualified, LEASE, revision_of(lease))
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
