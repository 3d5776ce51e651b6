"""Bounds the memory that slow peers can make a process hold, over all of its listeners.

A request that is half sent, or a reply that is half read, costs memory for as long as the peer
likes. Limits on each connection do not help, since a peer can open hundreds. So connections say
what they hold, and when the sum is too large, the user who holds most loses the connection that
has been still for longest. Nobody waits for room, so nobody can be kept waiting.

Administrators and nodes have a budget apart, like the priority levels that Kubernetes gives them.

Upstream: none; Kubernetes limits the number and the duration of requests, not their memory.
"""

import asyncio
import time
from collections import Counter
from typing import Protocol
from weakref import WeakKeyDictionary

from kubeling.machinery.identities import NODE_GROUP
from kubeling.machinery.users import ANONYMOUS, MASTERS, User

STALLED_BYTES = 32 * 2**20
"""Above this sum, connections are dropped that are anonymous, or still for `STALLED_SECONDS`."""
STALLED_SECONDS = 5.0
BUSY_BYTES = 128 * 2**20
"""Above this sum, even those are dropped that make progress."""
NEWCOMERS = ""
"""Counts as the user of anonymous connections that hold little. Any may yet show a token, so they
do not pay for what the other anonymous ones hold."""


class MemoryHolder(Protocol):
    def evict(self) -> None:
        """Lets go of all that it holds, and hangs up."""


class MemoryBudget:
    """The sum of what its holders hold, kept by user so that the greediest can be found."""

    def __init__(self) -> None:
        self.total = 0
        self._by_user: Counter[str] = Counter()
        self._charges: dict[MemoryHolder, tuple[str, int]] = {}
        self._last_progress: dict[str, dict[MemoryHolder, float]] = {}
        """When each of a user's holders last made progress, the earliest first."""

    def charge(self, holder: MemoryHolder, user: str, size: int) -> None:
        """Replaces the holder's last charge, and counts as progress. It may evict any holder."""
        self.release(holder)
        size = min(size, STALLED_BYTES)  # one reply may always be sent, however long
        self._charges[holder] = user, size
        self._last_progress.setdefault(user, {})[holder] = time.monotonic()
        self._by_user[user] += size
        self.total += size
        while victim := self._victim():
            self.release(victim)
            victim.evict()

    def release(self, holder: MemoryHolder) -> None:
        if holder not in self._charges:
            return
        user, size = self._charges.pop(holder)
        self.total -= size
        self._by_user[user] -= size
        del self._last_progress[user][holder]
        if not self._last_progress[user]:
            del self._last_progress[user], self._by_user[user]

    def _victim(self) -> MemoryHolder | None:
        if self.total <= STALLED_BYTES:
            return None
        user, share = self._by_user.most_common(1)[0]
        holder, since = next(iter(self._last_progress[user].items()))
        is_unknown = user in (ANONYMOUS.name, NEWCOMERS)
        has_stalled = is_unknown or time.monotonic() - since > STALLED_SECONDS
        # The last clause spares a lone `kubectl get | less`.
        if self.total > BUSY_BYTES or (has_stalled and share > self._charges[holder][1]):
            return holder
        return None


class Budgets:
    """One budget for administrators and nodes, and one for everybody else."""

    def __init__(self) -> None:
        self._essential, self._general = MemoryBudget(), MemoryBudget()

    def of(self, user: User) -> MemoryBudget:
        is_essential = MASTERS in user.groups or NODE_GROUP in user.groups
        return self._essential if is_essential else self._general


_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, Budgets] = WeakKeyDictionary()


def shared_budgets() -> Budgets:
    """The budgets that all servers on the running loop share."""
    loop = asyncio.get_running_loop()
    if loop not in _by_loop:
        _by_loop[loop] = Budgets()
    return _by_loop[loop]


class Charge:
    """What one holder owes, to the budget of whichever user it serves at the moment."""

    def __init__(self) -> None:
        self.size = 0
        self._budgets = shared_budgets()
        self._budget: MemoryBudget | None = None

    def set(self, holder: MemoryHolder, user: User, size: int, name: str | None = None) -> None:
        """It may evict any holder, even this one. `name` replaces the user's own."""
        self.release(holder)
        self._budget, self.size = self._budgets.of(user), size
        self._budget.charge(holder, user.name if name is None else name, size)

    def release(self, holder: MemoryHolder) -> None:
        if self._budget:
            self._budget.release(holder)
            self._budget, self.size = None, 0
