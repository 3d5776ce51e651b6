"""Brings a value into the shape of its schema: unknown fields pruned, and defaults filled in.

A built-in object loses a misspelt field because its type has no place for it. Pruning does the same
for a custom one, so that nothing is stored that a later schema might give a meaning to.
`x-kubernetes-preserve-unknown-fields` turns it off for a subtree.

What is already in shape comes back as the same value, not a copy. Values of the wrong type pass
untouched, for validation to report.

Upstream: `Prune`, in staging/src/k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning, and
`Default`, in staging/src/k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting.
"""

from typing import Any

from kubeling.machinery.encoding.json_text import Steps, path_text
from kubeling.machinery.objects import EMPTY, Object, same
from kubeling.machinery.schema.catalog import type_named
from kubeling.machinery.schema.decoding import MOST_UNKNOWN, DecodeError, decode
from kubeling.machinery.schema.scalars import with_whole_numbers
from kubeling.registry.crd.schema import RESOURCE_FIELDS, Schema

_NOTHING_KNOWN = Schema({})
_ANYTHING = Schema({"x-kubernetes-preserve-unknown-fields": True})
_INT64 = 2**63


def prune(
    schema: Schema, value: Any, old: Any = None, *, keeps_nulls: bool = False
) -> tuple[Any, list[str]]:
    """The value without its unknown fields, and their paths. Raises DecodeError for bad metadata.

    A part that equals the same part of `old` is taken from there, unchecked. A field that is null,
    but may not be and has no default, is dropped. With `keeps_nulls` it stays wherever validation
    will refuse it.
    """
    pruning = _Pruning(keeps_nulls)
    result = pruning.of_value(schema, value, old, ())
    return result, sorted(pruning.unknown, key=_reporting_order)


def _reporting_order(path: str) -> tuple[bool, bool, str]:
    return not path.startswith("metadata."), ".metadata." in path, path


class _Pruning:
    """In each method, `keeps` says that the schema above preserves unknown fields."""

    def __init__(self, keeps_nulls: bool) -> None:
        self._keeps_nulls = keeps_nulls
        self.unknown: list[str] = []

    def of_value(
        self, schema: Schema, value: Any, old: Any, path: Steps, keeps: bool = False
    ) -> Any:
        if not isinstance(value, dict | list):
            return _respelled(value)
        if old is not None and same(value, old):
            return old
        keeps = keeps or schema.preserves
        if isinstance(value, dict):
            return self._of_object(schema, value, old, path, keeps)
        of_items, before = schema.items or _NOTHING_KNOWN, old if isinstance(old, list) else ()
        items = [
            self.of_value(of_items, item, before[i] if i < len(before) else None, (path, i), keeps)
            for i, item in enumerate(value)
        ]
        return _unless_unchanged(items, value)

    def _of_object(
        self, schema: Schema, value: Object, old: Any, path: Steps, keeps: bool
    ) -> Object:
        before = old if isinstance(old, dict) else EMPTY
        result = {}
        for name, given in value.items():
            if schema.is_resource and name in RESOURCE_FIELDS:
                result[name] = self._of_resource_field(name, given, before.get(name), (path, name))
            elif child := schema.field(name):
                if given is not None or self._keeps_null(child):
                    result[name] = self.of_value(child, given, before.get(name), (path, name))
            elif "additionalProperties" in schema.keywords:
                result[name] = self.of_value(_NOTHING_KNOWN, given, None, (path, name))
            elif keeps:
                result[name] = self.of_value(_ANYTHING, given, before.get(name), (path, name))
            else:
                self._report((path, name))
        unchanged = len(result) == len(value) and all(result[k] is v for k, v in value.items())
        return value if unchanged else result

    def _keeps_null(self, schema: Schema) -> bool:
        if schema.nullable or schema.default is not None:
            return True
        return self._keeps_nulls and bool(schema.type or schema.int_or_string)

    def _of_resource_field(self, name: str, given: Any, old: Any, path: Steps) -> Any:
        if name != "metadata":
            if not isinstance(given, str) and not (given is None and self._keeps_nulls):
                raise DecodeError(f"{path_text(path)}: Invalid value: must be a string")
            return given
        try:
            metadata, strays = _decode_metadata(given, old)
        except DecodeError as error:
            raise DecodeError(f"{path_text(path)}: {error}") from None
        for stray in strays:
            self._report((path, stray))
        return metadata

    def _report(self, path: Steps) -> None:
        if len(self.unknown) < MOST_UNKNOWN:
            self.unknown.append(path_text(path))


def _decode_metadata(given: Any, old: Any) -> tuple[Any, list[str]]:
    metadata = type_named("meta.v1.ObjectMeta")
    try:
        return decode(metadata, given, old)
    except DecodeError:
        return decode(metadata, with_whole_numbers(given), old)  # `1.0` is an integer here too


def _respelled(value: Any) -> Any:
    """Go holds a number as an int64 or a float64, and writes a whole one without a fraction."""
    if type(value) is float and value.is_integer() and abs(value) < _INT64:
        return int(value)
    if type(value) is int and not -_INT64 <= value < _INT64:
        try:
            return float(value)
        except OverflowError:
            why = "json: cannot unmarshal number into Go value of type float64"
            raise DecodeError(why) from None
    return value


def with_defaults(schema: Schema, value: Any) -> Any:
    """A default fills a missing field only if the object that holds the field is there."""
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
