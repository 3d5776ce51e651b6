"""Reads Kubernetes' protobuf encoding into the same values that JSON would give.

A body is four magic bytes and an envelope (`runtime.Unknown`), whose field 1 names the kind and
whose field 2 holds the object. The schema table has each field's number, so no generated code is
needed. Types that JSON writes as one scalar, such as a time or a quantity, are small messages here.

Upstream: `Serializer`, in staging/src/k8s.io/apimachinery/pkg/runtime/serializer/protobuf.
"""

import base64
import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from kubeling.machinery import times
from kubeling.machinery.encoding.json_text import MAX_DEPTH, MAX_VALUES, parse_json
from kubeling.machinery.objects import Object
from kubeling.machinery.schema.catalog import SchemaField, SchemaType, type_named

MAGIC = b"k8s\0"
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
SCHEMA = "apiextensions.v1.JSONSchemaProps"


def parse_protobuf(body: bytes, type_: SchemaType) -> Object:
    """Reads the envelope, and the object inside it as the given type."""
    if not body.startswith(MAGIC):
        raise ValueError("provided data does not appear to be a protobuf message")
    try:
        envelope = dict(records(body[len(MAGIC) :]))
        type_meta = dict(records(envelope.get(1, b"")))
        names = {"apiVersion": _text(type_meta.get(1, b"")), "kind": _text(type_meta.get(2, b""))}
        return _Reader().message(type_, envelope.get(2, b""), 0) | names
    except (IndexError, TypeError, AttributeError, OverflowError, struct.error):
        raise ValueError("proto: the message is cut short or has a wrong wire type") from None


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """A signed 64-bit number, and the position after it."""
    result = 0
    for shift in range(0, 70, 7):
        byte = data[position]
        position += 1
        result |= (byte & 0x7F) << shift
        if byte < 0x80:
            result &= (1 << 64) - 1
            return result - (result >> 63 << 64), position
    raise ValueError("proto: integer overflow")


def _packed_integers(data: bytes) -> Iterator[int]:
    """The items of a repeated number, which protobuf may pack into one record."""
    position = 0
    while position < len(data):
        value, position = _varint(data, position)
        yield value


def records(data: bytes) -> Iterator[tuple[int, Any]]:
    """Yields each field's number and its value: an int for a varint, and bytes for all else."""
    position = 0
    while position < len(data):
        tag, position = _varint(data, position)
        if tag & 7 == _SIZED:
            size, position = _varint(data, position)
        elif tag & 7 == _VARINT:
            value, position = _varint(data, position)
            yield tag >> 3, value
            continue
        else:
            size = {_FIXED64: 8, _FIXED32: 4}.get(tag & 7, -1)
        if not 0 <= size <= len(data) - position:
            raise ValueError("proto: unexpected end of data")
        yield tag >> 3, data[position : position + size]
        position += size


@cache
def _by_number(type_: SchemaType) -> dict[int, SchemaField]:
    return {field.number: field for field in type_.declared if field.number}


class _Reader:
    def __init__(self) -> None:
        self._values_left = MAX_VALUES

    def message(self, type_: SchemaType, data: bytes, depth: int) -> Object:
        if depth > MAX_DEPTH // 2:  # a list or map between two messages is a level too
            raise ValueError("exceeded max depth")
        result: Object = {}
        fields = _by_number(type_)
        for number, raw in records(data):
            if (field := fields.get(number)) is None:
                continue
            item = field.type.child("")
            if field.inline:
                result |= self.message(field.type, raw, depth)
            elif field.type.form == "map":
                entry = dict(records(raw))
                value = self._value(item, entry[2], depth) if 2 in entry else None
                result.setdefault(field.name, {})[_text(entry.get(1, b""))] = value
            elif field.type.form == "list" and not field.wrapped:
                is_packed = item.form in ("int32", "int64") and isinstance(raw, bytes)
                items = _packed_integers(raw) if is_packed else [raw]
                values = (self._value(item, each, depth) for each in items)
                result.setdefault(field.name, []).extend(values)
            else:
                result[field.name] = self._value(field.type, raw, depth)
        return result

    def _value(self, type_: SchemaType, raw: Any, depth: int) -> Any:
        self._values_left -= 1
        if self._values_left < 0:
            raise ValueError(f"proto: the message has more than {MAX_VALUES} values")
        if type_.form == "struct":
            return self.message(type_, raw, depth + 1)
        if type_.form == "list":
            return [self._value(type_.child(""), item, depth) for _, item in records(raw)]
        if read := _SCALARS.get(type_.form):
            return read(raw)
        if read := _SMALL_MESSAGES.get(type_.form):
            return read(dict(records(raw)))
        return self._schema_union(type_.form, list(records(raw)), depth)

    def _schema_union(self, form: str, fields: list[tuple[int, Any]], depth: int) -> Any:
        schema = type_named(SCHEMA)
        first, second = ([raw for number, raw in fields if number == n] for n in (1, 2))
        if form == "schema-or-bool":
            return self._value(schema, second[0], depth) if second else any(first)
        if first:
            return self._value(schema, first[0], depth)
        item = schema if form == "schema-or-array" else SchemaType("string")
        return [self._value(item, raw, depth) for raw in second]


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _moment(write: Callable[[float], str]) -> Callable[[dict[int, Any]], str | None]:
    return lambda m: write(m.get(1, 0) + m.get(2, 0) // 1000 / 1e6) if m else None


_SCALARS: dict[str, Callable[[Any], Any]] = {
    "string": _text,
    "bool": lambda raw: bool(raw + 0),
    "int32": lambda raw: raw + 0,  # the addition refuses bytes
    "int64": lambda raw: raw + 0,
    "float": lambda raw: struct.unpack("<d", raw)[0],
    "bytes": lambda raw: base64.b64encode(raw).decode(),
}
_SMALL_MESSAGES: dict[str, Callable[[dict[int, Any]], Any]] = {
    "time": _moment(times.timestamp),
    "microtime": _moment(times.micro_timestamp),
    "duration": lambda m: times.go_duration(m.get(1, 0) / 1e9),
    "quantity": lambda m: _text(m.get(1, b"0")),
    "intorstring": lambda m: _text(m.get(3, b"")) if m.get(1) else m.get(2, 0) + 0,
    "any": lambda m: parse_json(m[1])[0] if m.get(1) else None,
}
