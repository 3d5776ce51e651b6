"""The virtual clock of `kubeling up --clock virtual`, which must outlast its process.

Stored objects bear virtual timestamps, so a restart must go on from where the clock stood. Its
destination is saved before each jump. After a crash in mid-jump the clock is then late rather than
early, and no object comes from the future.

Upstream: none.
"""

import time
from collections.abc import Callable

from msgspec.structs import replace

from kubeling.clock import VirtualClock
from kubeling.daemon.state.directory import StateDir
from kubeling.daemon.state.facts import ClusterFacts
from kubeling.machinery.setup_error import SetupError


class SavedClock(VirtualClock):
    """Keeps its time in `cluster.json`, which backups hold too."""

    def __init__(self, state: StateDir, facts: ClusterFacts) -> None:
        assert facts.virtual_time is not None
        super().__init__(facts.virtual_time)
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
        self._save(end)
        try:
            await super()._move_to(end, until)
        finally:
            self._save(self._now)  # it may have stopped short

    def _save(self, instant: float) -> None:
        try:
            self._state.write_facts(replace(self._facts, virtual_time=instant))
        except OSError as error:
            where = self._state.facts_file
            raise SetupError(f"cannot save the time in {where} ({error.strerror})") from None
