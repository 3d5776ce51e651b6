"""Counts of the requests served. They are plain numbers until somebody asks for /metrics.

Upstream: MonitorRequest, in staging/src/k8s.io/apiserver/pkg/endpoints/metrics/metrics.go.
"""

import contextlib
from bisect import bisect_left
from collections import Counter, defaultdict
from typing import NamedTuple

from kubeling.apiserver.bodies import media_type
from kubeling.apiserver.fairness.counts import FlowCounts
from kubeling.apiserver.replies import Chunks
from kubeling.apiserver.routes import api_version_of
from kubeling.machinery.patch import PatchType
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.rest.catalog import Catalog
from kubeling.transport.messages import HttpRequest, HttpResponse

BUCKETS: tuple[float, ...] = (
    *(0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8),
    *(1, 1.25, 1.5, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 45, 60, float("inf")),
)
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


class Traffic:
    """The requests in flight, and the counts and durations of those answered."""

    def __init__(self) -> None:
        self.flows = FlowCounts()
        self.replies: Counter[tuple[Labels, int]] = Counter()
        self.seconds: defaultdict[Labels, float] = defaultdict(float)
        self.buckets: defaultdict[Labels, list[int]] = defaultdict(lambda: [0] * len(BUCKETS))
        self.streams: Counter[Labels] = Counter()

    def record(self, labels: Labels, response: HttpResponse, seconds: float) -> None:
        """Counts a reply. One that streams is also counted as open until it ends."""
        self.replies[labels, response.status] += 1
        self.seconds[labels] += seconds
        self.buckets[labels][bisect_left(BUCKETS, seconds)] += 1
        if not isinstance(response.body, bytes):
            response.body = self._counted(labels, response.body)

    async def _counted(self, labels: Labels, chunks: Chunks) -> Chunks:
        self.streams[labels] += 1
        try:
            async with contextlib.aclosing(chunks):
                async for chunk in chunks:
                    yield chunk
        finally:
            self.streams[labels] -= 1


def labels_for(kinds: Catalog, http: HttpRequest, asked: AuthorizationAttributes | None) -> Labels:
    """Names only what is served, so that no client can make the counters grow without end."""
    verb = http.method if http.method in _METHODS else "other"
    kind = asked and kinds.loaded(api_version_of(asked), asked.resource)
    if not (asked and kind) or (asked.subresource and asked.subresource not in kind.subresource):
        return Labels(verb, subresource=http.path if http.path in _PATHS else "")
    if asked.verb in ("list", "watch"):
        verb = asked.verb.upper()
    elif verb == "PATCH" and media_type(http) == PatchType.APPLY:
        verb = "APPLY"
    scope = "namespace" if asked.namespace else "cluster"
    if asked.name or asked.verb == "create":
        scope = "resource"
    target = (asked.group, asked.version, asked.resource, asked.subresource)
    return Labels(verb, "All" if "dryRun" in http.query else "", *target, scope, "apiserver")
