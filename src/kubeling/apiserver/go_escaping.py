"""Spells a JSON reply as Go does, for the one kind whose spelling a client can tell.

Go writes `<`, `>` and `&` as escapes, so that its JSON is safe inside HTML. `kubectl rollout undo`
compares the bytes of a ControllerRevision's `data` with its own encoding of the template, and would
otherwise miss that they are the same.

Upstream: `Marshal`, in Go's encoding/json.
Differs: other kinds are not escaped, which would take a pass over every reply.
"""

import contextlib

from kubeling.apiserver.bodies import JSON
from kubeling.apiserver.replies import Chunks
from kubeling.machinery.encoding.json_text import escaped_like_go
from kubeling.transport.messages import HttpResponse


def spelt_like_go(response: HttpResponse) -> HttpResponse:
    if response.content_type == JSON:
        body = response.body
        response.body = escaped_like_go(body) if isinstance(body, bytes) else _escaped_chunks(body)
    return response


async def _escaped_chunks(chunks: Chunks) -> Chunks:
    """A chunk ends between two objects, and so never inside a character."""
    async with contextlib.aclosing(chunks):
        async for chunk in chunks:
            yield escaped_like_go(chunk)
