"""A pod's log. The API server keeps none: it asks the pod's kubelet, and streams the answer on.

Upstream: LogREST, in pkg/registry/core/pod/rest/log.go.
"""

from kubeling.apiserver.call import Call
from kubeling.apiserver.connections import agent_of, container_named
from kubeling.apiserver.routes import is_set
from kubeling.client.node_agent import LogOptions
from kubeling.machinery import errors
from kubeling.machinery.objects import Object, name_of
from kubeling.machinery.resources import Resource
from kubeling.machinery.times import parse_timestamp
from kubeling.registry.rest import reading
from kubeling.registry.rest.kind import Request
from kubeling.registry.validation.checks import Field
from kubeling.rules.pods import node_of
from kubeling.transport.messages import HttpResponse

_OPTIONS = Resource("v1", "PodLogOptions", "")


async def serve_log(call: Call, request: Request) -> HttpResponse:
    pod = await reading.get(call.registry, request)
    options = _options(call, pod)
    if not node_of(pod):
        return HttpResponse(204, content_type="text/plain")
    chunks = await agent_of(call, node_of(pod)).logs(pod, options)
    if call.http.upgrade == "websocket":
        from kubeling.apiserver.streams.one_way import send_bytes

        return send_bytes(call.http, chunks)
    return HttpResponse(body=chunks, content_type="text/plain")


def _options(call: Call, pod: Object) -> LogOptions:
    http = call.http
    numbers = {name: call.number(name) for name in ("tailLines", "limitBytes", "sinceSeconds")}
    given = Field(numbers)
    given["tailLines"].at_least(0)
    given["limitBytes"].positive()
    seconds = given["sinceSeconds"].positive()
    since = call.registry.clock.now() - seconds.value if seconds else None
    if text := http.parameter("sinceTime"):
        seconds.absent("at most one of `sinceTime` or `sinceSeconds` may be specified")
        try:
            since = parse_timestamp(text)
        except ValueError as error:
            raise errors.BadRequest(str(error)) from None
    if given.found:
        raise errors.invalid(_OPTIONS, name_of(pod), given.found)
    return LogOptions(
        container_named(pod, http.parameter("container")),
        follow=is_set(http, "follow"),
        previous=is_set(http, "previous"),
        timestamps=is_set(http, "timestamps"),
        since=since,
        tail_lines=numbers["tailLines"],
        limit_bytes=numbers["limitBytes"],
        any_certificate=is_set(http, "insecureSkipTLSVerifyBackend"),
    )
