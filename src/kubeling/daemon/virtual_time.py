"""The virtual clock of `kubeling up --clock virtual`, which must outlast its process.

Stored objects bear virtual timestamps, so a restart must go on from where the clock stood. The
time is saved at the end of each jump. After a crash or a backup in mid-jump, the youngest object
tells how far the clock had come.

Upstream: none.
"""

import time
from collections.abc import Callable

from msgspec.structs import replace

from kubeling.clock import VirtualClock
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.facts import ClusterFacts
from kubeling.machinery.setup_error import SetupError
from kubeling.machinery.times import parse_timestamp
from kubeling.store import WatchCache


class SavedClock(VirtualClock):
    """Keeps its time in `cluster.json`, which backups hold too."""

    def __init__(self, state: StateDir, facts: ClusterFacts, objects: WatchCache) -> None:
        assert facts.virtual_time is not None
        super().__init__(max(facts.virtual_time, _last_creation(objects)))
        self._state, self._facts = state, facts
        self._flowing_since: float | None = None

    def now(self) -> float:
        if self._flowing_since is None:
            return super().now()
        return super().now() + time.monotonic() - self._flowing_since

    def flow(self) -> None:
        """From now on it keeps pace with real time, so that a stop's grace periods can end."""
        self._flowing_since = time.monotonic()

    async def _move_to(self, end: float, until: Callable[[], bool]) -> None:
        try:
            await super()._move_to(end, until)
        finally:
            self._save(self._now)

    def _save(self, instant: float) -> None:
        try:
            self._state.write_facts(replace(self._facts, virtual_time=instant))
        except OSError as error:
            where = self._state.facts_file
            raise SetupError(f"cannot save the time in {where} ({error.strerror})") from None


def _last_creation(objects: WatchCache) -> float:
    """Only the server sets that timestamp, and all that it writes sort as their times do."""
    everything = (obj for table in objects.tables() for obj in table.scan())
    last = max((obj["metadata"].get("creationTimestamp") or "" for obj in everything), default="")
    return parse_timestamp(last) if last else 0
