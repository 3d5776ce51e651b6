"""The client of a component that runs apart from the API server, be that ours or Kubernetes'.

Most of it turns a verb into a request. `keep_filled` is the loop behind every informer: list, then
watch from the list's revision. A watch that breaks is resumed from the last revision seen, so no
change is missed. If the server has forgotten that revision, it answers 410, and the loop lists
again. Bookmarks keep the revision fresh while nothing changes.

Upstream: `RESTClient`, in staging/src/k8s.io/client-go/rest, and `Reflector`, in
staging/src/k8s.io/client-go/tools/cache.
Differs: a watch that fails is tried again every half second, with no back-off, and requests are not
rate-limited.
"""

import asyncio
import builtins
import logging
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode

import msgspec

from kubeling.client.identity import KUBELING, Identity
from kubeling.client.protocol import Sink
from kubeling.client.wire import path_of, refusal_in
from kubeling.machinery.encoding.json_text import escaped_like_go
from kubeling.machinery.errors import ApiError, Expired, NotFound, ServiceUnavailable
from kubeling.machinery.objects import EMPTY, Key, Object, key_in, revision_of
from kubeling.machinery.patch import PatchType
from kubeling.machinery.resources import Resource, group_version_path
from kubeling.machinery.sharing import share_parts
from kubeling.transport.client import HttpClient, Target, Unreachable

_JSON = "application/json"
_WAIT_SECONDS, _WATCH_SECONDS, _RECONNECT_SECONDS = 60, 300, 0.5
_PAGE = 500
_log = logging.getLogger(__name__)


class WatchScope(NamedTuple):
    """Which objects to follow: those of a namespace, or all, that match a field selector."""

    resource: Resource
    namespace: str = ""
    fields: str = ""


