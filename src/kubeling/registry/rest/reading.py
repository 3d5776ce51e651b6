"""Get and list, with selectors and with pages that all show one revision.

A client lists 10,000 pods in pages of 500, and then watches from the list's `resourceVersion`. It
would miss a change if each page showed the moment of its own request. So the continue token holds
the revision of the first page and the last key sent, and later pages are read as of that revision.
Once the watch cache has forgotten that revision, the answer is 410 Gone.

A long list gives way to other work between batches, which reading at one revision makes safe.

Upstream: Store.Get and Store.List, in staging/src/k8s.io/apiserver/pkg/registry/generic/registry,
and the token in staging/src/k8s.io/apiserver/pkg/storage/continue.go.
"""

import asyncio
import base64
import sys
from typing import NamedTuple

import msgspec

from kubeling.machinery import errors
from kubeling.machinery.objects import Key, Object, key_of
from kubeling.registry.rest.kind import Request, View
from kubeling.registry.rest.list_options import Filter, ListOptions
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.special_kinds import DerivedKind
from kubeling.store import Compacted
from kubeling.store.watch_cache import Table

TOKEN_SECONDS = 300
"""How long after its first page a list can be continued."""
_FILTERED_AT_ONCE, _SCANNED_AT_ONCE = 2000, 20_000


class Page(NamedTuple):
    """A list, or a part of one that `continue_token` leads on from."""

    items: list[Object]
    revision: int
    continue_token: str = ""
    remaining: int | None = None


class _Position(NamedTuple):
    """Where a page begins. A continue token is one of these."""

    revision: int
    """0 for whichever is the latest."""
    after: Key | None = None
    began: int = 0
    remaining: int | None = None
    """Carried along, so that only the first page has to count."""

    @property
    def token(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode(self)).decode().rstrip("=")


class _ExpiredToken(errors.Expired):
    """Carries a new token, for a client that would rather go on inconsistently than start again."""

    def __init__(self, after: Key) -> None:
        super().__init__(
            "The provided continue parameter is too old to display a consistent list result. "
            "Start a new list without it, or go on with the token in this response, whose pages "
            "will also show what has changed since the first."
        )
        self._fresh = _Position(0, after).token

    @property
    def status(self) -> Object:
        return super().status | {"metadata": {"continue": self._fresh}}


async def get(registry: Registry, request: Request) -> Object:
    """The object that the request names, or its view through a subresource such as `scale`."""
    if isinstance(kind := request.kind, DerivedKind):
        source = await registry.load(registry.request(kind.source, *request.key))
        if source and (derived := await kind.derive(registry, [source])):
            return derived[0]
        raise errors.not_found(request.resource, request.name)
    obj = await registry.existing(request)
    view = request.kind.subresource.get(request.subresource)
    if not isinstance(view, View):
        return obj
    view.check_readable(obj)
    return view.show(obj)


async def list_objects(registry: Registry, request: Request, options: ListOptions) -> Page:
    """One page of the objects that match the selectors, in the order of their keys."""
    if isinstance(kind := request.kind, DerivedKind):
        of_sources = registry.request(kind.source, request.namespace)
        page = await list_objects(registry, of_sources, options)
        return page._replace(items=await kind.derive(registry, page.items), remaining=None)
    options.check(watching=False)
    wanted = Filter(kind, options)
    await registry.catch_up()
    start = _position(registry, options)
    # Kubernetes answers for version 0 from a cache that knows no pages.
    paged = options.limit > 0 and (options.resource_version != "0" or start.after)
    limit = options.limit if paged else sys.maxsize - 1
    # Without a selector only the first page, which counts what remains, needs to see them all.
    counted = start.remaining or 0
    knows_count = not wanted and counted > limit
    enough = limit + 1 if knows_count else sys.maxsize
    objects = await _candidates(registry, request, wanted, start, enough)
    if wanted.after_conversion:
        converted = await kind.from_storage(await _selected(objects, wanted, sys.maxsize))
        objects = list(filter(wanted.has_fields, converted))
    elif wanted:
        objects = await _selected(objects, wanted, limit + 1)
    items, token, remaining = objects[:limit], "", None
    if len(objects) > limit:
        if not wanted:
            remaining = (counted if knows_count else len(objects)) - limit
        token = start._replace(after=key_of(items[-1]), remaining=remaining).token
    served = items if wanted.after_conversion else await kind.from_storage(items)
    return Page(served, start.revision, token, remaining)


