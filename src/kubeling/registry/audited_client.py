"""The components' client in a cluster that has an audit log.

The controllers, the scheduler and the kubelets do not pass the HTTP server, where the other
requests are recorded. So this client writes each call down as the request that it would be. It
takes the place of `LocalClient` only where there is a Policy, which is why auditing costs the other
clusters nothing.

Upstream: none; there, all components use HTTPS.
Differs: informers make no requests here, so the log has none of their lists and watches.
"""

import uuid
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlencode

from kubeling.client.identity import KUBELING, Identity
from kubeling.client.wire import path_of
from kubeling.machinery.errors import ApiError, internal_error
from kubeling.machinery.objects import EMPTY, Key, Object, filled, key_in
from kubeling.machinery.patch import PatchType
from kubeling.machinery.resources import NAMESPACES, Resource
from kubeling.registry.audit.record import Auditor, Origin, Record
from kubeling.registry.auth.attributes import AuthorizationAttributes, Decision
from kubeling.registry.auth.authorizer import decide
from kubeling.registry.client import LocalClient
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.registry import Registry
from kubeling.store import Fence

T = TypeVar("T", Object, list[Object])

_UNCHECKED = Decision(True, "a component in the API server's process is not held to its roles")
_current: ContextVar[Record | None] = ContextVar("audit record", default=None)
"""That of the call under way. Several tasks share one client."""


class AuditedClient(LocalClient):
    def __init__(
        self,
        auditor: Auditor,
        registry: Registry,
        identity: Identity = KUBELING,
        fence: Fence | None = None,
    ) -> None:
        super().__init__(registry, identity, fence)
        self._auditor = auditor

    def acting_as(self, identity: Identity) -> "AuditedClient":
        return AuditedClient(self._auditor, self._registry, identity, self._fence)

    async def get(self, resource: Resource, key: Key, subresource: str = "") -> Object:
        record = self._received("get", resource, key, subresource)
        return await _served(record, resource, partial(super().get, resource, key, subresource))

    async def list(
        self, resource: Resource, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> list[Object]:
        query = urlencode(filled({}, labelSelector=labels or None, fieldSelector=fields or None))
        record = self._received("list", resource, (namespace, ""), query=query)
        call = partial(super().list, resource, namespace, labels=labels, fields=fields)
        return await _served(record, resource, call)

    async def create(self, resource: Resource, obj: Object, subresource: str = "") -> Object:
        namespace, name = key_in(obj)
        key = namespace, name if subresource else ""
        record = self._received("create", resource, key, subresource)
        self._note_object(record, resource, subresource, obj)
        call = partial(super().create, resource, obj, subresource)
        return await _served(record, resource, call, code=201)

    async def update(self, resource: Resource, obj: Object, subresource: str = "") -> Object:
        record = self._received("update", resource, key_in(obj), subresource)
        self._note_object(record, resource, subresource, obj)
        return await _served(record, resource, partial(super().update, resource, obj, subresource))

    async def patch(
        self,
        resource: Resource,
        key: Key,
        patch: Any,
        patch_type: PatchType = PatchType.MERGE,
        subresource: str = "",
    ) -> Object:
        if record := self._received("patch", resource, key, subresource):
            record.note_body(patch)
        call = partial(super().patch, resource, key, patch, patch_type, subresource)
        return await _served(record, resource, call)

    async def delete(self, resource: Resource, key: Key, options: Object = EMPTY) -> Object:
        if (record := self._received("delete", resource, key)) and options:
            record.note_delete_options(options)
        return await _served(record, resource, partial(super().delete, resource, key, options))

    def _request(self, resource: Resource, key: Key, subresource: str = "") -> Request:
        request = super()._request(resource, key, subresource)
        if record := _current.get():
            request.audit_annotations = record.annotations
        return request

    def _received(
        self, verb: str, resource: Resource, key: Key, subresource: str = "", query: str = ""
    ) -> Record | None:
        namespace, name = key
        if resource == NAMESPACES:
            namespace = name  # as in a URL, a Namespace lies in itself
        path, version = path_of(resource, key, subresource), resource.api_version.rpartition("/")[2]
        target = (resource.group, version, resource.plural, subresource, namespace, name)
        asked = AuthorizationAttributes(self._identity.user, verb, path, *target)
        uri, agent = f"{path}?{query}" if query else path, f"kubeling/{self._identity.component}"
        if record := self._auditor.record(asked, Origin(str(uuid.uuid4()), uri, ["::1"], agent)):
            record.write("RequestReceived")
            decision = decide(self._registry, asked)
            record.note_decision(decision if decision.allowed else _UNCHECKED)
        return record

    def _note_object(
        self, record: Record | None, resource: Resource, subresource: str, obj: Object
    ) -> None:
        if record and (kind := self._registry.kinds.get(resource.api_version, resource.plural)):
            record.note_object(kind.body_at(subresource), obj)


async def _served(
    record: Record | None, resource: Resource, call: Callable[[], Awaitable[T]], code: int = 200
) -> T:
    """Makes the call, and writes down its outcome."""
    token = _current.set(record)
    try:
        result = await call()
    except Exception as error:
        if record:
            refusal = error if isinstance(error, ApiError) else internal_error(str(error))
            record.note_result(refusal.status, refusal.code)
            record.write("ResponseComplete" if refusal is error else "Panic")
        raise
    finally:
        _current.reset(token)
    if record:
        record.note_result(result if isinstance(result, dict) else _listed(resource, result), code)
        record.write("ResponseComplete")
    return result


def _listed(resource: Resource, items: list[Object]) -> Object:
    return resource.type_meta | {"kind": f"{resource.kind}List", "metadata": {}, "items": items}
