"""Turns parsed JSON into the wire form of a type: checked, pruned, and spelled as Go would.

Kubernetes reads a body into a Go struct and writes that out again. The round trip refuses values of
the wrong type, drops unknown fields and most zeros, adds fields such as `resources: {}`, and
respells `0.5` as `500m`. Clients see all of that, so this module does the same without the struct.

A subtree that is already in wire form comes back as the same value, and one that equals its
counterpart in the stored object is not walked at all. That is what keeps structure shared.

Upstream: `Serializer.Decode`, in staging/src/k8s.io/apimachinery/pkg/runtime/serializer/json.
"""

from collections.abc import Callable
from functools import cache
from operator import is_
from typing import Any

from kubeling.machinery.encoding.json_text import Steps, path_text
from kubeling.machinery.objects import EMPTY, Object, same
from kubeling.machinery.schema.catalog import OFTEN_SHARED, SchemaField, SchemaType, type_named
from kubeling.machinery.schema.scalars import READERS, ZEROS
from kubeling.machinery.sharing import once_per_value

MOST_UNKNOWN = 100
"""How many unknown fields are reported."""

_JSON_NAMES = {dict: "object", list: "array", str: "string", bool: "bool"}
_OMITTED_WHEN_EMPTY = {"string", "bool", "int32", "int64", "float", "bytes", "list", "map"}
_ONLY_TEXT = frozenset([str])
_DROPPED = object()
_SCHEMA = "apiextensions.v1.JSONSchemaProps"


class DecodeError(ValueError):
    """A value has the wrong JSON type, or a text such as a quantity makes no sense."""


def decode(type_: SchemaType, value: Any, old: Any = None) -> tuple[Any, list[str]]:
    """Returns the wire form, and the paths of the unknown fields that were dropped from it."""
    unknown: list[str] = []
    return _decode(type_, value, old, (), unknown), unknown


def zero_of(type_: SchemaType) -> Any:
    """What Go writes out for a value of this type that nobody has set."""
    return _unset_fields(type_) if type_.form == "struct" else ZEROS.get(type_.form)


def _is_omitted(field: SchemaField, value: Any) -> bool:
    """Whether Go leaves a field with this value out of the JSON."""
    if field.pointer or field.omitzero:
        return value is None and field.omitempty
    return field.omitempty and not value and field.type.form in _OMITTED_WHEN_EMPTY


def _unset(field: SchemaField) -> Any:
    return None if field.pointer else zero_of(field.type)


@cache
def _unset_fields(struct: SchemaType) -> Object:
    """The fields that Go writes out even when nobody set them."""
    values = ((field, _unset(field)) for field in struct.fields.values())
    return {field.name: value for field, value in values if not _is_omitted(field, value)}


def _mismatch(type_: SchemaType, value: Any, path: Steps) -> DecodeError:
    found = _JSON_NAMES.get(type(value), "number")
    place = f"Go struct field {path_text(path)}" if path else "Go value"
    wanted = type_.name.partition(".")[2] or type_.form
    return DecodeError(f"json: cannot unmarshal {found} into {place} of type {wanted}")


def _decode(type_: SchemaType, value: Any, old: Any, path: Steps, unknown: list[str]) -> Any:
    if value is None:
        return zero_of(type_)
    if read := READERS.get(type_.form):
        try:
            result = read(value)
        except TypeError:
            raise _mismatch(type_, value, path) from None
        except (ValueError, OverflowError) as error:
            raise DecodeError(str(error)) from None
        return value if type(value) is str and result == value else result
    if old is not None and same(value, old):
        return old
    if type_.name == OFTEN_SHARED and old is None and (clean := _shortcut(type_.name)(value)):
        return clean
    return _WALKERS[type_.form](type_, value, old, path, unknown)


@cache
def _shortcut(name: str) -> Callable[[Any], Object | None]:
    """Decodes a value that many objects share only once. It gives None for a flawed one."""

    @once_per_value
    def decode_if_clean(value: Any) -> Object | None:
        unknown: list[str] = []
        try:
            result = _struct(type_named(name), value, None, (), unknown)
        except DecodeError:
            return None  # the long way round reports it, with its full path
        return None if unknown else result

    return decode_if_clean


def _struct(type_: SchemaType, value: Any, old: Any, path: Steps, unknown: list[str]) -> Object:
    if not isinstance(value, dict):
        raise _mismatch(type_, value, path)
    texts, before = type_.text_fields, old if isinstance(old, dict) else EMPTY
    edits: Object = {}
    for name, given in value.items():
        if given and name in texts and type(given) is str:
            continue
        field = type_.fields.get(name)
        if field is None:
            if len(unknown) < MOST_UNKNOWN:
                unknown.append(path_text((path, name)))
            edits[name] = _DROPPED
            continue
        if given is None:
            item = _unset(field)
        elif given is (counterpart := before.get(name)):
            continue
        else:
            item = _decode(field.type, given, counterpart, (path, name), unknown)
        if not item and _is_omitted(field, item):
            edits[name] = _DROPPED
        elif item is not given:
            edits[name] = item
    for name, zero in _unset_fields(type_).items():
        if name not in value:
            edits[name] = zero
    if not edits:
        return value
    result = value | edits
    for name, item in edits.items():
        if item is _DROPPED:
            del result[name]
    return result


def _list(type_: SchemaType, value: Any, old: Any, path: Steps, unknown: list[str]) -> Any:
    if not isinstance(value, list):
        raise _mismatch(type_, value, path)
    item_type, before = type_.child(""), old if isinstance(old, list) else ()
    result = [
        _decode(item_type, item, before[i] if i < len(before) else None, (path, i), unknown)
        for i, item in enumerate(value)
    ]
    # Storage does not tell an empty list from an absent one, so neither do replies.
    return (value if all(map(is_, result, value)) else result) or None


def _map(type_: SchemaType, value: Any, old: Any, path: Steps, unknown: list[str]) -> Any:
    if not isinstance(value, dict):
        raise _mismatch(type_, value, path)
    item_type, before = type_.child(""), old if isinstance(old, dict) else EMPTY
    if item_type.form == "string" and _ONLY_TEXT.issuperset(map(type, value.values())):
        return value or None
    if item_type.form == "bytes" and None in value.values():
        value = {key: "" if item is None else item for key, item in value.items()}
    result = {
        key: _decode(item_type, item, before.get(key), (path, key), unknown)
        for key, item in value.items()
    }
    return (value if all(map(is_, result.values(), value.values())) else result) or None


def _schema_union(type_: SchemaType, value: Any, old: Any, path: Steps, unknown: list[str]) -> Any:
    if isinstance(value, bool) and type_.form == "schema-or-bool":
        return value
    if isinstance(value, list) and type_.form != "schema-or-bool":
        item = type_named(_SCHEMA) if type_.form == "schema-or-array" else SchemaType("string")
        return _list(SchemaType("list", item=item), value, old, path, unknown)
    return _struct(type_named(_SCHEMA), value, old, path, unknown)


_WALKERS: dict[str, Callable[[SchemaType, Any, Any, Steps, list[str]], Any]] = {
    "struct": _struct,
    "list": _list,
    "map": _map,
    "any": lambda _type, value, *_: value,
    "schema-or-array": _schema_union,
    "schema-or-bool": _schema_union,
    "schema-or-strings": _schema_union,
}
