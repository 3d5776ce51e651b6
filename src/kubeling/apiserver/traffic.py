"""Counts of the requests served. They are plain numbers until somebody asks for /metrics."""

import contextlib
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator
from typing import NamedTuple

from kubeling.apiserver.bodies import media_type
from kubeling.apiserver.filters import limits
from kubeling.apiserver.routes import api_version_of
from kubeling.machinery.patch import PatchType
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.rest.catalog import Catalog
from kubeling.transport.messages import HttpRequest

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
    def __init__(self) -> None:
        self.read_only = limits.Seats(limits.MAX_READ_ONLY)
        self.mutating = limits.Seats(limits.MAX_MUTATING)
        self.replies: Counter[tuple[Labels, int]] = Counter()
        self.seconds: defaultdict[Labels, float] = defaultdict(float)
        self.buckets: defaultdict[Labels, list[int]] = defaultdict(lambda: [0] * len(BUCKETS))
        self.streams: Counter[Labels] = Counter()

    def seats_for(self, http: HttpRequest) -> limits.Seats:
        return self.read_only if http.method in ("GET", "HEAD") else self.mutating

    def record(self, labels: Labels, status: int, seconds: float) -> None:
        self.replies[labels, status] += 1
        self.seconds[labels] += seconds
        self.buckets[labels][bisect_left(BUCKETS, seconds)] += 1

    async def counted(
        self, labels: Labels, chunks: AsyncGenerator[bytes, None]
    ) -> AsyncGenerator[bytes, None]:
        self.streams[labels] += 1
        try:
            async with contextlib.aclosing(chunks):
                async for chunk in chunks:
                    yield chunk
        finally:
            self.streams[labels] -= 1


def labels_for(kinds: Catalog, http: HttpRequest, access: AuthorizationAttributes | None) -> Labels:
    """Names only what is served, so that no client can make the counters grow without end."""
    verb = http.method if http.method in _METHODS else "other"
    kind = access and kinds.loaded(api_version_of(access), access.resource)
    if (
        not access
        or not kind
        or (access.subresource and access.subresource not in kind.subresource)
    ):
        return Labels(verb, subresource=http.path if http.path in _PATHS else "")
    if access.verb in ("list", "watch"):
        verb = access.verb.upper()
    elif verb == "PATCH" and media_type(http) == PatchType.APPLY:
        verb = "APPLY"
    one = access.name or access.verb == "create"
    scope = "resource" if one else "namespace" if access.namespace else "cluster"
    target = (access.group, access.version, access.resource, access.subresource)
    return Labels(verb, "All" if "dryRun" in http.query else "", *target, scope, "apiserver")
