"""Keeps the kernel's rules equal to the plan, whatever fails and whoever else writes to it.

One write runs at a time, and all changes that arrive during it share the next. A firewall that is
reloaded may wipe our rules. To read them all back is slow, so each second the proxier only asks for
the kernel's count of transactions, and audits the rules if that has moved by more than its own.

Upstream: `syncProxyRules`, in pkg/proxy/nftables/proxier.go.
Differs: kube-proxy keeps a least interval between writes, and also rewrites everything on a timer.
"""

import asyncio
import logging
from collections.abc import Iterable

from kubeling.clock.backoff import backoff_seconds
from kubeling.machinery.setup_error import SetupError
from kubeling.network.firewall.drop_policy import override_drop_policy
from kubeling.network.firewall.entries import Kernel
from kubeling.network.firewall.entry_counts import EntryCounts
from kubeling.network.firewall.firewalld import Firewalld
from kubeling.network.firewall.iptables import legacy_in_use
from kubeling.network.host.forwarding import Forwarding
from kubeling.network.host.netfilter import clear_stale_flows, generation
from kubeling.network.plan.dns import Listeners
from kubeling.network.plan.planner import Planner
from kubeling.network.plan.rules import Endpoint, Forward, Frontend, NoTransit, Rule
from kubeling.network.site import NetworkSite
from kubeling.reconcile.manager import Manager

_CHECK_SECONDS, _LEGACY_AUDIT_SECONDS = 1, 5
_FIRST_RETRY, _LONGEST_RETRY = 0.01, 5
_LONGEST_HEALTHY_LAG = 60
_log = logging.getLogger(__name__)


class Proxier:
    def __init__(
        self,
        manager: Manager,
        site: NetworkSite,
        back_end: tuple[Kernel, EntryCounts],
        dns: Listeners,
        forwarding: Forwarding,
        firewalld: Firewalld,
    ) -> None:
        self._site, self._clock, self._forwarding = site, manager.clock, forwarding
        self._kernel, self._wanted = back_end
        self._firewalld = firewalld
        self._queue = manager.queue("network-rules", self._work)
        self._planner = Planner(manager, site, dns, self.wake)
        self._in_sync = False
        """Whether the kernel has what was wanted when the differences were last taken."""
        self._generation: int | None = None
        """The kernel's count of transactions, if nobody else has written since the last audit."""
        self._audited_at = 0.0
        self._failures = 0
        self._moved: set[Frontend] = set()
        self._writing: asyncio.Task[None] | None = None
        self.synced_at = 0.0
        self._behind_since: float | None = None
        """When the first round began that has not succeeded."""
        manager.before_start(self._sync)
        self.wake()

    def wake(self) -> None:
        self._queue.add("rules")

    def keeps_up(self) -> bool:
        """False once the rules have failed to be written for a minute, or a write hangs so long."""
        since = self._behind_since
        return since is None or self._clock.now() - since < _LONGEST_HEALTHY_LAG

    async def close(self) -> None:
        """Waits for the write in flight, which must not land after the clean-up that may follow."""
        if self._writing:
            await asyncio.wait([self._writing])

    async def _work(self, _: str) -> float:
        self._writing = asyncio.create_task(self._sync())
        try:
            await asyncio.shield(self._writing)
        except (SetupError, OSError) as error:
            _log.warning("could not write the network's rules, and will try again: %s", error)
            self._failures += 1
            return self._clock.now() + backoff_seconds(self._failures, _FIRST_RETRY, _LONGEST_RETRY)
        self._failures = 0
        return self._clock.now() + _CHECK_SECONDS

    async def _sync(self) -> None:
        self._behind_since = self._behind_since or self._clock.now()
        # A link may begin to forward only once the rules that restrict it are written.
        waiting_links = self._forwarding.waiting
        self._plan()
        await self._write()
        self._forwarding.turn_on(waiting_links)
        if self._audit_is_due():
            await self._audit()
            await self._write()
        elif self._firewalld.is_awaited:
            await self._firewalld.trust_bridge()
        if self._moved:
            await asyncio.to_thread(
                clear_stale_flows, {at: self._endpoints_of(at) for at in self._moved}
            )
            self._moved.clear()
        self.synced_at, self._behind_since = self._clock.now(), None

    def _plan(self) -> None:
        self._wanted.put(("links", ("", "")), [NoTransit(self._forwarding.opened())])
        for owner, rules in self._planner.changes():
            self._note_moves(self._wanted.put(owner, rules))

    def _note_moves(self, rules: Iterable[Rule]) -> None:
        """Notes changed UDP frontends. A flow never ends, so it would keep its old endpoint."""
        frontends = (rule.frontend for rule in rules if isinstance(rule, Forward))
        self._moved.update(each for each in frontends if each.protocol == "udp")

    async def _write(self) -> None:
        removed, added = self._wanted.take_differences()
        if self._in_sync and not removed and not added:
            return
        # A write that fails may have been made in full, in part or not at all.
        in_sync, self._in_sync = self._in_sync, False
        if in_sync:
            transactions = await self._kernel.change(removed, added)
        else:
            transactions = await self._kernel.replace(self._wanted.entries)
            self._note_moves(self._wanted.in_force.values())
        self._in_sync = True
        if self._generation is not None:
            self._generation += transactions

    def _audit_is_due(self) -> bool:
        """An audit reads every rule, so it waits for a sign that somebody else has written."""
        waited = abs(self._clock.now() - self._audited_at)
        if waited < _CHECK_SECONDS:
            return False
        unseen = waited >= _LEGACY_AUDIT_SECONDS and legacy_in_use()  # it gives no such sign
        return unseen or generation() != self._generation

    async def _audit(self) -> None:
        seen = generation()
        await override_drop_policy(self._site)
        if not await self._kernel.holds(self._wanted.entries):
            _log.warning("another program has changed the network's rules; writing them again")
            self._in_sync = False
        await self._firewalld.trust_bridge()
        self._generation, self._audited_at = seen, self._clock.now()

    def _endpoints_of(self, frontend: Frontend) -> tuple[Endpoint, ...]:
        rule = self._wanted.in_force.get(frontend)
        return rule.reachable if isinstance(rule, Forward) else ()
