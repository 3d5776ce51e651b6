"""What is known of one request, which grows as it is served, and is written at each stage.

The name of a new object is an example. It is not in the URL, so the event at `RequestReceived`
lacks it, and the later ones have it from the body.

Upstream: `AuditContext`, in staging/src/k8s.io/apiserver/pkg/audit/context.go, and the `Event` of
staging/src/k8s.io/apiserver/pkg/apis/audit/v1.
"""

import contextlib
from typing import Any, NamedTuple

import msgspec

from kubeling.clock import Clock
from kubeling.machinery.identities import user_fields
from kubeling.machinery.objects import Object, dig, text_at, updated
from kubeling.machinery.times import micro_timestamp
from kubeling.machinery.users import User
from kubeling.registry.audit.log_file import LogFile
from kubeling.registry.audit.policy import Detail, Policy, Stage
from kubeling.registry.auth.attributes import AuthorizationAttributes, Decision
from kubeling.registry.rest.kind import Kind

_PATCH_ANNOTATION = "patch.webhook.admission.k8s.io/"
"""It quotes a part of the object, so it takes the level `Request`."""


class Origin(NamedTuple):
    """How a request has come, which authorization does not ask."""

    audit_id: str
    uri: str
    source_ips: list[str]
    user_agent: str


class _ObjectReference(msgspec.Struct, rename="camel", omit_defaults=True):
    resource: str
    namespace: str = ""
    name: str = ""
    uid: str = ""
    api_group: str = ""
    api_version: str = ""
    resource_version: str = ""
    subresource: str = ""


class _Event(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    kind: str
    api_version: str
    level: str
    audit_id: str = msgspec.field(name="auditID")
    stage: str = ""
    request_uri: str = msgspec.field(name="requestURI")
    verb: str
    user: Object
    impersonated_user: Object | None = None
    source_ips: list[str] = msgspec.field(name="sourceIPs")
    user_agent: str = ""
    object_ref: _ObjectReference | None = None
    response_status: Object | None = None
    request_object: Any = None
    response_object: Any = None
    request_received_timestamp: str
    stage_timestamp: str = ""
    annotations: dict[str, str] = {}


class Auditor(NamedTuple):
    """One cluster's auditing."""

    policy: Policy
    log: LogFile
    clock: Clock

    def record(self, asked: AuthorizationAttributes, origin: Origin) -> "Record | None":
        """None if the Policy does not want the request."""
        detail = self.policy.detail_for(asked)
        return Record(self, detail, asked, origin) if detail else None


class Record:
    """Each `note_` method keeps as much as the level allows."""

    def __init__(
        self, auditor: Auditor, detail: Detail, asked: AuthorizationAttributes, origin: Origin
    ) -> None:
        self._auditor, self._detail = auditor, detail
        self.annotations: dict[str, str] = {}
        self.has_panicked = False
        """Whether the request failed through a fault of the server's own."""
        self.wants_request = detail.level != "Metadata"
        self.wants_response = detail.level == "RequestResponse"
        self._event = _Event(
            kind="Event",
            api_version="audit.k8s.io/v1",
            level=detail.level,
            audit_id=origin.audit_id,
            request_uri=origin.uri,
            verb=asked.verb,
            user=user_fields(asked.user),
            source_ips=origin.source_ips,
            user_agent=origin.user_agent,
            object_ref=_reference(asked) if asked.resource else None,
            request_received_timestamp=micro_timestamp(auditor.clock.now()),
        )

    def note_impersonation(self, user: User) -> None:
        self._event.impersonated_user = user_fields(user)

    def note_decision(self, decision: Decision) -> None:
        self.annotations["authorization.k8s.io/decision"] = (
            "allow" if decision.allowed else "forbid"
        )
        self.annotations["authorization.k8s.io/reason"] = decision.reason

    def note_object(self, kind: Kind, body: Any) -> None:
        """The body of a creation or an update. It is shown with its defaults, before admission."""
        if reference := self._event.object_ref:
            reference.name = reference.name or _text_in_metadata(body, "name")
            reference.uid = _text_in_metadata(body, "uid")
            reference.resource_version = _text_in_metadata(body, "resourceVersion")
        if self.wants_request and isinstance(body, dict):
            with contextlib.suppress(ValueError):  # the request is about to be refused for it
                decoded = kind.decode(body | kind.resource.type_meta, None)[0]
                self._event.request_object = self._shown(kind.with_defaults(decoded, None))

    def note_body(self, body: Any) -> None:
        """A patch is shown as it came, whatever that was."""
        if self.wants_request:
            self._event.request_object = body

    def note_delete_options(self, options: Object) -> None:
        self.note_body({"kind": "DeleteOptions", "apiVersion": "meta.k8s.io/v1"} | options)

    def note_result(self, result: Object, code: int) -> None:
        """The first counts: a handler that has timed out goes on, but its client had 504."""
        if self._event.response_status is not None:
            return
        is_status = result.get("kind") == "Status" and result.get("apiVersion") == "v1"
        status = updated(result, kind=None, apiVersion=None) if is_status else {}
        self._event.response_status = {"metadata": {}} | status | {"code": code}
        if self.wants_response and result:
            self._event.response_object = self._shown(result)

    def write(self, stage: Stage) -> None:
        if stage in self._detail.omitted_stages:
            return
        event = self._event
        event.stage, event.stage_timestamp = stage, event.request_received_timestamp
        if stage != "RequestReceived":
            event.stage_timestamp = micro_timestamp(self._auditor.clock.now())
            event.annotations = {
                key: value
                for key, value in sorted(self.annotations.items())
                if self.wants_request or not key.startswith(_PATCH_ANNOTATION)
            }
        self._auditor.log.append(msgspec.json.encode(event) + b"\n")

    def _shown(self, obj: Object) -> Object:
        if not self._detail.omits_managed_fields:
            return obj
        if text_at(obj, "kind").endswith("List") and isinstance(items := obj.get("items"), list):
            obj = obj | {"items": list(map(_without_managed_fields, items))}
        shown: Object = _without_managed_fields(obj)
        return shown


def _reference(asked: AuthorizationAttributes) -> _ObjectReference:
    return _ObjectReference(
        asked.resource,
        asked.namespace,
        asked.name,
        api_group=asked.group,
        api_version=asked.version,
        subresource=asked.subresource,
    )


def _text_in_metadata(body: Any, name: str) -> str:
    """The body has not been checked yet, and may be anything."""
    value = dig(body, "metadata", name)
    return value if isinstance(value, str) else ""


def _without_managed_fields(obj: Any) -> Any:
    if not dig(obj, "metadata", "managedFields"):
        return obj
    return obj | {"metadata": updated(obj["metadata"], managedFields=None)}
