"""Every way in which one field of an object is spoilt: removed, emptied, duplicated, mistyped or
put out of range."""

import copy
from typing import Any, NamedTuple

REMOVED = object()
_UNTOUCHED = [("apiVersion",), ("kind",)]
_UNTOUCHED += [
    ("metadata", name) for name in ("uid", "resourceVersion", "managedFields", "namespace")
]


class Mutation(NamedTuple):
    path: tuple[str | int, ...]
    how: str
    value: Any

    def __str__(self):
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return f"{path or '.'} {self.how}"

    def applied_to(self, obj):
        """None if the object has no such field."""
        result = parent = copy.deepcopy(obj)
        if not self.path:
            return result
        *above, last = self.path
        try:
            for step in above:
                parent = parent[step]
            present = parent[last]
        except (LookupError, TypeError):
            return None
        if self.value is REMOVED:
            del parent[last]
        elif self.how == "duplicated":
            parent.insert(last, present)
        else:
            parent[last] = self.value
        return result


def mutations_of(value, path=()):
    if path in _UNTOUCHED:
        return
    if not path:
        yield Mutation((), "as it is", None)
    elif value is not None:
        yield from (Mutation(path, how, new) for how, new in _spoilt(value, path).items())
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from mutations_of(child, (*path, step))


def _spoilt(value, path):
    ways = {"removed": REMOVED, "mistyped": 7 if isinstance(value, str) else "text"}
    if value:
        ways["emptied"] = type(value)()
    if isinstance(path[-1], int):
        ways["duplicated"] = value
    if value is False:
        ways["flipped"] = True
    elif isinstance(value, str):
        ways |= {
            "malformed": "Not valid!/..",
            "too long": "a" * 300,
            "other": "other",
            "negative": "-1",
        }
    elif type(value) in (int, float):
        ways |= {"negative": -1, "large": 2**31 - 1, "other": value + 1}
    return ways
