"""Finds the fields that a write changes, and those that an applied configuration names.

An ordinary update owns what it changed, so every write is compared with the stored object. That is
cheap because the two share all that did not change. An apply owns all that it names, changed or
not.

Upstream: `TypedValue.Compare` and `TypedValue.ToFieldSet`, in the library
sigs.k8s.io/structured-merge-diff.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from kubeling.machinery.managed_fields.sets import LEAF, SELF, FieldSet, node_of
from kubeling.machinery.managed_fields.structure import (
    is_divisible,
    is_named_field,
    part_type,
    parts_of,
)
from kubeling.machinery.objects import same
from kubeling.machinery.schema.catalog import OFTEN_SHARED, SchemaType, type_named
from kubeling.machinery.schema.decoding import zero_of
from kubeling.machinery.sharing import once_per_value

Changes = tuple[FieldSet | None, FieldSet | None]
"""The fields that were added or modified, and those that were removed."""

_ABSENT: Any = object()
_SCALARS = frozenset((str, int, float, bool, type(None)))


def compare(type_: SchemaType, old: Any, new: Any) -> Changes:
    if type_.name == OFTEN_SHARED and old is zero_of(type_):
        return _from_nothing()(new)
    return _compare(type_, old, new)


@cache
def _from_nothing() -> Callable[[Any], Changes]:
    """Compares a pod spec with an empty one, once for all the pods of a template."""
    type_ = type_named(OFTEN_SHARED)
    return once_per_value(lambda spec: _compare(type_, zero_of(type_), spec))


def _compare(type_: SchemaType, old: Any, new: Any) -> Changes:
    changed: FieldSet = {}
    removed: FieldSet = {}
    if type(old) is dict and type(new) is dict and type_.has_named_parts:
        # By far the commonest case, in which only what differs needs its step spelled out.
        before, after, prefix, replaced = old, new, "f:", False
    else:
        before, after, prefix = parts_of(type_, old), parts_of(type_, new), ""
        # Null counts as a container with nothing in it, so filling it does not modify it.
        replaced = any(value is not None and not is_divisible(type_, value) for value in (old, new))
    for name, part in after.items():
        if (counterpart := before.get(name, _ABSENT)) is part:
            continue
        step = prefix + name
        if type(part) in _SCALARS and (counterpart is _ABSENT or type(counterpart) in _SCALARS):
            if type(part) is not type(counterpart) or part != counterpart:
                changed[step] = LEAF
        elif counterpart is _ABSENT:
            changed[step] = _whole(part_type(type_, step), part)
        elif not same(part, counterpart):
            more_changed, more_removed = compare(part_type(type_, step), counterpart, part)
            if more_changed is not None:
                changed[step] = more_changed
            if more_removed is not None:
                removed[step] = more_removed
    for name, part in before.items():
        if name not in after:
            removed[prefix + name] = _whole(part_type(type_, prefix + name), part)
    return node_of(changed, replaced or not (before or after)), removed or None


def _whole(type_: SchemaType, value: Any) -> FieldSet:
    """The set of a value and of everything in it."""
    fields = {SELF: LEAF}
    if type(value) is dict and type_.has_named_parts:
        for name, part in value.items():
            is_scalar = type(part) in _SCALARS
            fields["f:" + name] = LEAF if is_scalar else _whole(type_.child(name), part)
    else:
        for step, part in parts_of(type_, value).items():
            fields[step] = _whole(part_type(type_, step), part)
    return fields if len(fields) > 1 else LEAF


def fields_in(type_: SchemaType, value: Any, *, item: bool = False) -> FieldSet | None:
    """The fields that applying a value owns: its leaves and items, but no struct above them."""
    children = {}
    for step, part in parts_of(type_, value).items():
        is_item = not is_named_field(type_, step)
        if (found := fields_in(part_type(type_, step), part, item=is_item)) is not None:
            children[step] = found
    is_owned = item or value == {} or not is_divisible(type_, value)
    return node_of(dict(sorted(children.items())), is_owned)
