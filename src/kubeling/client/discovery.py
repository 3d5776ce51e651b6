"""Finds out what a server means by `deploy`, `Widget` or `jobs.batch`.

A server lists its groups, and each version of a group lists its resources with all their names.
That takes dozens of requests, so the answers are kept. But a definition can add a resource at any
moment, so a name that is missing from them is looked for once more, in fresh ones.

Upstream: `DeferredDiscoveryRESTMapper`, in staging/src/k8s.io/client-go/restmapper.
Differs: keeps nothing on disk, and does not use aggregated discovery, which old servers lack.
"""

import asyncio

from kubeling.client.served import Served
from kubeling.client.user_client import UserClient
from kubeling.machinery.errors import ApiError, NotFound
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import Resource, group_version_path

_REQUESTS_AT_ONCE = 6


class Discovery:
    def __init__(self, client: UserClient) -> None:
        self._client = client
        self._by_version: dict[str, list[Served]] = {}
        self._in_order: list[Served] = []
        self._turns = asyncio.Semaphore(_REQUESTS_AT_ONCE)

    async def named(self, name: str) -> Served | None:
        """By any name that kubectl takes. Of several, the one that the server lists first."""
        known = self._in_order or await self._known_in("v1")
        return _named(known, name) or _named(await self.everything(), name)

    async def of_kind(self, api_version: str, kind: str) -> Served | None:
        known = self._by_version.get(api_version, [])
        return _of_kind(known, kind) or _of_kind(await self._ask(api_version), kind)

    async def everything(self) -> list[Served]:
        """Asks afresh. Of a resource's versions, the preferred one comes first."""
        groups = (await self._client.read("/apis"))["groups"]
        versions = [each["groupVersion"] for group in groups for each in group["versions"]]
        answers = await asyncio.gather(self._known_in("v1"), *map(self._ask_unless_down, versions))
        self._in_order = [served for answer in answers for served in answer]
        return self._in_order

    def forget(self) -> None:
        """For when a definition has changed, and its resource may have other names or versions."""
        self._by_version, self._in_order = {}, []

    async def _known_in(self, api_version: str) -> list[Served]:
        return self._by_version.get(api_version) or await self._ask(api_version)

    async def _ask_unless_down(self, api_version: str) -> list[Served]:
        """One broken extension server must not hide all other groups."""
        try:
            return await self._ask(api_version)
        except ApiError:
            return []

    async def _ask(self, api_version: str) -> list[Served]:
        try:
            async with self._turns:
                listed = (await self._client.read(group_version_path(api_version)))["resources"]
        except NotFound:
            listed = []
        self._by_version[api_version] = _served(api_version, listed or [])
        return self._by_version[api_version]


def _served(api_version: str, listed: list[Object]) -> list[Served]:
    """A subresource is listed like a resource, under a name such as `pods/status`."""
    paths = [each["name"].partition("/") for each in listed]
    found = []
    for each in listed:
        if "/" not in (plural := each["name"]):
            resource = Resource(api_version, each["kind"], plural, each["namespaced"])
            aliases = [each.get("singularName") or plural, *(each.get("shortNames") or ())]
            below = [part for parent, _, part in paths if parent == plural and part]
            found.append(Served(resource, each["verbs"] or (), below, aliases))
    return found


def _named(candidates: list[Served], name: str) -> Served | None:
    short, _, qualifier = name.lower().partition(".")
    for served in candidates:
        resource = served.resource
        names = (resource.plural, resource.kind.lower(), *served.aliases)
        qualifiers = ("", resource.group, f"{resource.version}.{resource.group}")
        if short in names and qualifier in qualifiers:
            return served
    return None


def _of_kind(candidates: list[Served], kind: str) -> Served | None:
    return next((served for served in candidates if served.resource.kind == kind), None)
