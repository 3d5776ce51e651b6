"""A walk over a value beside its schema and, on an update, beside what it was before."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kubeling.machinery.objects import same
from kubeling.registry.crd.schema import Schema

_LONGEST_STEP = 1024  # the path of every value below a key holds a copy of it
NO_COUNTERPART: Any = object()
"""Stands for the old value of what is new, or is in a list whose items have no identity."""


class Place(NamedTuple):
    schema: Schema
    value: Any
    old: Any = NO_COUNTERPART
    path: str = ""

    def under(self, name: str) -> str:
        name = name[:_LONGEST_STEP]
        return f"{self.path}.{name}" if self.path else name

    def children(self, *, brackets: bool = True) -> "Iterator[Place]":
        """Those that have a schema. `brackets` says how a path names the entry of a map."""
        schema, value, old, path = self
        if isinstance(value, dict):
            before = old if isinstance(old, dict) else {}
            for name, given in value.items():
                if child := schema.field(name):
                    entry = brackets and child is schema.additional
                    below = f"{path}[{name[:_LONGEST_STEP]}]" if entry else self.under(name)
                    yield Place(child, given, before.get(name, NO_COUNTERPART), below)
        elif isinstance(value, list) and schema.items:
            correlated = schema.list_type == "map" and isinstance(old, list)
            keyed = filter(schema.has_keys, reversed(old)) if correlated else ()
            earlier = {schema.identity(item): item for item in keyed}
            for index, item in enumerate(value):
                was = (
                    earlier.get(schema.identity(item), NO_COUNTERPART)
                    if earlier
                    else NO_COUNTERPART
                )
                yield Place(schema.items, item, was, f"{path}[{index}]")

    @property
    def unchanged(self) -> bool:
        """Whether an update leaves it as it was, but for the order of map lists. What is wrong
        with such a value is forgiven, so that a schema can be tightened under existing objects."""
        schema, value, old, _ = self
        if old is NO_COUNTERPART:
            return False
        if same(value, old):
            return not _has_keyless_item(schema, value)
        alike = (
            isinstance(value, dict | list) and type(old) is type(value) and len(old) == len(value)
        )
        if not (alike and schema.has_unique_lists):
            return False
        children = list(self.children())
        return len(children) == len(value) and all(child.unchanged for child in children)


def _has_keyless_item(schema: Schema, value: Any) -> bool:
    """Such an item has no counterpart, so all that holds it counts as changed."""
    if not schema.has_unique_lists:
        return False
    if isinstance(value, dict):
        fields = ((schema.field(name), part) for name, part in value.items())
        return any(child and _has_keyless_item(child, part) for child, part in fields)
    if isinstance(value, list) and schema.list_type == "map" and (items := schema.items):
        return any(not schema.has_keys(item) or _has_keyless_item(items, item) for item in value)
    return False
