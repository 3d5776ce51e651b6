"""How long to wait before trying again what keeps failing.

Upstream: `ItemExponentialFailureRateLimiter`, in staging/src/k8s.io/client-go/util/workqueue, and
`Backoff`, in staging/src/k8s.io/client-go/util/flowcontrol.
Differs: the caller keeps the count of failures, as plain data that a fork can copy.
"""

_MOST_DOUBLINGS = 64  # far past any cap, and keeps the power from overflowing a float


def backoff_seconds(failures: int, first: float, longest: float) -> float:
    """Is `first` after one failure, and doubles with each further one, up to `longest`."""
    doublings = min(failures - 1, _MOST_DOUBLINGS)
    return min(first * 2.0**doublings, longest)
