"""A walk over a value beside its schema and, on an update, beside what it was before.

A schema may be tightened while objects exist that break it. If those could not be updated, not even
their finalizers could be removed. So a problem is forgiven where an update leaves the value as it
was, which Kubernetes calls ratcheting. Rules that read `oldSelf` need the old value too.

Old and new are paired by field name, and in a list of `x-kubernetes-list-type: map` by key. The
items of any other list have no identity, and so no old value.

Upstream: `RatchetingSchemaValidator`, in
staging/src/k8s.io/apiextensions-apiserver/pkg/apiserver/validation.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kubeling.machinery.objects import same
from kubeling.registry.crd.schema import Schema

_LONGEST_STEP = 1024  # the path of every value below a key holds a copy of it
NO_COUNTERPART: Any = object()
"""Stands for the old value of what is new, or is in a list whose items have no identity."""


class Place(NamedTuple):
    """One value in an object, with its schema, its old value and its path."""

    schema: Schema
    value: Any
    old: Any = NO_COUNTERPART
    path: str = ""

    def under(self, name: str) -> str:
        """The path of the field `name` of this value."""
        name = name[:_LONGEST_STEP]
        return f"{self.path}.{name}" if self.path else name

    def children(self, *, brackets: bool = True) -> "Iterator[Place]":
        """The fields or items that have a schema. With `brackets`, a map entry is at `a[key]`."""
        schema, value, old, path = self
        if isinstance(value, dict):
            before = old if isinstance(old, dict) else {}
            for name, given in value.items():
                if child := schema.field(name):
                    entry = brackets and child is schema.additional
                    below = f"{path}[{name[:_LONGEST_STEP]}]" if entry else self.under(name)
                    yield Place(child, given, before.get(name, NO_COUNTERPART), below)
        elif isinstance(value, list) and schema.items:
            earlier = {}
            if schema.list_type == "map" and isinstance(old, list):
                keyed = filter(schema.has_keys, reversed(old))  # of two with one key, the first
                earlier = {schema.identity(item): item for item in keyed}
            for index, item in enumerate(value):
                key = schema.identity(item) if earlier else b""
                was = earlier.get(key, NO_COUNTERPART)
                yield Place(schema.items, item, was, f"{path}[{index}]")

    @property
    def unchanged(self) -> bool:
        """Whether an update leaves the value as it was, apart from the order of map lists."""
        schema, value, old, _ = self
        if old is NO_COUNTERPART:
            return False
        if same(value, old):
            return not _has_keyless_item(schema, value)
        # They differ, but perhaps only in the order of a map list further down.
        is_alike = isinstance(value, dict | list) and type(old) is type(value)
        if not is_alike or len(old) != len(value) or not schema.has_unique_lists:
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
