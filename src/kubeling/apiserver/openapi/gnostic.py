"""Writes OpenAPI v2 in the protobuf messages of gnostic, which is the form that client-go reads."""

import struct
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from kubeling.model.objects import Object

_Write = Callable[[int, Any], bytes]
"""Takes the number of a field and its value."""
_Fields = Mapping[str, tuple[int, _Write]]
"""By their names in JSON. `x-` stands for all extensions."""


def document(info: Object, paths: Mapping[str, bytes], definitions: Mapping[str, bytes]) -> bytes:
    return b"".join(
        (
            _text(1, "2.0"),
            _sized(2, _text(1, info["title"]) + _text(2, info["version"])),
            _sized(8, b"".join(_named(2, *each) for each in paths.items())),
            _sized(9, b"".join(_named(1, *each) for each in definitions.items())),
        )
    )


def path_item(value: Object) -> bytes:
    return _message(_PATH_ITEM, value)


def schema(value: Object) -> bytes:
    return _message(_SCHEMA, value)


@lru_cache(maxsize=1024)
def _varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    return (
        bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
    )


def _sized(number: int, data: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _text(number: int, text: str) -> bytes:
    return _sized(number, text.encode())


def _integer(number: int, value: int) -> bytes:
    return _varint(number << 3) + _varint(int(value))


def _double(number: int, value: float) -> bytes:
    return _varint(number << 3 | 1) + struct.pack("<d", value)


def _named(number: int, name: str, data: bytes) -> bytes:
    return _sized(number, _text(1, name) + _sized(2, data))


def _yaml(value: Any) -> bytes:
    """A value of any type travels as YAML text, of which JSON is a form."""
    return _sized(2, msgspec.json.encode(value))


def _any(number: int, value: Any) -> bytes:
    return _sized(number, _yaml(value))


def _each(write: _Write) -> _Write:
    return lambda number, values: b"".join([write(number, value) for value in values])


def _boxed(write: _Write) -> _Write:
    """As the first field of a message of its own."""
    return lambda number, value: _sized(number, write(1, value))


def _message(fields: _Fields, value: Object) -> bytes:
    parts = []
    for name, child in value.items():
        if name in fields:
            number, write = fields[name]
            parts.append(write(number, child))
        elif name.startswith("x-"):
            parts.append(_named(fields["x-"][0], name, _yaml(child)))
    return b"".join(parts)


def _nested(fields: _Fields) -> _Write:
    return lambda number, value: _sized(number, _message(fields, value))


def _schema(number: int, value: Object) -> bytes:
    return _sized(number, schema(value))


def _properties(number: int, schemas: Object) -> bytes:
    return _sized(number, b"".join([_named(1, n, schema(each)) for n, each in schemas.items()]))


def _schema_or_flag(number: int, value: Object | bool) -> bytes:
    return _sized(number, _integer(2, value) if isinstance(value, bool) else _schema(1, value))


def _parameter(number: int, value: Object) -> bytes:
    if value["in"] == "body":
        return _sized(number, _sized(1, _message(_BODY_PARAMETER, value)))
    return _sized(number, _plain_parameter(value["name"], value["type"], value["in"]))


@lru_cache(maxsize=256)
def _plain_parameter(name: str, type_: str, place: str) -> bytes:
    common = _text(2, place) + _text(4, name)
    if place == "path":
        return _sized(2, _sized(4, _integer(1, True) + common + _text(5, type_)))
    return _sized(2, _sized(3, common + _text(6, type_)))


def _responses(number: int, by_code: Object) -> bytes:
    write = _nested({"description": (1, _text), "schema": (2, _boxed(_schema))})
    return _sized(number, b"".join([_named(1, c, write(1, each)) for c, each in by_code.items()]))


_SCHEMA: _Fields = {
    "$ref": (1, _text),
    "format": (2, _text),
    "title": (3, _text),
    "description": (4, _text),
    "multipleOf": (6, _double),
    "maximum": (7, _double),
    "exclusiveMaximum": (8, _integer),
    "minimum": (9, _double),
    "exclusiveMinimum": (10, _integer),
    "maxLength": (11, _integer),
    "minLength": (12, _integer),
    "pattern": (13, _text),
    "maxItems": (14, _integer),
    "minItems": (15, _integer),
    "uniqueItems": (16, _integer),
    "maxProperties": (17, _integer),
    "minProperties": (18, _integer),
    "required": (19, _each(_text)),
    "enum": (20, _each(_any)),
    "additionalProperties": (21, _schema_or_flag),
    "type": (22, _boxed(_text)),
    "items": (23, _boxed(_schema)),
    "properties": (25, _properties),
    "example": (30, _any),
    "x-": (31, _any),
}
_BODY_PARAMETER: _Fields = {
    "name": (2, _text),
    "in": (3, _text),
    "required": (4, _integer),
    "schema": (5, _schema),
}
_OPERATION: _Fields = {
    "tags": (1, _each(_text)),
    "operationId": (5, _text),
    "produces": (6, _each(_text)),
    "consumes": (7, _each(_text)),
    "parameters": (8, _each(_boxed(_parameter))),
    "responses": (9, _responses),
    "schemes": (10, _each(_text)),
    "x-": (13, _any),
}
_PATH_ITEM: _Fields = {
    "get": (2, _nested(_OPERATION)),
    "put": (3, _nested(_OPERATION)),
    "post": (4, _nested(_OPERATION)),
    "delete": (5, _nested(_OPERATION)),
    "patch": (8, _nested(_OPERATION)),
    "parameters": (9, _each(_boxed(_parameter))),
}
