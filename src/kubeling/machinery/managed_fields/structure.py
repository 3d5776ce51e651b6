"""Splits a value into the parts that can have owners of their own.

The schema decides. A struct or map has a part for each key, unless it is marked atomic. A list has
a part for each item if its `listType` is `set` or `map`, and is otherwise one value. Each part is
named by its step in a set of fields: see `sets`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kubeling.machinery.managed_fields.sets import LEAF, FieldSet
from kubeling.machinery.objects import canonical
from kubeling.machinery.schema.catalog import SchemaField, SchemaType
from kubeling.machinery.schema.scalars import ZEROS


class Misfit(ValueError):
    """A value does not fit its schema, so there is no telling what its parts are."""


class Repeated(NamedTuple):
    """Items of one list that have the same key. They are owned as one."""

    items: list[Any]


def is_divisible(type_: SchemaType, value: Any) -> bool:
    """Whether the parts of a value can have different owners."""
    if isinstance(value, dict):
        return type_.has_named_parts
    return isinstance(value, list) and type_.list_type in ("map", "set")


def parts_of(type_: SchemaType, value: Any) -> dict[str, Any]:
    """The parts of a value, each under its step. An indivisible value has none."""
    if not is_divisible(type_, value):
        return {}
    if isinstance(value, dict):
        return {f"f:{name}": part for name, part in value.items()}
    parts: dict[str, Any] = {}
    for step, item in keyed_items(type_, value):
        if step not in parts:
            parts[step] = item
        elif isinstance(before := parts[step], Repeated):
            before.items.append(item)
        else:
            parts[step] = Repeated([before, item])
    return parts


def part_type(type_: SchemaType, step: str) -> SchemaType:
    if step[0] == "v":
        return _INDIVISIBLE
    return type_.child(step[2:] if step[0] == "f" else "")


def is_named_field(type_: SchemaType, step: str) -> bool:
    """Whether the step leads to a field of a struct, and not to a map's entry or a list's item."""
    return step[0] == "f" and step[2:] in type_.fields


def keyed_items(type_: SchemaType, items: list[Any]) -> Iterator[tuple[str, Any]]:
    """Yields the step and the value of each item of a set, or of a list with keys."""
    step_of = _member_step if type_.list_type == "set" else _key_step
    for index, item in enumerate(items):
        try:
            yield step_of(type_, item), item
        except Misfit as error:
            raise Misfit(f"element {index}: {error}") from None


def _member_step(_: SchemaType, item: Any) -> str:
    if isinstance(item, list):
        raise Misfit("not supported: associative list with lists as elements")
    if item is None or isinstance(item, dict):
        what = "an explicit null" if item is None else "a map type"
        raise Misfit(f"associative list without keys has an element that's {what}")
    return f"v:{canonical(item).decode()}"


def _key_step(type_: SchemaType, item: Any) -> str:
    if not isinstance(item, dict):
        what = "a null element" if item is None else "non-map elements"
        raise Misfit(f"associative list with keys may not have {what}")
    key = {}
    for name in type_.list_keys:
        if name in item:
            key[name] = item[name]
        elif (default := _default_key(type_.child("").fields.get(name))) is not None:
            key[name] = default
    if not key:
        names = " ".join(f'"{name}"' for name in type_.list_keys)
        raise Misfit(
            f"associative list with keys has an element that omits all key fields [{names}] "
            "(and doesn't have default values for any key fields)"
        )
    return f"k:{canonical(key).decode()}"


def _default_key(field: SchemaField | None) -> Any:
    """A field that Go always writes out has its zero as a default."""
    if field is None:
        return None
    if field.default is None and not (field.pointer or field.omitempty):
        return ZEROS.get(field.type.form)
    return field.default


def fitted(type_: SchemaType, fields: FieldSet) -> FieldSet:
    """Adapts a set that was recorded under an earlier schema to the present one.

    Whoever owned a part of what has since become atomic now owns all of it. The other way round
    nothing changes: the owner of the whole gets none of the parts.
    """
    if type_.atomic or (type_.form == "list" and type_.list_type not in ("map", "set")):
        return LEAF
    if not (type_.fields or type_.item):
        return fields
    changes = {
        step: result
        for step, child in fields.items()
        if child and (result := fitted(part_type(type_, step), child)) is not child
    }
    return fields | changes if changes else fields


_INDIVISIBLE = SchemaType("any", atomic=True)
