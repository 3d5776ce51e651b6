"""A long list is written a few items at a time, so that it holds up no other request."""

from collections.abc import AsyncGenerator, Callable

import msgspec

from kubeling.apiserver.bodies import JSON, YAML
from kubeling.apiserver.presenting import Presenter
from kubeling.apiserver.replies import reply, wants_indents, wants_yaml
from kubeling.model.objects import Object
from kubeling.registry.reading import Page
from kubeling.transport.messages import HttpRequest, HttpResponse

_JSON_ITEMS, _YAML_ITEMS = 100, 5
_Write = Callable[[list[Object]], bytes]
_Chunks = AsyncGenerator[bytes, None]


def reply_with_list(http: HttpRequest, presenter: Presenter, page: Page) -> HttpResponse:
    as_yaml = wants_yaml(http)
    step = _YAML_ITEMS if as_yaml else _JSON_ITEMS
    if len(page.items) <= step:
        return reply(http, presenter.many(page))
    field = "rows" if presenter.form.as_kind == "Table" else "items"
    head = presenter.many(page._replace(items=[]))
    del head[field]

    async def chunks(opening: bytes, write: _Write, gap: bytes, end: bytes) -> _Chunks:
        for start in range(0, len(page.items), step):
            some = presenter.many(page._replace(items=page.items[start : start + step]))[field]
            yield (gap if start else opening) + write(some)
        yield end

    if as_yaml:
        from kubeling.model.encoding.yaml_text import write_yaml

        opening = f"{write_yaml(head)}{field}:\n".encode()
        return HttpResponse(200, chunks(opening, lambda v: write_yaml(v).encode(), b"", b""), YAML)
    indent = 2 if wants_indents(http) else 0

    def inside(value: Object | list[Object]) -> bytes:
        text = msgspec.json.encode(value)
        return (msgspec.json.format(text, indent=indent) if indent else text)[1:-1]

    opening = b'{%b,"%b":[' % (inside(head), field.encode())
    return HttpResponse(200, chunks(opening, inside, b",", b"]}\n"), JSON)
