"""How long a Job waits before it replaces a failed pod: 10 seconds, doubling up to 10 minutes.

Upstream: `backoffRecord`, in pkg/controller/job/backoff_utils.go.
"""

from collections.abc import Iterable
from typing import NamedTuple

from kubeling.clock.backoff import backoff_seconds
from kubeling.controllers.job.outcomes import finish_time
from kubeling.machinery.objects import Object, uid_of

_FAILURES_TO_LONGEST = 7


def delay_after(failures: int) -> float:
    return backoff_seconds(failures, first=10, longest=600)


class Streak(NamedTuple):
    """The failures since the last success. It is remembered, because their pods may be gone."""

    last_success: float = 0
    failures: tuple[tuple[float, str], ...] = ()
    """The time and the pod's uid, in order. With the uid, a pod seen twice counts once."""

    def after(self, succeeded: Iterable[Object], failed: Iterable[Object]) -> "Streak":
        """The streak once these pods have ended too."""
        last_success = max([self.last_success, *map(finish_time, succeeded)])
        times = {uid_of(pod): finish_time(pod) for pod in failed}
        times |= {uid: when for when, uid in self.failures}
        failures = sorted((when, uid) for uid, when in times.items() if when > last_success)
        return Streak(last_success, tuple(failures[-_FAILURES_TO_LONGEST:]))

    @property
    def over_at(self) -> float:
        """The time from which pods may be created again."""
        return self.failures[-1][0] + delay_after(len(self.failures)) if self.failures else 0
