"""Keeps equal subtrees as one value, and does the work on a shared subtree only once.

A ReplicaSet's 10,000 pods have the same labels and nearly the same spec. `interned` lets them share
one copy, even after they have been read back from disk. `once_per_value` then caches by identity,
which takes no hashing or comparing, and is safe because nobody changes an object.

All of these caches are bounded, and forgetting an entry costs time but never correctness. So every
cluster in the process may use them.

Upstream: none; there each object is decoded into a struct of its own.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

import msgspec

from kubeling.machinery.objects import Object

T = TypeVar("T")
R = TypeVar("R")

_MEMO_ENTRIES = 1024
_INTERNED_ENTRIES = 4096
_LARGEST_INTERNED, _LARGEST_SEARCHED = 8192, 65536
# The parts of an object that are interned, each with the depth to which its own parts are.
_SHARED_METADATA = {"labels": 0, "annotations": 0, "ownerReferences": 0, "managedFields": 4}
_SHARED_PARTS = {"spec": 1, "status": 3}
_interned: dict[bytes, Any] = {}
_LARGE_INPUT, _MOST_LARGE_INPUT = 16 * 1024, 4 * 2**20


class _Results(dict[int, tuple[Any, Any]]):
    """A plain dict cannot be referred to weakly."""


class _Caches:
    """Empties the caches of `once_per_value` after much large input.

    They count entries, not bytes, and so would keep a thousand huge bodies alive.
    """

    def __init__(self) -> None:
        self.all: WeakValueDictionary[int, _Results] = WeakValueDictionary()
        self._input = 0

    def note_input(self, size: int) -> None:
        """Counts the bytes of a text whose parsed value may come to be cached."""
        if size < _LARGE_INPUT:
            return
        self._input += size
        if self._input > _MOST_LARGE_INPUT:
            self._input = 0
            for reference in self.all.valuerefs():
                if results := reference():
                    results.clear()


_caches = _Caches()
note_input = _caches.note_input


def once_per_value(
    function: Callable[[T], R], weigh: Callable[[R], int] = lambda _: 1
) -> Callable[[T], R]:
    """Caches a pure function by the identity of its argument, such as a pod template.

    `weigh` says for how many entries a result counts.
    """
    results: dict[int, tuple[T, R]] = _Results()
    _caches.all[id(results)] = cast(_Results, results)
    room = _MEMO_ENTRIES

    @wraps(function)
    def cached(value: T) -> R:
        nonlocal room
        if known := results.get(id(value)):
            return known[1]
        result = function(value)
        if room <= 0:
            results.clear()
            room = _MEMO_ENTRIES
        room -= weigh(result)
        results[id(value)] = value, result  # holding the value keeps its id from being reused
        return result

    return cached


def interned(value: T, depth: int = 0) -> T:
    """An equal value that is already in memory, or else one that shares parts to this depth."""
    if not isinstance(value, dict | list):
        return value
    encoded = msgspec.json.encode(value)
    known: Any = _interned.get(encoded)
    if known is None:
        deeper = depth and len(encoded) <= _LARGEST_SEARCHED
        known = _of_interned_parts(value, depth - 1) if deeper else value
        if len(encoded) <= _LARGEST_INTERNED:
            if len(_interned) >= _INTERNED_ENTRIES:
                _interned.clear()
            _interned[encoded] = known
    return cast(T, known)


def _of_interned_parts(value: Object | list[Any], depth: int) -> Any:
    if isinstance(value, list):
        return [interned(item, depth) for item in value]
    # Most parts are scalars or empty, and not worth a call.
    return value | {k: interned(v, depth) for k, v in value.items() if v and type(v) is not str}


def share_parts(obj: Object) -> Object:
    """Swaps the parts of a freshly parsed object for equal ones already in memory, in place."""
    if isinstance(meta := obj.get("metadata"), dict):
        for name, depth in _SHARED_METADATA.items():
            if name in meta:
                meta[name] = interned(meta[name], depth)
    for name, depth in _SHARED_PARTS.items():
        if name in obj:
            obj[name] = interned(obj[name], depth)
    return obj
