"""A watch as a stream of JSON lines, or of WebSocket messages."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterable
from dataclasses import replace

import msgspec

from kubeling.apiserver.bodies import JSON, PROTOBUF
from kubeling.apiserver.call import Call
from kubeling.apiserver.options import list_options
from kubeling.apiserver.presenting import Presenter
from kubeling.model.errors import ApiError, BadRequest, NotAcceptable
from kubeling.model.objects import Object
from kubeling.model.sharing import once_per_value
from kubeling.registry.list_options import Filter, ListOptions
from kubeling.registry.request import Request
from kubeling.registry.watching import Watch, WatchEvent
from kubeling.transport.messages import HttpResponse

DEFAULT_SECONDS = 1800
BOOKMARK_SECONDS = 60
_LONGEST_SECONDS = 10**7
_encoded = once_per_value(msgspec.json.encode, lambda text: 1 + len(text) // 16384)
"""Once for all who watch."""
_encode_lines = msgspec.json.Encoder().encode_lines
_OPENINGS = {
    type_: b'{"type":"%b","object":' % type_.encode()
    for type_ in ("ADDED", "MODIFIED", "DELETED", "BOOKMARK")
}


def serve_watch(call: Call, request: Request, presenter: Presenter) -> HttpResponse:
    media, over_websocket = presenter.form.media, call.http.upgrade == "websocket"
    if media != JSON and (media != PROTOBUF or over_websocket):
        raise NotAcceptable(f"only the following media types are accepted: {JSON};stream=watch")
    watch = Watch(call.registry, request, _options(call, request))
    seconds = min(call.number("timeoutSeconds") or DEFAULT_SECONDS, _LONGEST_SECONDS)
    lines = _lines(watch, presenter, seconds)
    if over_websocket:
        from kubeling.apiserver.streams.one_way import send_lines

        return send_lines(call.http, lines)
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


class _Pacer:
    """Sends bookmarks and ends the watch. A client's patience runs on real time, as does this."""

    def __init__(self, watch: Watch, seconds: int) -> None:
        self._watch, self._left = watch, seconds
        self._set()

    def close(self) -> None:
        self._timer.cancel()

    def _set(self) -> None:
        pause = max(0, min(self._left, BOOKMARK_SECONDS))
        self._left -= pause
        self._timer = asyncio.get_running_loop().call_later(pause, self._ring)

    def _ring(self) -> None:
        self._watch.bookmark()
        if self._left > 0:
            self._set()
        else:
            self._watch.end()


def _as_they_are(batch: list[WatchEvent]) -> bytes:
    parts: list[bytes] = []
    for event in batch:
        parts += _OPENINGS[event.type], _encoded(event.obj), b"}\n"
    return b"".join(parts)


def _encode_frames(events: Iterable[Object]) -> bytes:
    from kubeling.model.encoding.protobuf_writing import write_event

    return b"".join(write_event(event["type"], event["object"]) for event in events)


async def _lines(watch: Watch, presenter: Presenter, seconds: int) -> AsyncGenerator[bytes, None]:
    as_json = presenter.form.media == JSON
    first, is_plain = True, as_json and not presenter.reshapes
    encode = _encode_lines if as_json else _encode_frames
    try:
        with watch, contextlib.closing(_Pacer(watch, seconds)):
            while batch := await watch.next_batch():
                presented = (
                    {"type": each.type, "object": presenter.one(each.obj, headings=first and not n)}
                    for n, each in enumerate(batch)
                )
                yield _as_they_are(batch) if is_plain else encode(presented)
                first = False
    except ApiError as error:
        yield encode([{"type": "ERROR", "object": error.status}])
