"""Keeps the kernel's rules equal to the plan, whatever fails and whoever else writes to it."""

import asyncio
import logging
from collections.abc import Iterable

from kubeling.machinery.setup_error import SetupError
from kubeling.network.firewall.back_ends import open_passage
from kubeling.network.firewall.entries import Kernel
from kubeling.network.firewall.entry_counts import EntryCounts
from kubeling.network.firewall.iptables import legacy_in_use
from kubeling.network.host.forwarding import Forwarding
from kubeling.network.host.netfilter import forget_flows, generation
from kubeling.network.plan.dns import Listeners
from kubeling.network.plan.planner import Planner
from kubeling.network.plan.rules import Endpoint, Forward, Frontend, NoTransit, Rule
from kubeling.network.site import NetworkSite
from kubeling.reconcile.manager import Manager

_GLANCE_SECONDS, _LEGACY_AUDIT_SECONDS = 1, 5
_FIRST_RETRY, _LONGEST_RETRY = 0.01, 5
_log = logging.getLogger(__name__)


class Enforcer:
    """All changes that arrive during one write share the next."""

    def __init__(
        self,
        manager: Manager,
        site: NetworkSite,
        back_end: tuple[Kernel, EntryCounts],
        dns: Listeners,
        forwarding: Forwarding,
    ) -> None:
        self._site, self._clock, self._forwarding = site, manager.clock, forwarding
        self._kernel, self._ledger = back_end
        self._queue = manager.queue("network-rules", self._work)
        self._planner = Planner(manager, site, dns, self.wake)
        self._trusted = False
        """Whether the kernel has what the ledger had when its differences were last taken."""
        self._generation: int | None = None
        """That of the kernel's rules, if nobody else has changed them since the last audit."""
        self._audited_at = self._retry = 0.0
        self._moved: set[Frontend] = set()
        self._writing: asyncio.Task[None] | None = None
        manager.before_start(self._sync)
        self.wake()

    def wake(self) -> None:
        self._queue.add("rules")

    async def close(self) -> None:
        """A write must not land after the clean-up that may follow."""
        if self._writing:
            await asyncio.wait([self._writing])

    async def _work(self, _: str) -> float:
        self._writing = asyncio.create_task(self._sync())
        try:
            await asyncio.shield(self._writing)
        except (SetupError, OSError) as error:
            _log.warning("could not write the network's rules, and will try again: %s", error)
            self._retry = min(2 * self._retry or _FIRST_RETRY, _LONGEST_RETRY)
        else:
            self._retry = 0
        return self._clock.now() + (self._retry or _GLANCE_SECONDS)

    async def _sync(self) -> None:
        guarded_now = self._forwarding.waiting
        self._plan()
        await self._write()
        self._forwarding.turn_on(guarded_now)
        if self._audit_is_due():
            await self._audit()
            await self._write()
        if self._moved:
            await asyncio.to_thread(forget_flows, {at: self._kept(at) for at in self._moved})
            self._moved.clear()

    def _plan(self) -> None:
        self._ledger.put(("links", ("", "")), [NoTransit(self._forwarding.opened())])
        for owner, rules in self._planner.changes():
            self._note_moves(self._ledger.put(owner, rules))

    def _note_moves(self, rules: Iterable[Rule]) -> None:
        """A flow of UDP never ends, so it would stay with an endpoint that has gone."""
        frontends = (rule.frontend for rule in rules if isinstance(rule, Forward))
        self._moved.update(each for each in frontends if each.protocol == "udp")

    async def _write(self) -> None:
        removed, added = self._ledger.take_differences()
        if self._trusted and not removed and not added:
            return
        # A write that fails may have been made in full, in part or not at all.
        trusted, self._trusted = self._trusted, False
        if trusted:
            transactions = await self._kernel.change(removed, added)
        else:
            transactions = await self._kernel.replace(self._ledger.entries)
            self._note_moves(self._ledger.in_force.values())
        self._trusted = True
        if self._generation is not None:
            self._generation += transactions

    def _audit_is_due(self) -> bool:
        """An audit reads every rule, so it waits for a sign that somebody else has written."""
        waited = abs(self._clock.now() - self._audited_at)
        if waited < _GLANCE_SECONDS:
            return False
        unseen = waited >= _LEGACY_AUDIT_SECONDS and legacy_in_use()  # it gives no such sign
        return unseen or generation() != self._generation

    async def _audit(self) -> None:
        seen = generation()
        await open_passage(self._site)
        if not await self._kernel.holds(self._ledger.entries):
            _log.warning("another program has changed the network's rules; writing them again")
            self._trusted = False
        self._generation, self._audited_at = seen, self._clock.now()

    def _kept(self, frontend: Frontend) -> tuple[Endpoint, ...]:
        rule = self._ledger.in_force.get(frontend)
        return rule.reachable if isinstance(rule, Forward) else ()
