"""The time that a request has waited for others: for webhooks, or for a seat.

An alert on the API server's latency should not fire for somebody else's slow program. So that time
is taken off the duration by which the server is judged.

Upstream: `LatencyTrackers`, in staging/src/k8s.io/apiserver/pkg/endpoints/request.
"""

import contextlib
import time
from collections.abc import Iterator
from contextvars import ContextVar

_seconds: ContextVar[float] = ContextVar("excused_seconds", default=0)


@contextlib.contextmanager
def excused() -> Iterator[None]:
    """Use it in the request's own task, since what another task notes does not come back."""
    began = time.perf_counter()
    try:
        yield
    finally:
        _seconds.set(_seconds.get() + time.perf_counter() - began)


def take_excused_seconds() -> float:
    """Those of the request that is ending."""
    if seconds := _seconds.get():
        _seconds.set(0)
    return seconds