def parse_revision(text: str) -> int:
    """Reads a `resourceVersion` parameter. 0 stands for no revision in particular."""
    if text and not (text.isascii() and text.isdigit() and len(text) <= 20):
        raise errors.BadRequest(f'invalid resource version: "{text}" is not a whole number')
    return int(text or 0)


def check_reached(registry: Registry, revision: int) -> None:
    """Refuses a revision that the store has not come to. Clients then start afresh."""
    if revision > (current := registry.store.cache.revision):
        cause = {"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}
        raise errors.Timeout(
            f"Timeout: Too large resource version: {revision}, current: {current}",
            {"causes": [cause], "retryAfterSeconds": 1},
        )


async def _selected(objects: list[Object], wanted: Filter, enough: int) -> list[Object]:
    found: list[Object] = []
    for start in range(0, len(objects), _FILTERED_AT_ONCE):
        if len(found) >= enough:
            break
        if start:
            await asyncio.sleep(0)
        found += filter(wanted, objects[start : start + _FILTERED_AT_ONCE])
    return found


async def scan_in_turns(
    table: Table, namespace: str, after: Key | None, at: int, limit: int = sys.maxsize
) -> list[Object]:
    """As `Table.scan`, but gives way to other work. Raises Compacted."""
    found: list[Object] = []
    while True:
        some = table.scan(namespace, after, at, min(_SCANNED_AT_ONCE, limit - len(found)))
        found += some
        if len(some) < _SCANNED_AT_ONCE:
            return found
        after = key_of(some[-1])
        await asyncio.sleep(0)


async def _candidates(
    registry: Registry, request: Request, wanted: Filter, start: _Position, limit: int
) -> list[Object]:
    """The stored objects from `start` on, before selectors. One name is looked up directly."""
    cache = registry.store.cache
    table = cache.table(request.kind.table)
    name = dict(wanted.fields.equal).get("metadata.name")
    one_place = request.namespace or not request.resource.namespaced
    if name is not None and one_place and start.revision == cache.revision and not start.after:
        return list(filter(None, [table.get((request.namespace, name))]))
    try:
        return await scan_in_turns(table, request.namespace, start.after, start.revision, limit)
    except Compacted:
        if start.after:
            raise _ExpiredToken(start.after) from None
        raise errors.Expired("The resourceVersion for the provided list is too old.") from None


def _position(registry: Registry, options: ListOptions) -> _Position:
    asked = parse_revision(options.resource_version)
    now, latest = int(registry.clock.now()), registry.store.cache.revision
    if not options.continue_token:
        check_reached(registry, asked)
        exact = options.match == "Exact" or (options.limit > 0 and not options.match)
        return _Position(asked if asked and exact else latest, None, now)
    if asked:
        raise errors.BadRequest("specifying resource version is not allowed when using continue")
    try:
        text = base64.urlsafe_b64decode(options.continue_token + "==")
        start = msgspec.json.decode(text, type=_Position)
    except ValueError:
        raise errors.BadRequest("invalid continue token") from None
    if start.after is None or start.revision < 0:
        raise errors.BadRequest("invalid continue token")
    check_reached(registry, start.revision)
    if not start.revision:
        return _Position(latest, start.after, now)
    if now - start.began > TOKEN_SECONDS:
        raise _ExpiredToken(start.after)
    return start
