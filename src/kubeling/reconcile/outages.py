"""The parts that could not be loaded or started, for /readyz to tell of.

A part that loads late needs files at a moment that nobody chose, when the process may have no
descriptor or memory to spare. Such a moment passes, so the part is tried again, and soon.
"""

import logging

from kubeling.clock import Clock

_FIRST_DELAY, _LONGEST_DELAY = 0.05, 2.0
_log = logging.getLogger(__name__)


class Outages:
    def __init__(self, clock: Clock) -> None:
        self.causes: dict[str, str] = {}
        """By the name of each part that is down."""
        self._clock = clock
        self._delays: dict[str, float] = {}

    def report(self, part: str, error: Exception) -> float:
        """Returns the time at which to try again."""
        cause = f"{type(error).__name__}: {error}"
        if self.causes.get(part) != cause:
            _log.error("%s could not start, and will be tried again", part, exc_info=error)
        self.causes[part] = cause
        self._delays[part] = min(2 * self._delays.get(part, 0) or _FIRST_DELAY, _LONGEST_DELAY)
        return self._clock.now() + self._delays[part]

    def end(self, part: str) -> None:
        if self.causes.pop(part, None):
            del self._delays[part]
            _log.info("%s has started", part)
