"""A node that is not in this process, asked through its kubelet's API: ours, or Kubernetes' own.

The Node's status says where its kubelet listens. The API server proves who it is with a client
certificate, and checks the kubelet's in turn if the node has one from the cluster's authority.

Upstream: `NodeConnectionInfoGetter`, in pkg/kubelet/client.
"""

import asyncio
import ssl
from collections.abc import AsyncGenerator, Sequence
from functools import cached_property
from urllib.parse import quote, urlencode

import msgspec

from kubeling.client.node_agent import LogOptions, Pipes
from kubeling.client.summary import statistics_from
from kubeling.machinery.errors import ApiError, ServiceUnavailable
from kubeling.machinery.identities import CERTIFIED_NODE, kubelet_server_name
from kubeling.machinery.objects import Object, annotations_of, dig, key_of, name_of
from kubeling.machinery.times import micro_timestamp
from kubeling.machinery.users import MASTERS
from kubeling.pki.authority import Authority
from kubeling.rules.usage import Statistics
from kubeling.transport.client import HttpClient, Target, Unreachable
from kubeling.transport.messages import HttpRequest, HttpResponse
from kubeling.transport.proxy import forward
from kubeling.transport.tls import client_context

_ADDRESS_TYPES = ("InternalIP", "ExternalIP", "InternalDNS", "ExternalDNS", "Hostname")
_WAIT_SECONDS, _STATISTICS_SECONDS = 30, 10
_REASONS = {400: "BadRequest", 401: "Unauthorized", 403: "Forbidden", 404: "NotFound"}


class Kubelets:
    """The connections and the client certificate with which the API server reaches all kubelets."""

    def __init__(self, http: HttpClient, authority: Authority) -> None:
        self.http = http
        self._authority = authority

    def agent_for(self, node: Object) -> "HttpsAgent | None":
        """None for a node that does not say where its kubelet is."""
        port = dig(node, "status", "daemonEndpoints", "kubeletEndpoint", "Port")
        addresses = dig(node, "status", "addresses", default=())
        hosts = [a["address"] for type_ in _ADDRESS_TYPES for a in addresses if a["type"] == type_]
        if not (port and hosts):
            return None
        host = quote(hosts[0], safe=":")
        return HttpsAgent(self, node, f"https://{f'[{host}]' if ':' in host else host}:{port}")

    @cached_property
    def verifying(self) -> ssl.SSLContext:
        return client_context(self._authority.credential.certificate, self._identity)

    @cached_property
    def trusting(self) -> ssl.SSLContext:
        return client_context(None, self._identity)

    @cached_property
    def _identity(self) -> bytes:
        return self._authority.issue_own("kube-apiserver-kubelet-client", [MASTERS]).pem


class HttpsAgent:
    def __init__(self, kubelets: Kubelets, node: Object, origin: str) -> None:
        self._kubelets = kubelets
        self._node = node
        self._origin = origin

    async def logs(self, pod: Object, options: LogOptions) -> AsyncGenerator[bytes, None]:
        flags = ("follow", "previous", "timestamps")
        query: dict[str, object] = {flag: "true" for flag in flags if getattr(options, flag)}
        query |= {"tailLines": options.tail_lines, "limitBytes": options.limit_bytes}
        query["sinceTime"] = options.since and micro_timestamp(max(1, options.since))
        url = self._url("containerLogs", *key_of(pod), options.container, **query)
        chunks = self._chunks(self._target(url, options.any_certificate))
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                await anext(chunks)
        except (Unreachable, TimeoutError) as error:
            raise self._unreachable(error) from None
        return chunks

    async def statistics(self) -> Statistics:
        target = self._target(self._url("stats", "summary", only_cpu_and_memory="true"))
        http = self._kubelets.http
        try:
            code, body = await http.fetch("GET", target, [], seconds=_STATISTICS_SECONDS)
            if code != 200:
                raise _refusal(code, body)
            return statistics_from(msgspec.json.decode(body))
        except (Unreachable, LookupError, TypeError, ValueError) as error:
            raise self._unreachable(error) from None

    async def execute(
        self, pod: Object, container: str, command: Sequence[str], pipes: Pipes
    ) -> Target:
        query = _flags(pipes) | {"command": list(command)}
        return self._target(self._url("exec", *key_of(pod), container, **query))

    async def attach(self, pod: Object, container: str, pipes: Pipes) -> Target:
        return self._target(self._url("attach", *key_of(pod), container, **_flags(pipes)))

    async def forward(self, pod: Object, ports: Sequence[int]) -> Target:
        listed = ",".join(map(str, ports)) or None
        return self._target(self._url("portForward", *key_of(pod), port=listed))

    async def serve(self, http: HttpRequest) -> HttpResponse:
        url = f"{self._origin}{http.path}{'?' if http.raw_query else ''}{http.raw_query}"
        try:
            return await forward(self._kubelets.http, http, self._target(url), http.headers)
        except Unreachable as error:
            raise self._unreachable(error) from None

    async def _chunks(self, target: Target) -> AsyncGenerator[bytes, None]:
        """The first is empty, and comes as soon as the kubelet has agreed."""
        async with self._kubelets.http.stream("GET", target, []) as reply:
            if reply.status != 200:
                raise _refusal(reply.status, await anext(reply.chunks, b""))
            yield b""
            async for chunk in reply.chunks:
                yield chunk

    def _url(self, *segments: str, **query: object) -> str:
        given = urlencode({k: v for k, v in query.items() if v is not None}, doseq=True)
        return f"{self._origin}/{'/'.join(quote(s, safe='') for s in segments)}?{given}"

    def _target(self, url: str, any_certificate: bool = False) -> Target:
        """Kubernetes' kubelet signs its own certificate, so there is nothing to check it by."""
        if any_certificate or CERTIFIED_NODE not in annotations_of(self._node):
            return Target(url, self._kubelets.trusting)
        return Target(url, self._kubelets.verifying, kubelet_server_name(name_of(self._node)))

    def _unreachable(self, error: Exception) -> ServiceUnavailable:
        kubelet = f'the kubelet of node "{name_of(self._node)}" at {self._origin}'
        return ServiceUnavailable(f"cannot ask {kubelet}: {str(error) or type(error).__name__}")


def _flags(pipes: Pipes) -> dict[str, object]:
    return {n: 1 for n, on in zip(("input", "output", "error", "tty"), pipes, strict=True) if on}


def _refusal(code: int, body: bytes) -> ApiError:
    message = body.decode(errors="replace").strip()
    reason = _REASONS.get(code, "InternalError")
    return ApiError.from_status({"code": code, "reason": reason, "message": message})
