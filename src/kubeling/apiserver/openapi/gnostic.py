"""Writes OpenAPI v2 in the protobuf messages of gnostic, which is the form that client-go reads.

The field numbers are those of `OpenAPIv2.proto`, in github.com/google/gnostic-models.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from kubeling.machinery.encoding.protobuf_writing import double, integer, sized, text
from kubeling.machinery.objects import Object

_Write = Callable[[int, Any], bytes]
"""Takes the number of a field and its value."""
_Fields = Mapping[str, tuple[int, _Write]]
"""By their names in JSON. `x-` stands for all extensions."""


def document(info: Object, paths: Mapping[str, bytes], definitions: Mapping[str, bytes]) -> bytes:
    """The whole message, from path items and schemas that are already encoded."""
    head = text(1, "2.0") + sized(2, text(1, info["title"]) + text(2, info["version"]))
    all_paths = b"".join(_named(2, *each) for each in paths.items())
    all_definitions = b"".join(_named(1, *each) for each in definitions.items())
    return head + sized(8, all_paths) + sized(9, all_definitions)


def path_item(value: Object) -> bytes:
    return _message(_PATH_ITEM, value)


def schema(value: Object) -> bytes:
    return _message(_SCHEMA, value)


def _named(number: int, name: str, data: bytes) -> bytes:
    return sized(number, text(1, name) + sized(2, data))


def _yaml(value: Any) -> bytes:
    """A value of any type travels as YAML text, of which JSON is a form."""
    return sized(2, msgspec.json.encode(value))


def _any(number: int, value: Any) -> bytes:
    return sized(number, _yaml(value))


def _each(write: _Write) -> _Write:
    return lambda number, values: b"".join([write(number, value) for value in values])


def _boxed(write: _Write) -> _Write:
    """As the first field of a message of its own."""
    return lambda number, value: sized(number, write(1, value))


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
    return lambda number, value: sized(number, _message(fields, value))


def _schema(number: int, value: Object) -> bytes:
    return sized(number, schema(value))


def _properties(number: int, schemas: Object) -> bytes:
    return sized(number, b"".join([_named(1, n, schema(each)) for n, each in schemas.items()]))


def _schema_or_flag(number: int, value: Object | bool) -> bytes:
    return sized(number, integer(2, value) if isinstance(value, bool) else _schema(1, value))


def _parameter(number: int, value: Object) -> bytes:
    if value["in"] == "body":
        return sized(number, sized(1, _message(_BODY_PARAMETER, value)))
    return sized(number, _plain_parameter(value["name"], value["type"], value["in"]))


@lru_cache(maxsize=256)
def _plain_parameter(name: str, type_: str, place: str) -> bytes:
    common = text(2, place) + text(4, name)
    if place == "path":
        return sized(2, sized(4, integer(1, True) + common + text(5, type_)))
    return sized(2, sized(3, common + text(6, type_)))


def _responses(number: int, by_code: Object) -> bytes:
    write = _nested({"description": (1, text), "schema": (2, _boxed(_schema))})
    return sized(number, b"".join([_named(1, c, write(1, each)) for c, each in by_code.items()]))


_SCHEMA: _Fields = {
    "$ref": (1, text),
    "format": (2, text),
    "title": (3, text),
    "description": (4, text),
    "multipleOf": (6, double),
    "maximum": (7, double),
    "exclusiveMaximum": (8, integer),
    "minimum": (9, double),
    "exclusiveMinimum": (10, integer),
    "maxLength": (11, integer),
    "minLength": (12, integer),
    "pattern": (13, text),
    "maxItems": (14, integer),
    "minItems": (15, integer),
    "uniqueItems": (16, integer),
    "maxProperties": (17, integer),
    "minProperties": (18, integer),
    "required": (19, _each(text)),
    "enum": (20, _each(_any)),
    "additionalProperties": (21, _schema_or_flag),
    "type": (22, _boxed(text)),
    "items": (23, _boxed(_schema)),
    "properties": (25, _properties),
    "example": (30, _any),
    "x-": (31, _any),
}
_BODY_PARAMETER: _Fields = {
    "name": (2, text),
    "in": (3, text),
    "required": (4, integer),
    "schema": (5, _schema),
}
_OPERATION: _Fields = {
    "tags": (1, _each(text)),
    "operationId": (5, text),
    "produces": (6, _each(text)),
    "consumes": (7, _each(text)),
    "parameters": (8, _each(_boxed(_parameter))),
    "responses": (9, _responses),
    "schemes": (10, _each(text)),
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
