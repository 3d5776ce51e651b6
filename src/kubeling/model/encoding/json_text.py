"""Parses JSON from outside, noticing the duplicate keys that a fast parser would hide."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

MAX_DEPTH = 128
"""Every walk over an object recurses, so depth is bounded where input comes in."""

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse_json(body: bytes) -> tuple[Any, list[str]]:
    """Returns the value, and the paths of keys that were given twice (the last one counts)."""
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
    duplicates = list(_paths(value, "", repeats)) if repeats else []
    if _SURROGATE_ESCAPE.search(text):
        # Half a surrogate pair cannot be written as UTF-8. Go replaces it, and so do we.
        value = json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    return value, duplicates


def repeated_keys(keys: list[str]) -> list[str]:
    seen: set[str] = set()
    repeated: dict[str, None] = {}
    for key in keys:
        if key in seen:
            repeated[key] = None
        seen.add(key)
    return list(repeated)


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return
    raise ValueError("exceeded max depth")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"invalid number {text}")
    return number


def _paths(value: Any, path: str, repeats: dict[int, tuple[object, list[str]]]) -> Iterator[str]:
    if isinstance(value, dict):
        prefix = f"{path}." if path else ""
        if id(value) in repeats:
            yield from (prefix + key for key in repeats[id(value)][1])
        for key, child in value.items():
            yield from _paths(child, prefix + key, repeats)
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _paths(child, f"{path}[{index}]", repeats)
