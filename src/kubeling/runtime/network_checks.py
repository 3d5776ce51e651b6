"""The probes and hooks that reach a container over the network: HTTP, TCP and gRPC.

They come from the node, not from inside the pod, so a server that listens only on 127.0.0.1 in its
container fails them. Their errors are worded as Go's are, since users search for those words in
events.

Upstream: pkg/probe/http and pkg/probe/tcp.
"""

import asyncio
import os
import ssl
from functools import cache
from urllib.parse import quote, urljoin, urlsplit

from kubeling.machinery.objects import Object, text_at
from kubeling.machinery.release import Release
from kubeling.runtime.protocol import Check, CheckResult, RuntimeFailure
from kubeling.transport.client import HttpClient, Target, Unreachable

LONGEST_OUTPUT = 10 * 1024

_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)


async def check_over_network(http: HttpClient, check: Check, release: Release) -> CheckResult:
    """A refused or slow connection is a failed check. RuntimeFailure means that none was made."""
    kind = next(kind for kind in ("httpGet", "tcpSocket", "grpc") if kind in check.handler)
    action = check.handler[kind]
    host = action.get("host") or text_at(check.pod, "status", "podIP")
    port = _port_number(action["port"], check.spec)
    if not host:
        raise RuntimeFailure("ProbeError", "the pod has no address")
    if kind == "httpGet":
        return await _get(http, check, _address(host, port), release)
    if kind == "tcpSocket":
        return await _connect(host, port, check.timeout)
    from kubeling.runtime.grpc_check import ask_health

    return await ask_health(_address(host, port), action.get("service") or "", check.timeout)


def _address(host: str, port: int) -> str:
    host = quote(host, safe=":")
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _port_number(port: int | str, spec: Object) -> int:
    numbers = {each.get("name"): each["containerPort"] for each in spec.get("ports", ())}
    if isinstance(port, str) and port not in numbers:
        raise RuntimeFailure("ProbeError", f'the container has no port named "{port}"')
    return int(numbers.get(port, port))


async def _connect(host: str, port: int, seconds: float) -> CheckResult:
    try:
        async with asyncio.timeout(seconds):
            _, writer = await asyncio.open_connection(host, port)
    except (OSError, ValueError) as error:
        return CheckResult(False, _dial_error(_address(host, port), error))
    writer.transport.abort()
    return CheckResult(True)


def _dial_error(address: str, error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"dial tcp {address}: i/o timeout"
    number = getattr(error, "errno", None) or 0
    why = f"connect: {os.strerror(number).lower()}" if number > 0 else str(error)
    return f"dial tcp {address}: {why}"


async def _get(http: HttpClient, check: Check, address: str, release: Release) -> CheckResult:
    action, is_probe = check.handler["httpGet"], check.purpose.endswith("Probe")
    path = quote(action.get("path", "").removeprefix("/"), safe="/?&=%:@!$'()*+,;")
    url = f"{action['scheme'].lower()}://{address}/{path}"
    agent = "kube-probe" if is_probe else "kube-lifecycle"
    headers = _headers(action, f"{agent}/1.{release.minor}")
    http.open()
    try:
        async with asyncio.timeout(check.timeout):
            status, body = await _follow(http, url, headers)
    except TimeoutError:
        return CheckResult(False, f'Get "{url}": context deadline exceeded')
    except (Unreachable, ValueError) as error:
        cause = error.__context__
        why = _dial_error(address, cause) if isinstance(cause, OSError) else error
        return CheckResult(False, f'Get "{url}": {why}')
    if not is_probe or 200 <= status < 300:  # a hook only has to be delivered
        return CheckResult(True)
    if 300 <= status < 400:
        return CheckResult(True, f"Probe terminated redirects, Response body: {body}")
    return CheckResult(False, f"HTTP probe failed with statuscode: {status}")


def _headers(action: Object, agent: str) -> list[tuple[str, str]]:
    given = [(each["name"], each["value"]) for each in action.get("httpHeaders", ())]
    names = {name.lower() for name, _ in given}
    usual = {"User-Agent": agent, "Accept": "*/*", "Connection": "close"}
    return given + [(name, value) for name, value in usual.items() if name.lower() not in names]


async def _follow(http: HttpClient, url: str, headers: list[tuple[str, str]]) -> tuple[int, str]:
    """A redirect to another host is not followed."""
    for _ in range(_MOST_REDIRECTS):
        tls = _trusting_tls() if url.startswith("https:") else None
        async with http.stream("GET", Target(url, tls), headers) as reply:
            body = b""
            async for chunk in reply.chunks:
                if len(body := body + chunk) >= LONGEST_OUTPUT:
                    break
        location = next((v for name, v in reply.headers if name.lower() == "location"), None)
        following = urljoin(url, location) if location and reply.status in _REDIRECTS else ""
        if urlsplit(following).hostname != urlsplit(url).hostname:
            return reply.status, body[:LONGEST_OUTPUT].decode(errors="replace")
        url = following
    raise Unreachable(f"stopped after {_MOST_REDIRECTS} redirects")


@cache
def _trusting_tls() -> ssl.SSLContext:
    """As in Kubernetes: a pod's certificate does not name its address, so none is verified."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
