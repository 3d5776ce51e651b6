"""A watch as a stream of JSON lines, of protobuf frames, or of WebSocket messages.

The status 200 is sent before the first event, so a later failure, such as a revision that is too
old, comes as an event of the type ERROR. A client that asks for bookmarks gets one each minute, so
that it can resume from a recent revision even if nothing that it watches has changed.

Upstream: WatchServer, in staging/src/k8s.io/apiserver/pkg/endpoints/handlers/watch.go.
"""

import asyncio
import contextlib

import msgspec
from msgspec.structs import replace

from kubeling.apiserver.bodies import JSON, PROTOBUF
from kubeling.apiserver.call import Call
from kubeling.apiserver.handlers.options import list_options
from kubeling.apiserver.handlers.presenting import Presenter
from kubeling.apiserver.replies import Chunks, in_chunks
from kubeling.machinery.errors import ApiError, BadRequest, NotAcceptable
from kubeling.machinery.objects import Object
from kubeling.machinery.sharing import once_per_value
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.list_options import Filter, ListOptions
from kubeling.registry.rest.watching import Watch, WatchEvent
from kubeling.transport.messages import HttpResponse

DEFAULT_SECONDS = 1800
BOOKMARK_SECONDS = 60
_LONGEST_SECONDS = 10**7
_encoded = once_per_value(msgspec.json.encode, lambda text: 1 + len(text) // 16384)
"""An object is encoded once, however many watch it."""
_OPENINGS = {
    type_: b'{"type":"%b","object":' % type_.encode()
    for type_ in ("ADDED", "MODIFIED", "DELETED", "BOOKMARK")
}


def serve_watch(call: Call, request: Request, presenter: Presenter) -> HttpResponse:
    media, over_websocket = presenter.form.media, call.http.upgrade == "websocket"
    if media not in (JSON, PROTOBUF):
        raise NotAcceptable(f"only the following media types are accepted: {JSON};stream=watch")
    watch = Watch(call.registry, request, _options(call, request))
    seconds = min(call.number("timeoutSeconds") or DEFAULT_SECONDS, _LONGEST_SECONDS)
    lines = _lines(call, watch, presenter, seconds)
    if over_websocket:
        from kubeling.apiserver.streams.one_way import send_frames, send_lines

        return (send_lines if media == JSON else send_frames)(call.http, lines)
    return HttpResponse(200, lines, JSON if media == JSON else f"{media};stream=watch")


def _options(call: Call, request: Request) -> ListOptions:
    """The name in the URL is what was authorized, so no selector may widen it."""
    options, name = list_options(call), request.name
    if name and not options.fields:
        escaped = name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
        return replace(options, fields=f"metadata.name={escaped}")
    if name and ("metadata.name", name) not in Filter(request.kind, options).fields.equal:
        raise BadRequest("fieldSelector metadata.name doesn't match requested name")
    return options


class _WatchTimer:
    """Sends bookmarks and ends the watch. A client's patience runs on real time, as does this."""

    def __init__(self, watch: Watch, seconds: int) -> None:
        self._watch, self._left = watch, seconds
        self._set()

    def close(self) -> None:
        self._timer.cancel()

    def _set(self) -> None:
        pause = max(0, min(self._left, BOOKMARK_SECONDS))
        self._left -= pause
        self._timer = asyncio.get_running_loop().call_later(pause, self._fire)

    def _fire(self) -> None:
        self._watch.bookmark()
        if self._left > 0:
            self._set()
        else:
            self._watch.end()


def _plain_line(event: WatchEvent) -> bytes:
    return b"%b%b}\n" % (_OPENINGS[event.type], _encoded(event.obj))


def _written(presenter: Presenter, type_: str, obj: Object) -> bytes:
    if presenter.form.media == JSON:
        return msgspec.json.encode({"type": type_, "object": obj}) + b"\n"
    from kubeling.machinery.encoding.protobuf_writing import write_event

    return write_event(type_, obj)


async def _lines(call: Call, watch: Watch, presenter: Presenter, seconds: int) -> Chunks:
    first, is_plain = True, presenter.form.media == JSON and not presenter.reshapes
    try:
        with watch, contextlib.closing(_WatchTimer(watch, seconds)):
            while batch := await watch.next_batch():
                if faults := call.hooks.faults:
                    await faults.delay_events(call.attributes)
                presented = (
                    _written(presenter, e.type, presenter.one(e.obj, headings=first and not n))
                    for n, e in enumerate(batch)
                )
                for chunk in in_chunks(map(_plain_line, batch) if is_plain else presented):
                    yield chunk
                first = False
    except ApiError as error:
        yield _written(presenter, "ERROR", error.status)
