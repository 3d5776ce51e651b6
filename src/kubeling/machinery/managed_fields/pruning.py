"""Removes the fields that an applier has stopped naming, unless another manager owns them.

This takes three steps, between which the registry may convert the object to each manager's version:
`let_go`, `take_back` and `remove_unclaimed`.

A field goes only if the applier had it. What nobody owns, such as a default, stays, unless it lies
in something that goes. Here, to own anything in a field of a struct is to hold the field itself. An
entry of a map or an item of a list is held only by those who own it as such.

Upstream: `Updater.prune`, in the library sigs.k8s.io/structured-merge-diff.
"""

from typing import Any

from kubeling.machinery.managed_fields import sets, structure
from kubeling.machinery.managed_fields.comparing import fields_in
from kubeling.machinery.managed_fields.sets import LEAF, SELF, FieldSet, difference, is_member
from kubeling.machinery.schema.catalog import SchemaType


def let_go(type_: SchemaType, whole: Any, had: FieldSet) -> Any:
    """The object without any of the fields that the applier had."""
    return _without(type_, whole, _held(type_, had))


def take_back(type_: SchemaType, whole: Any, rest: Any, owned: FieldSet | None) -> Any:
    """Puts back into `rest` those fields of the whole object that a manager still owns."""
    return _without(type_, whole, difference(_missing(type_, whole, rest), _held(type_, owned)))


def remove_unclaimed(type_: SchemaType, whole: Any, rest: Any, had: FieldSet) -> Any:
    """The whole object, less the fields that the applier had and that nobody took back."""
    unclaimed = sets.intersection(_missing(type_, whole, rest), _held(type_, had))
    return _without(type_, whole, unclaimed)


def _missing(type_: SchemaType, whole: Any, rest: Any) -> FieldSet | None:
    return difference(_held(type_, fields_in(type_, whole)), _held(type_, fields_in(type_, rest)))


def _held(type_: SchemaType, fields: FieldSet | None) -> FieldSet | None:
    """The set, with each field of a struct under which it has anything."""
    if not fields:
        return fields
    result = dict(fields)
    for step, child in fields.items():
        if child:
            below = _held(structure.part_type(type_, step), child)
            holds_field = structure.is_named_field(type_, step)
            result[step] = {SELF: LEAF, **below} if below and holds_field else below
    return result


def _without(type_: SchemaType, value: Any, unwanted: FieldSet | None) -> Any:
    """A map or list that loses all it had becomes null, as in Kubernetes."""
    if not unwanted or not isinstance(value, dict | list):
        return value
    if not structure.is_divisible(type_, value):
        return None
    if isinstance(value, dict):
        return {
            name: _without(type_.child(name), part, below)
            for name, part in value.items()
            if not is_member(below := unwanted.get(f"f:{name}"))
        } or None
    return [
        _without(structure.part_type(type_, step), item, below)
        for step, item in structure.keyed_items(type_, value)
        if not is_member(below := unwanted.get(step))
    ] or None
