"""The paths of the kubelet's API, such as `/containerLogs/NAMESPACE/POD/CONTAINER`.

Its errors are plain text, as its clients expect, and not the `Status` objects of the API server.

Upstream: `InstallDefaultHandlers` and `InstallDebuggingHandlers`, in pkg/kubelet/server/server.go.
"""

from urllib.parse import unquote

import msgspec

from kubeling.client.node_agent import LogOptions, Pipes, parse_ports
from kubeling.client.summary import summary_of
from kubeling.kubelet.server.local_node import LocalNode
from kubeling.kubelet.shared.container_specs import container_spec
from kubeling.machinery.errors import ApiError, BadRequest, InternalError, NotFound
from kubeling.machinery.objects import Object, dig, name_of
from kubeling.machinery.times import parse_timestamp
from kubeling.rules.pods import is_finished
from kubeling.transport.client import Target, Unreachable
from kubeling.transport.messages import HttpRequest, HttpResponse
from kubeling.transport.proxy import forward_upgrade

_STREAMS = ("exec", "attach", "portForward")


def plain(status: int, text: str) -> HttpResponse:
    return HttpResponse(status, text.encode(), "text/plain; charset=utf-8")


def segments_of(http: HttpRequest) -> list[str]:
    return unquote(http.path).strip("/").split("/")


async def answer(node: LocalNode, http: HttpRequest) -> HttpResponse:
    """Serves a request that has already been authorized."""
    segments = segments_of(http)
    if http.method != "GET" and not (http.method == "POST" and segments[0] in _STREAMS):
        return plain(405, "405: Method Not Allowed")
    try:
        if segments[0] in _STREAMS:
            return await _stream(node, http, segments)
        return await _document(node, http, segments)
    except ApiError as error:
        return plain(error.code, error.message)


async def _document(node: LocalNode, http: HttpRequest, segments: list[str]) -> HttpResponse:
    match segments:
        case ["healthz"] | ["healthz", "ping"]:
            return plain(200, "ok")
        case ["pods"]:
            return _pod_list(node.pods())
        case ["runningpods"]:
            return _pod_list([pod for pod in node.pods() if not is_finished(pod)])
        case ["configz"]:
            return _json({"kubeletconfig": _configuration(node)})
        case ["stats", "summary"]:
            wants_volumes = http.query.get("only_cpu_and_memory") != ["true"]
            volumes = await node.kubelet.volume_statistics() if wants_volumes else {}
            usage = await node.statistics()
            return _json(summary_of(usage, node.node_object(), node.pods(), volumes))
        case ["metrics", *below]:
            from kubeling.kubelet.server import metrics

            return await metrics.serve(node, below)
        case ["containerLogs", namespace, name, container]:
            pod = node.pod((namespace, name))
            _spec_of(pod, container)  # raises if there is no such container
            chunks = await node.logs(pod, _log_options(http, container, node.clock.now()))
            return HttpResponse(body=chunks, content_type="text/plain")
    raise NotFound("404 page not found")


async def _stream(node: LocalNode, http: HttpRequest, segments: list[str]) -> HttpResponse:
    if not http.upgrade:
        raise BadRequest("Upgrade request required")
    try:
        return await forward_upgrade(http, await _target(node, http, segments), http.headers)
    except Unreachable as error:
        raise InternalError(f"cannot reach the container runtime: {error}") from None


async def _target(node: LocalNode, http: HttpRequest, segments: list[str]) -> Target:
    flags = ("input", "output", "error", "tty")
    stdin, stdout, stderr, tty = (http.parameter(flag) == "1" for flag in flags)
    match segments:
        case ["exec", namespace, name, container]:
            pipes = Pipes.asked(stdin, stdout, stderr, tty)
            command = http.query.get("command", ())
            return await node.execute(node.pod((namespace, name)), container, command, pipes)
        case ["attach", namespace, name, container]:
            pod = node.pod((namespace, name))
            pipes = Pipes.asked(stdin, stdout, stderr, _spec_of(pod, container).get("tty", False))
            return await node.attach(pod, container, pipes)
        case ["portForward", namespace, name]:
            ports = parse_ports(http.query.get("port", ()))
            return await node.forward(node.pod((namespace, name)), ports)
    raise NotFound("404 page not found")


def _spec_of(pod: Object, container: str) -> Object:
    if spec := container_spec(pod, container):
        return spec
    raise NotFound(f'container "{container}" not found in pod "{name_of(pod)}"')


def _log_options(http: HttpRequest, container: str, now: float) -> LogOptions:
    follow, previous, timestamps = (
        http.parameter(flag).lower() not in ("", "0", "false")
        for flag in ("follow", "previous", "timestamps")
    )
    try:
        tail, limit, seconds = (
            int(text) if (text := http.parameter(name)) else None
            for name in ("tailLines", "limitBytes", "sinceSeconds")
        )
        since = parse_timestamp(text) if (text := http.parameter("sinceTime")) else None
        if not all(0 <= number < 2**63 for number in filter(None, (tail, limit, seconds))):
            raise ValueError("a number is out of range")
    except ValueError as error:
        raise BadRequest(f"Unable to decode query: {error}") from None
    since = now - seconds if seconds else since
    return LogOptions(container, follow, previous, timestamps, since, tail, limit)


def _configuration(node: LocalNode) -> Object:
    machine = node.kubelet.machines[node.name]
    return {
        "enableServer": True,
        "address": machine.address,
        "port": dig(node.node_object(), "status", "daemonEndpoints", "kubeletEndpoint", "Port"),
        "authentication": {"anonymous": {"enabled": False}, "webhook": {"enabled": True}},
        "authorization": {"mode": "Webhook"},
        "podCIDR": machine.pod_cidr,
        "maxPods": int(machine.capacity["pods"]),
    }


def _pod_list(pods: list[Object]) -> HttpResponse:
    return _json({"kind": "PodList", "apiVersion": "v1", "metadata": {}, "items": pods})


def _json(document: Object) -> HttpResponse:
    return HttpResponse(body=msgspec.json.encode(document))
