"""Writes an object of a built-in kind in Kubernetes' protobuf encoding.

This is the reverse of `protobuf`, which describes the format. `sized`, `text`, `integer` and
`double` each encode one field, given its number, and serve for any other message too.

Upstream: `Serializer`, in staging/src/k8s.io/apimachinery/pkg/runtime/serializer/protobuf.
"""

import base64
import struct
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from kubeling.machinery import times
from kubeling.machinery.encoding.protobuf import MAGIC, SCHEMA
from kubeling.machinery.objects import Object
from kubeling.machinery.schema.catalog import SchemaType, type_named, type_of

_OF_ALL_GROUPS = ("Status", "APIVersions", "APIGroupList", "APIGroup", "APIResourceList")


def write_protobuf(obj: Object) -> bytes:
    api_version, kind = obj.get("apiVersion", ""), obj["kind"]  # the oldest documents name none
    is_shared = kind in _OF_ALL_GROUPS or api_version.startswith("meta.k8s.io/")
    type_ = type_named(f"meta.v1.{kind}") if is_shared else type_of(api_version, kind)
    return MAGIC + sized(1, text(1, api_version) + text(2, kind)) + sized(2, _message(type_, obj))


def write_event(type_: str, obj: Object) -> bytes:
    """One frame of a watch: four bytes of length, and a WatchEvent."""
    event = text(1, type_) + sized(2, sized(1, write_protobuf(obj)))
    return len(event).to_bytes(4) + event


@lru_cache(maxsize=1024)
def _varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def sized(number: int, data: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def text(number: int, value: str) -> bytes:
    return sized(number, value.encode())


def integer(number: int, value: int) -> bytes:
    return _varint(number << 3) + _varint(int(value))


def double(number: int, value: float) -> bytes:
    return _varint(number << 3 | 1) + struct.pack("<d", value)


def _message(type_: SchemaType, obj: Object) -> bytes:
    return b"".join(_fields(type_, obj))


def _fields(type_: SchemaType, obj: Object) -> Iterator[bytes]:
    for field in type_.declared:
        number, item = field.number, field.type.child("")
        if not number or (value := obj if field.inline else obj.get(field.name)) is None:
            continue
        if field.type.form == "map":
            yield from (sized(number, text(1, k) + _value(2, item, v)) for k, v in value.items())
        elif field.type.form == "list" and not field.wrapped:
            yield from (_value(number, item, each) for each in value)
        else:
            yield _value(number, field.type, value)


def _value(number: int, type_: SchemaType, value: Any) -> bytes:
    if value is None:
        return sized(number, b"")
    if type_.form == "struct":
        return sized(number, _message(type_, value))
    if type_.form == "list":
        return sized(number, b"".join(_value(1, type_.child(""), each) for each in value))
    if write := _SCALARS.get(type_.form):
        return write(number, value)
    if message := _SMALL_MESSAGES.get(type_.form):
        return sized(number, message(value))
    return sized(number, _schema_union(type_.form, value))


def _schema_union(form: str, value: Any) -> bytes:
    schema = type_named(SCHEMA)
    if isinstance(value, list):
        item = schema if form == "schema-or-array" else SchemaType("string")
        return b"".join(_value(2, item, each) for each in value)
    if form != "schema-or-bool":
        return _value(1, schema, value)
    return integer(1, value) if type(value) is bool else integer(1, 1) + _value(2, schema, value)


def _moment(value: str) -> bytes:
    seconds, micros = divmod(round(times.parse_timestamp(value) * 1e6), 10**6)
    return integer(1, seconds) + integer(2, micros * 1000)


_SCALARS: dict[str, Callable[[int, Any], bytes]] = {
    "string": text,
    "bool": integer,
    "int32": integer,
    "int64": integer,
    "float": double,
    "bytes": lambda number, value: sized(number, base64.b64decode(value)),
}
_SMALL_MESSAGES: dict[str, Callable[[Any], bytes]] = {
    "time": _moment,
    "microtime": _moment,
    "duration": lambda value: integer(1, round(times.parse_duration(value) * 1e9)),
    "quantity": lambda value: text(1, value),
    "intorstring": lambda v: integer(1, 1) + text(3, v) if type(v) is str else integer(2, v),
    "any": lambda value: sized(1, msgspec.json.encode(value)),
}
