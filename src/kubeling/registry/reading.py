"""Get and list, with selectors and with pages that all show one revision."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import msgspec

from kubeling.model import errors, problems
from kubeling.model.objects import Key, Object, key_of, labels_of
from kubeling.model.selectors import Selector, parse_field_selector, parse_label_selector
from kubeling.registry.kind import Kind, View
from kubeling.registry.registry import Registry
from kubeling.registry.request import Request
from kubeling.store import Compacted


@dataclass(frozen=True)
class ListOptions:
    labels: str = ""
    fields: str = ""
    resource_version: str = ""
    match: str = ""
    limit: int = 0
    continue_token: str = ""


class Page(NamedTuple):
    items: list[Object]
    revision: int
    continue_token: str = ""
    remaining: int | None = None


class Filter:
    """The selectors of a list or watch, checked against the kind."""

    def __init__(self, kind: Kind, options: ListOptions) -> None:
        self._labels = _parsed(parse_label_selector, options.labels)
        self.fields = _parsed(parse_field_selector, options.fields)
        self._getters = {}
        for term in self.fields:
            if term.key not in kind.getters:
                raise errors.BadRequest(f"field label not supported: {term.key}")
            self._getters[term.key] = kind.getters[term.key]

    def __bool__(self) -> bool:
        return bool(self._labels or self.fields)

    def __call__(self, obj: Object) -> bool:
        if not self._labels.matches(labels_of(obj)):
            return False
        return self.fields.matches({name: get(obj) for name, get in self._getters.items()})


async def get(registry: Registry, request: Request) -> Object:
    obj = await registry.load(request)
    if obj is None:
        raise errors.not_found(request.resource, request.name)
    view = request.kind.subresource.get(request.subresource)
    return view.show(obj) if isinstance(view, View) else obj


async def list_objects(registry: Registry, request: Request, options: ListOptions) -> Page:
    kind, wanted = request.kind, Filter(request.kind, options)
    await registry.store.catch_up()
    revision, after = _position(registry, options)
    objects = registry.store.mirror.table(kind.table).scan(request.namespace, after, revision)
    try:
        matching = filter(wanted, objects) if wanted else objects
        items = list(islice(matching, options.limit if options.limit > 0 else None))
        rest = sum(1 for _ in islice(matching, 1 if wanted else None))
    except Compacted:
        what = "provided continue parameter" if after else "resourceVersion for the provided list"
        raise errors.Expired(f"The {what} is too old. Start a new list without it.") from None
    token = _token(revision, key_of(items[-1])) if rest else ""
    return Page(await kind.from_storage(items), revision, token, None if wanted else rest or None)


def parse_revision(registry: Registry, text: str) -> int:
    """A resourceVersion that the store has reached, or 0 for none in particular."""
    if text and not (text.isascii() and text.isdigit() and len(text) < 20):
        raise errors.BadRequest(f'invalid resource version: "{text}" is not a whole number')
    revision, current = int(text or 0), registry.store.mirror.revision
    if revision > current:
        cause = {"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}
        raise errors.Timeout(
            f"Timeout: Too large resource version: {revision}, current: {current}",
            {"causes": [cause], "retryAfterSeconds": 1},
        )
    return revision


def _parsed(parse: Callable[[str], Selector], text: str) -> Selector:
    try:
        return parse(text)
    except ValueError as error:
        raise errors.BadRequest(str(error)) from None


def _position(registry: Registry, options: ListOptions) -> tuple[int, Key | None]:
    """The revision to read at, and the key to go on after."""
    if options.match not in ("", "Exact", "NotOlderThan"):
        choices = ("Exact", "NotOlderThan", "")
        problem = problems.unsupported("resourceVersionMatch", options.match, choices)
        raise errors.invalid_options("ListOptions", problem)
    asked = parse_revision(registry, options.resource_version)
    if options.continue_token:
        if asked:
            raise errors.BadRequest(
                "specifying resource version is not allowed when using continue"
            )
        try:
            text = base64.urlsafe_b64decode(options.continue_token + "==")
            return msgspec.json.decode(text, type=tuple[int, Key])
        except ValueError:
            raise errors.BadRequest("invalid continue token") from None
    exact = options.match == "Exact" or (options.limit > 0 and not options.match)
    return (exact and asked) or registry.store.mirror.revision, None


def _token(revision: int, last: Key) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode((revision, last))).decode().rstrip("=")
