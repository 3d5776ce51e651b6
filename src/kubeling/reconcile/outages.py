"""The components that could not be loaded or started, which `/readyz` reports.

A component that loads late needs files at a moment that nobody chose, when the process may have no
descriptor or memory to spare. Such a moment passes, so the component is tried again, and soon.

Upstream: none; a Go component is compiled in, and its process exits if it cannot start.
"""

import logging

from kubeling.clock import Clock
from kubeling.clock.backoff import backoff_seconds

_FIRST_DELAY, _LONGEST_DELAY = 0.05, 2.0
_log = logging.getLogger(__name__)


class Outages:
    def __init__(self, clock: Clock) -> None:
        self.causes: dict[str, str] = {}
        """Why each component is down, by its name."""
        self._clock = clock
        self._failures: dict[str, int] = {}

    def report(self, component: str, error: Exception) -> float:
        """Records a failure, logs it unless it repeats the last, and returns when to try again."""
        cause = f"{type(error).__name__}: {error}"
        if self.causes.get(component) != cause:
            _log.error("%s could not start, and will be tried again", component, exc_info=error)
        self.causes[component] = cause
        failures = self._failures[component] = self._failures.get(component, 0) + 1
        return self._clock.now() + backoff_seconds(failures, _FIRST_DELAY, _LONGEST_DELAY)

    def end(self, component: str) -> None:
        """Records that the component is up. It need not have been down."""
        if self.causes.pop(component, None):
            del self._failures[component]
            _log.info("%s has started", component)
