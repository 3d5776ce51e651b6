"""Which extension server serves an API group, and how the API server proves itself to it.

Upstream: proxyHandler, in staging/src/k8s.io/kube-aggregator/pkg/apiserver/handler_proxy.go.
"""

import ssl
from collections.abc import Iterator, Mapping
from functools import lru_cache
from urllib.parse import quote, urlencode

import msgspec

from kubeling.client.wire import refusal_in
from kubeling.machinery.conditions import condition_holds, conditions_of, find_condition
from kubeling.machinery.errors import ServiceUnavailable
from kubeling.machinery.objects import Object, text_at
from kubeling.machinery.resources import API_SERVICES, Resource
from kubeling.machinery.users import LOOPBACK, User
from kubeling.pki.authority import Authority
from kubeling.registry.auth.authentication import FRONT_PROXY
from kubeling.registry.kinds.apiregistration.local import service_name
from kubeling.registry.rest.outbound import service_origin, trusting
from kubeling.registry.rest.registry import Registry
from kubeling.rules.pretence import SWITCH
from kubeling.transport.client import Target, Unreachable
from kubeling.transport.tls import load_identity, unverified_context

PRETENDED = "Pretended"
"""The reason why an APIService is available, if `--pretend` stands in for its server."""

_READ_SECONDS = 30


def api_version_of(spec: Object) -> str:
    """The API version that an APIService's spec names."""
    return f"{spec.get('group', '')}/{spec['version']}".removeprefix("/")


def is_delegated(service: Object) -> bool:
    """Whether an APIService leads to an extension server.

    The core group and the APIServices themselves always stay here, so that a mistake can be undone.
    """
    spec = service["spec"]
    return "service" in spec and spec.get("group", "") not in ("", API_SERVICES.group)


def is_pretended(service: Object) -> bool:
    """Whether its server is simulated and stood in for. What is served here then stays here."""
    return text_at(find_condition(conditions_of(service), "Available"), "reason") == PRETENDED


def advice_on(service: Object) -> str:
    """What to tell a client, if the APIService is unavailable only because its pod is simulated."""
    message = text_at(find_condition(conditions_of(service), "Available"), "message")
    if SWITCH not in message:
        return ""
    subject = f"APIService {service['metadata']['name']}"
    return f"{subject} leads to a simulated pod; to stand in for it, use {SWITCH}"


def check_available(service: Object) -> None:
    """Raises the 503 that a request gets while the extension server is down."""
    if not condition_holds(service, "Available"):
        words, advice = "the server is currently unable to handle the request", advice_on(service)
        raise ServiceUnavailable(f"{words} ({advice})" if advice else words)


def delegate_of(registry: Registry, api_version: str) -> Object | None:
    """The APIService that hands this version of a group to an extension server."""
    service = registry.table(API_SERVICES).get(("", service_name(api_version)))
    return service if service and is_delegated(service) and not is_pretended(service) else None


def extension_target(registry: Registry, service: Object, path: str) -> Target:
    """Where and how to ask for a percent-encoded path, with any query. Raises Unreachable."""
    spec = service["spec"]
    reference, verify = spec["service"], not spec.get("insecureSkipTLSVerify")
    return Target(
        f"https://{service_origin(registry, reference)}{path}",
        _context(registry.keys.authority, spec.get("caBundle"), verify),
        f"{reference['name']}.{reference['namespace']}.svc",
    )


async def read_delegated(
    registry: Registry,
    service: Object,
    path: str,
    parameters: Mapping[str, str],
    user: User = LOOPBACK,
) -> Object:
    """Sends a GET to the extension server, by default in the API server's own name."""
    check_available(service)
    query = urlencode({name: value for name, value in parameters.items() if value})
    headers = [*identity_headers(user), ("Accept", "application/json")]
    try:
        target = extension_target(registry, service, f"{path}?{query}")
        code, body = await registry.http.fetch("GET", target, headers, seconds=_READ_SECONDS)
        if code >= 300:
            raise refusal_in(code, body)
        return msgspec.json.decode(body, type=dict)
    except (Unreachable, ValueError, RecursionError) as error:
        raise ServiceUnavailable(f"error trying to reach service: {error}") from None


def identity_headers(user: User) -> Iterator[tuple[str, str]]:
    """The headers that tell an extension server whose request this is."""
    yield "X-Remote-User", user.name
    if user.uid:
        yield "X-Remote-Uid", user.uid
    yield from (("X-Remote-Group", group) for group in user.groups)
    for key, values in user.extra.items():
        yield from ((f"X-Remote-Extra-{quote(key, safe='')}", value) for value in values)


@lru_cache(maxsize=32)
def _context(authority: Authority, ca_bundle: str | None, verify: bool) -> ssl.SSLContext:
    # A context of its own: the cached one is for webhooks, which must not be shown this identity.
    context = trusting.__wrapped__(ca_bundle) if verify else unverified_context()
    load_identity(context, authority.issue_own(FRONT_PROXY).pem)
    return context


def extension_resources(registry: Registry) -> list[Resource]:
    """The resources of available extension servers that can be listed, watched and deleted."""
    return [
        Resource(api_version, each["kind"], each["name"], each["namespaced"])
        for api_version, listed in sorted(registry.extension_resources.items())
        if available_delegate(registry, api_version)
        for each in listed
        if {"list", "watch", "delete"} <= set(each["verbs"] or ()) and "/" not in each["name"]
    ]


def available_delegate(registry: Registry, api_version: str) -> Object | None:
    """As `delegate_of`, but only while that server is available."""
    service = delegate_of(registry, api_version)
    return service if service and condition_holds(service, "Available") else None