class HttpsClient:
    def __init__(
        self, http: HttpClient, url: str, tls: ssl.SSLContext | None, identity: Identity = KUBELING
    ) -> None:
        self._http = http
        self._url = url
        self._tls = tls
        self._identity = identity
        self._write_options = {"fieldManager": identity.field_manager}

    def acting_as(self, identity: Identity) -> "HttpsClient":
        return HttpsClient(self._http, self._url, self._tls, identity)

    async def resources(self) -> builtins.list[Resource]:
        groups = (await self._call("GET", "/apis"))["groups"]
        # Its Events are those of the core group under another name.
        groups = [group for group in groups if group["name"] != "events.k8s.io"]
        versions = ["v1", *(each["groupVersion"] for group in groups for each in group["versions"])]
        served = await asyncio.gather(*map(self._resources_in, versions))
        return [resource for in_version in served for resource in in_version]

    async def get(self, resource: Resource, key: Key, subresource: str = "") -> Object:
        return await self._call("GET", path_of(resource, key, subresource))

    async def list(
        self, resource: Resource, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> builtins.list[Object]:
        selectors = {"labelSelector": labels, "fieldSelector": fields}
        objects, _ = await self._list(resource, namespace, **selectors)
        return objects

    async def query(
        self, resource: Resource, key: Key, subresource: str, parameters: Mapping[str, str]
    ) -> Object:
        return await self._call("GET", path_of(resource, key, subresource), **parameters)

    async def create(self, resource: Resource, obj: Object, subresource: str = "") -> Object:
        namespace, name = key_in(obj)
        path = path_of(resource, (namespace, name if subresource else ""), subresource)
        return await self._write("POST", path, obj if subresource else resource.type_meta | obj)

    async def update(self, resource: Resource, obj: Object, subresource: str = "") -> Object:
        return await self._write("PUT", path_of(resource, key_in(obj), subresource), obj)

    async def patch(
        self,
        resource: Resource,
        key: Key,
        patch: Any,
        patch_type: PatchType = PatchType.MERGE,
        subresource: str = "",
    ) -> Object:
        path = path_of(resource, key, subresource)
        if patch_type is PatchType.APPLY:
            return await self._write("PATCH", path, patch, patch_type, force="true")
        return await self._write("PATCH", path, patch, patch_type)

    async def delete(self, resource: Resource, key: Key, options: Object = EMPTY) -> Object:
        return await self._call("DELETE", path_of(resource, key), options)

    async def post(self, path: str) -> Object:
        """Posts to a path that names no resource."""
        return await self._call("POST", path)

    async def follow(self, resource: Resource, sink: Sink) -> Callable[[], None]:
        return await self.follow_some(WatchScope(resource), sink)

    async def follow_some(self, which: WatchScope, sink: Sink) -> Callable[[], None]:
        """As `follow`, for only the objects within a scope."""
        return self._keep_filling(which, sink, await self._fill(which, sink))

    def _keep_filling(
        self, which: WatchScope, sink: Sink, revision: int | None
    ) -> Callable[[], None]:
        task = asyncio.create_task(self.keep_filled(which, sink, revision))

        def stop() -> None:
            task.cancel()

        return stop

    async def _resources_in(self, api_version: str) -> builtins.list[Resource]:
        try:
            listed = (await self._call("GET", group_version_path(api_version)))["resources"]
        except (NotFound, ServiceUnavailable):
            if "." not in api_version:
                raise
            return []  # a group that has just gone, or whose extension server is down
        return [
            Resource(api_version, each["kind"], each["name"], each["namespaced"])
            for each in listed
            if {"list", "watch", "delete"} <= set(each["verbs"]) and "/" not in each["name"]
        ]

    async def _fill(self, which: WatchScope, sink: Sink) -> int:
        resource, namespace, fields = which
        objects, revision = await self._list(resource, namespace, fieldSelector=fields)
        sink.replace(objects, revision)
        return revision

    async def keep_filled(self, which: WatchScope, sink: Sink, revision: int | None = None) -> None:
        """Watches from the revision, and lists anew once the server no longer has it."""
        last_error = ""
        while True:
            try:
                revision = revision or await self._fill(which, sink)
                async for type_, obj in self._events(which, revision):
                    if type_ != "BOOKMARK":
                        sink.apply(share_parts(obj), type_ == "DELETED")
                    revision = revision_of(obj)
                    last_error = ""
            except Expired:
                revision = None
            except (ApiError, Unreachable, TimeoutError) as error:
                if str(error) != last_error:  # an outage is logged once
                    _log.info("will watch %s again: %s", which.resource.qualified, error)
                last_error = str(error)
                await asyncio.sleep(_RECONNECT_SECONDS)

    async def _events(self, which: WatchScope, revision: int) -> AsyncIterator[tuple[str, Object]]:
        query = {"resourceVersion": revision, "timeoutSeconds": _WATCH_SECONDS}
        path = path_of(which.resource, (which.namespace, ""))
        query |= {"watch": 1, "allowWatchBookmarks": 1}
        target = self._target(path, fieldSelector=which.fields, **query)
        async with self._http.stream("GET", target, [("Accept", _JSON)]) as reply:
            if reply.status != 200:
                raise refusal_in(reply.status, b"".join([chunk async for chunk in reply.chunks]))
            rest = b""
            while chunk := await _next_chunk(reply.chunks):
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(msgspec.json.decode, lines):
                    if event["type"] == "ERROR":
                        raise ApiError.from_status(event["object"])
                    yield event["type"], event["object"]

    async def _list(
        self, resource: Resource, namespace: str, **query: object
    ) -> tuple[builtins.list[Object], int]:
        objects = []
        while True:
            page = await self._call("GET", path_of(resource, (namespace, "")), limit=_PAGE, **query)
            objects += [share_parts(resource.type_meta | item) for item in page["items"] or ()]
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                # An API that stores nothing, such as that of metrics, has no revisions.
                return objects, int(page["metadata"].get("resourceVersion") or 0)

    async def _write(
        self, method: str, path: str, body: Any, media: str = _JSON, /, **query: object
    ) -> Object:
        return await self._call(method, path, body, media, **self._write_options, **query)

    async def _call(
        self, method: str, path: str, body: Any = None, media: str = _JSON, /, **query: object
    ) -> Object:
        answer = await self._fetch(method, path, body, media, **query)
        return share_parts(msgspec.json.decode(answer))

    async def _fetch(
        self, method: str, path: str, body: Any = None, media: str = _JSON, /, **query: object
    ) -> bytes:
        headers = [("Accept", _JSON), ("Content-Type", str(media))]
        headers.append(("User-Agent", f"kubeling/{self._identity.component}"))
        content = b"" if body is None else escaped_like_go(msgspec.json.encode(body))
        request = method, self._target(path, **query), headers, content
        try:
            code, answer = await self._http.fetch(*request, seconds=_WAIT_SECONDS)
        except Unreachable as error:
            raise ServiceUnavailable(f"cannot reach {self._url or path}: {error}") from None
        if code >= 300:
            raise refusal_in(code, answer)
        return answer

    def _target(self, path: str, **query: object) -> Target:
        given = urlencode({name: value for name, value in query.items() if value})
        return Target(f"{self._url}{path}?{given}", self._tls)


async def _next_chunk(chunks: AsyncIterator[bytes]) -> bytes:
    """Empty at the end. A server that is silent long past the watch's end counts as lost."""
    async with asyncio.timeout(2 * _WATCH_SECONDS):
        return await anext(chunks, b"")
