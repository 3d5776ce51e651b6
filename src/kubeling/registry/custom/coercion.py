"""Brings a value into the shape of its schema: unknown fields pruned, and defaults filled in.

What is already in shape comes back as the same value. Values of the wrong type pass untouched,
for validation to report.
"""

from typing import Any

from kubeling.model.objects import EMPTY, Object, same
from kubeling.model.schema.catalog import type_named
from kubeling.model.schema.decoding import DecodeError, decode
from kubeling.registry.custom.schema import RESOURCE_FIELDS, Schema

_NOTHING_KNOWN = Schema({})
_ANYTHING = Schema({"x-kubernetes-preserve-unknown-fields": True})
_INT64 = 2**63


def prune(schema: Schema, value: Any, old: Any = None) -> tuple[Any, list[str]]:
    """Also returns the paths of the unknown fields. Raises DecodeError for unreadable metadata."""
    unknown: list[str] = []
    return _prune(schema, value, old, "", unknown), sorted(unknown, key=_reporting_order)


def _reporting_order(path: str) -> tuple[bool, bool, str]:
    return not path.startswith("metadata."), ".metadata." in path, path


def _prune(
    schema: Schema, value: Any, old: Any, path: str, unknown: list[str], keeps: bool = False
) -> Any:
    if not isinstance(value, dict | list):
        return _respelled(value)
    if old is not None and same(value, old):
        return old
    keeps = keeps or schema.preserves
    if isinstance(value, dict):
        return _prune_object(schema, value, old, f"{path}." if path else "", unknown, keeps)
    item_schema, before = schema.items or _NOTHING_KNOWN, old if isinstance(old, list) else ()
    items = [
        _prune(
            item_schema,
            item,
            before[i] if i < len(before) else None,
            f"{path}[{i}]",
            unknown,
            keeps,
        )
        for i, item in enumerate(value)
    ]
    return _unless_unchanged(items, value)


def _prune_object(
    schema: Schema, value: Object, old: Any, prefix: str, unknown: list[str], keeps: bool
) -> Object:
    before = old if isinstance(old, dict) else EMPTY
    result = {}
    for name, given in value.items():
        if schema.is_resource and name in RESOURCE_FIELDS:
            result[name] = _resource_field(name, given, before.get(name), prefix, unknown)
        elif child := schema.field(name):
            if given is not None or child.nullable or child.default is not None:
                result[name] = _prune(child, given, before.get(name), prefix + name, unknown)
        elif "additionalProperties" in schema.keywords:
            result[name] = _prune(_NOTHING_KNOWN, given, None, prefix + name, unknown)
        elif keeps:
            result[name] = _prune(_ANYTHING, given, before.get(name), "", unknown)
        else:
            unknown.append(prefix + name)
    unchanged = len(result) == len(value) and all(result[k] is v for k, v in value.items())
    return value if unchanged else result


def _resource_field(name: str, given: Any, old: Any, prefix: str, unknown: list[str]) -> Any:
    if name != "metadata":
        if not isinstance(given, str):
            raise DecodeError(f"{prefix}{name}: Invalid value: must be a string")
        return given
    try:
        metadata, strays = decode(type_named("meta.v1.ObjectMeta"), given, old)
    except DecodeError as error:
        raise DecodeError(f"{prefix}metadata: {error}") from None
    unknown += (f"{prefix}metadata.{path}" for path in strays)
    return metadata


def _respelled(value: Any) -> Any:
    """Go holds a number as an int64 or a float64, and writes a whole one without a fraction."""
    if type(value) is float and value.is_integer() and abs(value) < _INT64:
        return int(value)
    if type(value) is int and not -_INT64 <= value < _INT64:
        try:
            return float(value)
        except OverflowError:
            raise DecodeError(
                "json: cannot unmarshal number into Go value of type float64"
            ) from None
    return value


def with_defaults(schema: Schema, value: Any) -> Any:
    if value is None and not schema.nullable:
        value = schema.default
    if not schema.has_defaults:
        return value
    if isinstance(value, list) and schema.items:
        return _unless_unchanged([with_defaults(schema.items, item) for item in value], value)
    if not isinstance(value, dict):
        return value
    changes = {
        name: with_defaults(child, child.default)
        for name, child in schema.properties.items()
        if child.default is not None and name not in value
    }
    for name, given in value.items():
        if (child := schema.field(name)) and (result := with_defaults(child, given)) is not given:
            changes[name] = result
    return value | changes if changes else value


def _unless_unchanged(items: list[Any], before: list[Any]) -> list[Any]:
    return before if all(a is b for a, b in zip(items, before, strict=True)) else items
