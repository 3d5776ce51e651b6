"""How a value falls into parts that can have owners of their own."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kubeling.model.objects import canonical
from kubeling.model.schema.catalog import Type


class Unkeyed(ValueError):
    """An item of a list has nothing to be known by."""


class Repeated(NamedTuple):
    """Items of one list that have the same key. They are owned as one."""

    items: list[Any]


def is_divisible(type_: Type, value: Any) -> bool:
    if isinstance(value, dict):
        return type_.has_named_parts
    return isinstance(value, list) and type_.list_type in ("map", "set")


def parts_of(type_: Type, value: Any) -> dict[str, Any]:
    """By their steps in a set of fields. An indivisible value has none."""
    if not is_divisible(type_, value):
        return {}
    if isinstance(value, dict):
        return {f"f:{name}": part for name, part in value.items()}
    parts: dict[str, Any] = {}
    for step, item in keyed_items(type_, value):
        if step in parts:
            before = parts[step]
            item = Repeated([*(before.items if isinstance(before, Repeated) else [before]), item])
        parts[step] = item
    return parts


def part_type(type_: Type, step: str) -> Type:
    if step[0] == "v":
        return _INDIVISIBLE
    return type_.child(step[2:] if step[0] == "f" else "")


def keyed_items(type_: Type, items: list[Any]) -> Iterator[tuple[str, Any]]:
    if type_.list_type == "set":
        yield from ((f"v:{canonical(item).decode()}", item) for item in items)
        return
    fields = type_.child("").fields
    for item in items:
        if not isinstance(item, dict):
            raise Unkeyed("associative list with keys may not have non-map elements")
        key = {}
        for name in type_.list_keys:
            if name in item:
                key[name] = item[name]
            elif name in fields and fields[name].default is not None:
                key[name] = fields[name].default
        if not key:
            names = ", ".join(f'"{name}"' for name in type_.list_keys)
            raise Unkeyed(
                f"associative list with keys has an element that omits all key fields [{names}]"
            )
        yield f"k:{canonical(key).decode()}", item


_INDIVISIBLE = Type("any", atomic=True)
