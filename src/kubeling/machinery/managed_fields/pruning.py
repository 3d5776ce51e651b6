"""Takes out of an object what an applier has let go of, unless another manager holds it.

A field goes only if the applier had it. What nobody owns, such as a default, stays, unless it lies
in something that goes. In these sets, to own anything in a field of a struct is to hold the field
itself; an entry of a map or an item of a list is held only by those who own it as such.
"""

from typing import Any

from kubeling.machinery.managed_fields.comparing import fields_in
from kubeling.machinery.managed_fields.sets import (
    LEAF,
    SELF,
    FieldSet,
    difference,
    intersection,
    is_member,
)
from kubeling.machinery.managed_fields.structure import (
    is_divisible,
    is_named_field,
    keyed_items,
    part_type,
)
from kubeling.machinery.schema.catalog import SchemaType


def let_go(type_: SchemaType, whole: Any, had: FieldSet) -> Any:
    """What is left without anything that the applier had."""
    return _without(type_, whole, _held(type_, had))


def take_back(type_: SchemaType, whole: Any, rest: Any, owned: FieldSet | None) -> Any:
    """The rest, and also those parts of the whole that are still owned."""
    return _without(type_, whole, difference(_missing(type_, whole, rest), _held(type_, owned)))


def remove_unclaimed(type_: SchemaType, whole: Any, rest: Any, had: FieldSet) -> Any:
    """The whole, but for what the applier had and nobody took back."""
    return _without(type_, whole, intersection(_missing(type_, whole, rest), _held(type_, had)))


def _missing(type_: SchemaType, whole: Any, rest: Any) -> FieldSet | None:
    return difference(_held(type_, fields_in(type_, whole)), _held(type_, fields_in(type_, rest)))


def _held(type_: SchemaType, fields: FieldSet | None) -> FieldSet | None:
    """The set, with each field of a struct under which it has anything."""
    if not fields:
        return fields
    result = dict(fields)
    for step, child in fields.items():
        if child:
            below = _held(part_type(type_, step), child)
            result[step] = {SELF: LEAF, **below} if below and is_named_field(type_, step) else below
    return result


def _without(type_: SchemaType, value: Any, unwanted: FieldSet | None) -> Any:
    """A map or list that loses all it had becomes null, as in Kubernetes."""
    if not unwanted or not isinstance(value, dict | list):
        return value
    if not is_divisible(type_, value):
        return None
    if isinstance(value, dict):
        return {
            name: _without(type_.child(name), part, below)
            for name, part in value.items()
            if not is_member(below := unwanted.get(f"f:{name}"))
        } or None
    return [
        _without(part_type(type_, step), item, below)
        for step, item in keyed_items(type_, value)
        if not is_member(below := unwanted.get(step))
    ] or None
