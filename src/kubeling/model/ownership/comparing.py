"""The fields that a write changes, and those that an applied configuration speaks of."""

from collections.abc import Callable
from functools import cache
from typing import Any

from kubeling.model.objects import same
from kubeling.model.ownership.sets import LEAF, FieldSet, node_of
from kubeling.model.ownership.structure import is_divisible, part_type, parts_of
from kubeling.model.schema.catalog import OFTEN_SHARED, Type, type_named
from kubeling.model.schema.decoding import zero_of
from kubeling.model.sharing import once_per_value

Changes = tuple[FieldSet | None, FieldSet | None]
"""The fields that were added or modified, and those that were removed."""

_ABSENT: Any = object()


def compare(type_: Type, old: Any, new: Any) -> Changes:
    if type_.name == OFTEN_SHARED and old is zero_of(type_):
        return _from_nothing()(new)
    return _compare(type_, old, new)


@cache
def _from_nothing() -> Callable[[Any], Changes]:
    type_ = type_named(OFTEN_SHARED)
    return once_per_value(lambda spec: _compare(type_, zero_of(type_), spec))


def _compare(type_: Type, old: Any, new: Any) -> Changes:
    before, after = parts_of(type_, old), parts_of(type_, new)
    changed: FieldSet = {}
    removed: FieldSet = {}
    for step, part in after.items():
        counterpart = before.get(step, _ABSENT)
        if counterpart is _ABSENT:
            changed[step] = _whole(part_type(type_, step), part)
        elif not same(part, counterpart):
            for found, among in zip(
                compare(part_type(type_, step), counterpart, part), (changed, removed), strict=True
            ):
                if found is not None:
                    among[step] = found
    for step, part in before.items():
        if step not in after:
            removed[step] = _whole(part_type(type_, step), part)
    # Null counts as a container with nothing in it, so filling it does not modify the container.
    replaced = any(value is not None and not is_divisible(type_, value) for value in (old, new))
    return node_of(changed, replaced or not (before or after)), node_of(removed, False)


def _whole(type_: Type, value: Any) -> FieldSet | None:
    if not isinstance(value, dict | list):
        return LEAF
    parts = parts_of(type_, value).items()
    return node_of({step: _whole(part_type(type_, step), part) for step, part in parts}, True)


def fields_in(type_: Type, value: Any, *, item: bool = False) -> FieldSet | None:
    """A configuration owns its values and its items, but not the structs that merely hold them."""
    children = {}
    for step, part in parts_of(type_, value).items():
        is_item = step[0] != "f" or step[2:] not in type_.fields
        if (found := fields_in(part_type(type_, step), part, item=is_item)) is not None:
            children[step] = found
    return node_of(children, item or value == {} or not is_divisible(type_, value))
