"""Counts of the requests served. They are plain numbers until somebody asks for /metrics.

Upstream: MonitorRequest, in staging/src/k8s.io/apiserver/pkg/endpoints/metrics/metrics.go.
"""

import time
from collections import Counter, defaultdict
from datetime import datetime
from functools import lru_cache, partial
from typing import NamedTuple

from kubeling.apiserver.bodies import media_type
from kubeling.apiserver.fairness.counts import FlowCounts
from kubeling.apiserver.routes import api_version_of, is_stream
from kubeling.machinery.metrics import Histogram
from kubeling.machinery.patch import PatchType
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.rest.catalog import Catalog
from kubeling.registry.rest.excused_time import take_excused_seconds
from kubeling.transport.messages import HttpRequest, HttpResponse

_SECONDS_BOUNDS = (
    *(0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8),
    *(1, 1.25, 1.5, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 45, 60),
)
_HOUR, _DAY = 3600, 86400
_CERTIFICATE_BOUNDS = (
    *(hours * _HOUR for hours in (0, 0.5, 1, 2, 6, 12)),
    *(days * _DAY for days in (1, 2, 4, 7, 30, 90, 180, 360)),
)
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_LONG_RUNNING = ("WATCH", "CONNECT")
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_PATHS = ("/api", "/apis", "/healthz", "/livez", "/readyz", "/metrics", "/version", "/openapi/v2")


class Labels(NamedTuple):
    verb: str
    dry_run: str = ""
    group: str = ""
    version: str = ""
    resource: str = ""
    subresource: str = ""
    scope: str = ""
    component: str = ""


class Answered:
    """The requests of one set of labels."""

    def __init__(self) -> None:
        self.by_code: Counter[int] = Counter()
        self.seconds = Histogram(_SECONDS_BOUNDS)
        self.own_seconds = Histogram(_SECONDS_BOUNDS[2:])
        """Without the time that is excused. What stays open for as long as it likes has none."""


class Traffic:
    """The requests in flight, and the counts and durations of those answered."""

    def __init__(self) -> None:
        self.flows = FlowCounts()
        self.answered: defaultdict[Labels, Answered] = defaultdict(Answered)
        self.streams: Counter[Labels] = Counter()
        self.terminations: Counter[tuple[Labels, int]] = Counter()
        """By their codes too: the requests that the server gave up to protect itself."""
        self.certificate_seconds = Histogram(_CERTIFICATE_BOUNDS)
        """For each request with a client certificate, how long that had left."""
        self.health_checks: Counter[tuple[str, str, bool]] = Counter()
        """By the check's name, the probe that ran it, and whether it passed."""
        self.last_health: dict[tuple[str, str], bool] = {}

    def record(
        self, labels: Labels, http: HttpRequest, response: HttpResponse, began: float
    ) -> None:
        """Counts a request that began at this `perf_counter`, once all of its reply is sent."""
        if certificate := http.peer.certificate:
            self.certificate_seconds.observe(_expiry(certificate["notAfter"]) - time.time())
        excused = take_excused_seconds()
        if isinstance(response.body, bytes):
            self._count(labels, response.status, began, excused)
        else:
            self.streams[labels] += 1
            ending = partial(self._end_stream, labels, response.status, began, excused)
            response.when_ended += (ending,)

    def record_health(self, check: str, probe: str, passed: bool) -> None:
        self.health_checks[check, probe, passed] += 1
        self.last_health[check, probe] = passed

    def _count(self, labels: Labels, code: int, began: float, excused: float) -> None:
        answered, seconds = self.answered[labels], time.perf_counter() - began
        answered.by_code[code] += 1
        answered.seconds.observe(seconds)
        if labels.verb not in _LONG_RUNNING:
            answered.own_seconds.observe(max(0, seconds - excused))

    def _end_stream(self, labels: Labels, code: int, began: float, excused: float) -> None:
        self.streams[labels] -= 1
        self._count(labels, code, began, excused)


@lru_cache(maxsize=1024)
def _expiry(not_after: str) -> float:
    """Reads `Dec 31 23:59:59 2026 GMT`. `ssl` can too, but its imports would slow a start."""
    month, day, clock, year, _ = not_after.split()
    number = _MONTHS.index(month) + 1
    return datetime.fromisoformat(f"{year}-{number:02}-{day:0>2}T{clock}Z").timestamp()


def labels_for(kinds: Catalog, http: HttpRequest, asked: AuthorizationAttributes | None) -> Labels:
    """Names only what is served, so that no client can make the counters grow without end."""
    verb = http.method if http.method in _METHODS else "other"
    kind = asked and kinds.loaded(api_version_of(asked), asked.resource)
    if not (asked and kind) or (asked.subresource and asked.subresource not in kind.subresource):
        return Labels(verb, subresource=http.path if http.path in _PATHS else "")
    if asked.verb in ("list", "watch"):
        verb = asked.verb.upper()
    elif is_stream(asked):
        verb = "CONNECT"
    elif verb == "PATCH" and media_type(http) == PatchType.APPLY:
        verb = "APPLY"
    scope = "namespace" if asked.namespace else "cluster"
    if asked.name or asked.verb == "create":
        scope = "resource"
    target = (asked.group, asked.version, asked.resource, asked.subresource)
    return Labels(verb, "All" if "dryRun" in http.query else "", *target, scope, "apiserver")
