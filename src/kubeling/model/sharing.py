"""Keeps equal subtrees as one value, and does the work on a shared subtree once.

Both tables are bounded and hold only values that nobody changes, so every cluster in the process
may use them, and forgetting an entry costs time but never correctness.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import msgspec

from kubeling.model.objects import Object

T = TypeVar("T")
R = TypeVar("R")

_MEMO_ENTRIES = 1024
_INTERNED_ENTRIES = 4096
_LARGEST_INTERNED = 8192
_SHARED_METADATA = ("labels", "annotations", "ownerReferences", "managedFields")
_interned: dict[bytes, Any] = {}


def once_per_value(function: Callable[[T], R]) -> Callable[[T], R]:
    """Caches a pure function by the identity of its argument, such as a pod template."""
    results: dict[int, tuple[T, R]] = {}

    @wraps(function)
    def cached(value: T) -> R:
        if known := results.get(id(value)):
            return known[1]
        result = function(value)
        if len(results) >= _MEMO_ENTRIES:
            results.clear()
        results[id(value)] = value, result  # holding the value keeps its id from being reused
        return result

    return cached


def interned(value: T) -> T:
    if not isinstance(value, dict | list):
        return value
    encoded = msgspec.json.encode(value)
    if len(encoded) > _LARGEST_INTERNED:
        return value
    if len(_interned) >= _INTERNED_ENTRIES:
        _interned.clear()
    known: T = _interned.setdefault(encoded, value)
    return known


def share_parts(obj: Object) -> Object:
    """Swaps the parts of a freshly parsed object for equal ones already in memory, in place."""
    if isinstance(meta := obj.get("metadata"), dict):
        for name in _SHARED_METADATA:
            if name in meta:
                meta[name] = interned(meta[name])
    if isinstance(spec := obj.get("spec"), dict):
        obj["spec"] = interned({name: interned(part) for name, part in spec.items()})
    return obj
