"""Parses JSON from outside, and notices the duplicate keys that a fast parser would hide.

With `fieldValidation=Strict`, a body that gives `replicas` twice is refused. msgspec silently keeps
the last, and the standard parser, which can tell, is much slower. So msgspec goes first, and a
count of quotation marks shows whether it has dropped a key. Only then is the body parsed again.

Upstream: the strict mode of `Serializer`, in
staging/src/k8s.io/apimachinery/pkg/runtime/serializer/json.
"""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import msgspec

MAX_DEPTH = 128
"""Every walk over an object recurses, so depth is bounded where input comes in."""
MAX_VALUES = 250_000
"""Work grows with the number of values in a body, and all other requests wait meanwhile."""
MOST_DUPLICATES = 100

Steps = tuple[()] | tuple["Steps", str | int]
"""A path as its parent and one step. As text, one long key would be copied for every child."""

_LONGEST_STEP = 512
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Duplicate(NamedTuple):
    """A key that was given twice, and the words in which that is reported."""

    path: str
    complaint: str


def parse_json(body: bytes) -> tuple[Any, list[Duplicate]]:
    """Returns the value, and the keys that were given twice (the last one counts)."""
    if b"\\u" not in body:
        with contextlib.suppress(ValueError, RecursionError):
            value = msgspec.json.decode(body)
            if body.count(b"{") + body.count(b"[") > MAX_DEPTH:
                check_depth(value)
            # With no such escape to hide one, quotes go missing only along with a duplicate key.
            if msgspec.json.encode(value).count(b'"') == body.count(b'"'):
                return value, []
    return _parse_slowly(body)


def _parse_slowly(body: bytes) -> tuple[Any, list[Duplicate]]:
    repeats: dict[int, tuple[object, list[str]]] = {}

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result = dict(pairs)
        if len(result) != len(pairs):
            repeats[id(result)] = result, repeated_keys([key for key, _ in pairs])
        return result

    text = body.decode(errors="replace")
    try:
        value = json.loads(
            text, object_pairs_hook=mapping, parse_float=_finite, parse_constant=_finite
        )
    except RecursionError:
        raise ValueError("exceeded max depth") from None
    if text.count("{") + text.count("[") > MAX_DEPTH:
        check_depth(value)
    paths = islice(_paths(value, (), repeats), MOST_DUPLICATES) if repeats else ()
    duplicates = [Duplicate(path, f'duplicate field "{path}"') for path in map(path_text, paths)]
    if _SURROGATE_ESCAPE.search(text):
        # Half a surrogate pair cannot be written as UTF-8. Go replaces it, and so do we.
        value = json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    return value, duplicates


def path_text(steps: Steps) -> str:
    """Spells a path as errors do: `spec.containers[0].name`."""
    words = []
    while steps:
        steps, step = steps
        words.append(f"[{step}]" if isinstance(step, int) else f".{step[:_LONGEST_STEP]}")
    return "".join(reversed(words)).removeprefix(".")


def repeated_keys(keys: list[str]) -> list[str]:
    seen: set[str] = set()
    repeated: dict[str, None] = {}
    for key in keys:
        if key in seen:
            repeated[key] = None
        seen.add(key)
    return list(repeated)


def check_depth(value: Any) -> None:
    """Raises ValueError if the value nests more than `MAX_DEPTH` levels deep."""
    if next(islice(_levels(value), MAX_DEPTH + 1, None), None):
        raise ValueError("exceeded max depth")


def count_values(value: Any) -> int:
    """How many scalars, lists and maps the value consists of."""
    return sum(map(len, _levels(value)))


def _levels(value: Any) -> Iterator[list[Any]]:
    level = [value]
    while level:
        yield level
        level = [
            child
            for parent in filter(None, level)
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"invalid number {text}")
    return number


def _paths(
    value: Any, path: Steps, repeats: dict[int, tuple[object, list[str]]]
) -> Iterator[Steps]:
    if id(value) in repeats:
        yield from ((path, key) for key in repeats[id(value)][1])
    for step, child in value.items() if isinstance(value, dict) else enumerate(value):
        if child and isinstance(child, dict | list):
            yield from _paths(child, (path, step), repeats)


def escaped_like_go(text: bytes) -> bytes:
    """Spells encoded JSON as Go does, which escapes what would be unsafe inside HTML.

    Outside a string JSON has none of these characters, so the bytes can simply be replaced.
    """
    for character in "<>&\u2028\u2029":
        text = text.replace(character.encode(), b"\\u%04x" % ord(character))
    return text
