"""How long a request may take. Watches and streams last for hours, and have no deadline.

Upstream: WithTimeoutForNonLongRunningRequests, in staging/src/k8s.io/apiserver/pkg/server/filters.
"""

from kubeling.machinery import errors
from kubeling.machinery.times import parse_duration
from kubeling.transport.messages import HttpRequest

TIMEOUT_SECONDS = 60.0


def seconds_allowed(http: HttpRequest) -> float:
    """A client may ask for less than the server's time-out, never for more."""
    try:
        asked = parse_duration(text) if (text := http.parameter("timeout")) else 0
    except ValueError as error:
        raise errors.BadRequest(f"invalid timeout specified in the request URL - {error}") from None
    return asked if 0 < asked < TIMEOUT_SECONDS else TIMEOUT_SECONDS


def timed_out() -> errors.Timeout:
    return errors.Timeout("Timeout: request did not complete within the allotted timeout", {})
