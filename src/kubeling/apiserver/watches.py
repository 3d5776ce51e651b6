"""A watch as a stream of JSON lines."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import replace

import msgspec

from kubeling.apiserver.call import Call
from kubeling.apiserver.options import list_options
from kubeling.apiserver.presenting import Presenter
from kubeling.model.errors import ApiError
from kubeling.registry.request import Request
from kubeling.registry.watching import Watch
from kubeling.transport.messages import HttpResponse

_DEFAULT_SECONDS = 1800
_encode_lines = msgspec.json.Encoder().encode_lines


def serve_watch(call: Call, request: Request, presenter: Presenter) -> HttpResponse:
    options = list_options(call)
    if request.name and not options.fields:
        options = replace(options, fields=f"metadata.name={request.name}")
    watch = Watch(call.registry, request, options)
    seconds = call.number("timeoutSeconds") or _DEFAULT_SECONDS
    return HttpResponse(body=_events(watch, presenter, seconds))


async def _events(watch: Watch, presenter: Presenter, seconds: int) -> AsyncGenerator[bytes, None]:
    # The client's patience is a socket time-out, so it runs on real time.
    time_out = asyncio.get_running_loop().call_later(seconds, watch.end)
    first = True
    try:
        with watch:
            while batch := await watch.next_batch():
                yield _encode_lines(
                    {"type": type_, "object": presenter.one(obj, headings=first and not index)}
                    for index, (type_, obj) in enumerate(batch)
                )
                first = False
    except ApiError as error:
        yield _encode_lines([{"type": "ERROR", "object": error.status}])
    finally:
        time_out.cancel()
