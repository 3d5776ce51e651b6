"""What a request asks for, read from its method and URL alone, before anything is looked up.

`GET /api/v1/namespaces/default/pods` is the verb `list` on `pods` in `default`. With a name it is
`get`, and with `?watch=1` it is `watch`. These are the verbs that roles speak of. No kind is
consulted, so a user without rights gets 403 whether or not the resource exists.

Upstream: RequestInfoFactory, in staging/src/k8s.io/apiserver/pkg/endpoints/request/requestinfo.go.
"""

from urllib.parse import unquote

from kubeling.machinery.selectors import parse_field_selector
from kubeling.machinery.users import User
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.transport.messages import HttpRequest

TOKEN_PROTOCOL = "base64url.bearer.authorization.k8s.io."
"""How a browser, which cannot set headers on a WebSocket, sends its token."""

_VERBS = {"GET": "get", "HEAD": "get", "POST": "create", "PUT": "update"}
_VERBS |= {"PATCH": "patch", "DELETE": "delete"}
_STREAMS = ("attach", "exec", "log", "portforward", "proxy")
_NAMESPACE_SUBRESOURCES = ("status", "finalize")


def is_set(http: HttpRequest, flag: str) -> bool:
    """Whether a boolean query parameter is true. As in Kubernetes, `?watch` alone is."""
    return flag in http.query and http.parameter(flag).lower() not in ("0", "false")


def optional_flag(http: HttpRequest, flag: str) -> bool | None:
    return is_set(http, flag) if flag in http.query else None


def is_stream(attributes: AuthorizationAttributes) -> bool:
    """Whether the request leads on to a node or a pod, for as long as the client likes."""
    return attributes.subresource in _STREAMS


def is_long_running(attributes: AuthorizationAttributes) -> bool:
    return attributes.verb == "watch" or attributes.subresource in _STREAMS


def api_version_of(attributes: AuthorizationAttributes) -> str:
    return f"{attributes.group}/{attributes.version}".removeprefix("/")


def parse_route(http: HttpRequest, user: User) -> tuple[AuthorizationAttributes, list[str]]:
    """Returns what to authorize, and the segments after the subresource, for a proxy."""
    path = unquote(http.path)
    parts = path.removeprefix("/").rstrip("/").split("/")
    if parts[0] == "api":
        parts.insert(1, "")  # the core group has no name
    if parts[0] not in ("api", "apis") or len(parts) < 4 or path.startswith("/apis//"):
        return AuthorizationAttributes(user, http.method.lower(), path), []
    group, version, *parts = parts[1:]
    verb, namespace = _VERBS.get(http.method, ""), ""
    if parts[0] == "watch" and len(parts) > 1 and verb == "get":
        verb, parts = "watch", parts[1:]
    if parts[0] == "namespaces" and len(parts) > 1:
        namespace = parts[1]
        if len(parts) > 2 and parts[2] not in _NAMESPACE_SUBRESOURCES:
            parts = parts[2:]
    resource, name, subresource = [*parts, "", ""][:3]
    fields = ""
    if not name and verb in ("get", "delete", "watch"):
        fields = http.parameter("fieldSelector")
        if verb == "delete":
            verb = "deletecollection"
        else:
            verb = "watch" if verb == "watch" or is_set(http, "watch") else "list"
            name = _selected_name(fields)
    target = (group, version, resource, subresource, namespace, name)
    return AuthorizationAttributes(user, verb, path, *target, fields), parts[3:]


def _selected_name(fields: str) -> str:
    """The one name that a field selector asks for. A role for that name allows such a list."""
    try:
        return dict(parse_field_selector(fields).equal).get("metadata.name", "")
    except ValueError:
        return ""  # the list itself reports it
