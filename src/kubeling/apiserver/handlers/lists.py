"""A long list is written a few items at a time, so that it holds up no other request.

The text around the items is written once, and each batch is shaped, encoded and sent in between.
A short list takes the plain way, as one piece.
"""

from collections.abc import Callable
from itertools import accumulate

import msgspec

from kubeling.apiserver.bodies import JSON, YAML
from kubeling.apiserver.handlers.presenting import Presenter
from kubeling.apiserver.replies import Chunks, in_chunks, reply, wants_indents, wants_yaml
from kubeling.clock.turns import drained
from kubeling.machinery.objects import Object
from kubeling.registry.rest.reading import Page
from kubeling.transport.messages import HttpRequest, HttpResponse

_JSON_ITEMS, _YAML_ITEMS = 100, 5
_WHOLE_BYTES = 2**20
_Write = Callable[[Object], bytes]


def reply_with_list(http: HttpRequest, presenter: Presenter, page: Page) -> HttpResponse:
    """Writes a page as JSON or YAML. A long one is emptied as it is sent."""
    as_yaml = wants_yaml(http)
    step = _YAML_ITEMS if as_yaml else _JSON_ITEMS
    if len(page.items) <= step and not _is_heavy(page.items):
        return reply(http, presenter.many(page))
    field = "rows" if presenter.form.as_kind == "Table" else "items"
    head = presenter.many(page._replace(items=[]))
    del head[field]

    async def chunks(lead: bytes, write: _Write, gap: bytes, end: bytes) -> Chunks:
        for items in drained(page.items, step):
            some = presenter.many(page._replace(items=items))[field]
            for chunk in in_chunks(map(write, some), gap):
                chunk, lead = lead + chunk, gap  # the opening comes before the first chunk only
                yield chunk
        yield end

    if as_yaml:
        from kubeling.machinery.encoding.yaml_text import write_yaml

        opening = f"{write_yaml(head)}{field}:\n".encode()
        entries = chunks(opening, lambda item: write_yaml([item]).encode(), b"", b"")
        return HttpResponse(200, entries, YAML)

    def indented(value: Object) -> bytes:
        return msgspec.json.format(msgspec.json.encode(value), indent=2)

    encode: _Write = indented if wants_indents(http) else msgspec.json.encode
    opening = b'{%b,"%b":[' % (encode(head)[1:-1], field.encode())
    return HttpResponse(200, chunks(opening, encode, b",", b"]}\n"), JSON)


def _is_heavy(items: list[Object]) -> bool:
    sizes = (len(msgspec.json.encode(item)) for item in items)
    return any(total > _WHOLE_BYTES for total in accumulate(sizes))
