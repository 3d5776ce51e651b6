"""OpenAPI v2: one document for all kinds, as JSON or as protobuf.

It is put together from parts that are kept encoded, so a new custom resource costs only its own.
"""

from collections.abc import Callable
from functools import lru_cache
from http import HTTPStatus

import msgspec

from kubeling.apiserver.openapi import gnostic, schemas
from kubeling.apiserver.openapi.operations import Operation, paths_of
from kubeling.apiserver.openapi.v3 import SECURITY, info_of
from kubeling.apiserver.replies import HashedDocument
from kubeling.clock.turns import in_turns
from kubeling.machinery.objects import Object, filled, updated
from kubeling.machinery.release import Release
from kubeling.registry.rest.kind import Kind

_ONLY_IN_V3 = {"allOf", "anyOf", "oneOf", "not", "nullable", "default"}
_KEEPS_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
_KEPT_PARTS, _PARTS_AT_ONCE = 1024, 4
_Parts = dict[str, bytes]


async def document_of(
    release: Release, kinds: tuple[Kind, ...], as_protobuf: bool
) -> HashedDocument:
    """The whole document. It gives way to other work while it makes the parts."""
    custom = [(kind,) for kind in kinds if not kind.built_in]
    await in_turns(lambda some: _parts(some, as_protobuf), custom[:_KEPT_PARTS], _PARTS_AT_ONCE)
    return _assembled(release, kinds, as_protobuf)


@lru_cache(maxsize=2)
def _assembled(release: Release, kinds: tuple[Kind, ...], as_protobuf: bool) -> HashedDocument:
    paths: _Parts = {}
    definitions: _Parts = {}
    custom = [(kind,) for kind in kinds if not kind.built_in]
    # The built-in kinds come last, so that no custom resource can take the name of their types.
    for some in (*custom, tuple(kind for kind in kinds if kind.built_in)):
        their_paths, their_definitions = _parts(some, as_protobuf)
        paths |= their_paths
        definitions |= their_definitions
    paths, definitions = dict(sorted(paths.items())), dict(sorted(definitions.items()))
    if as_protobuf:
        return HashedDocument.of(gnostic.document(info_of(release), paths, definitions))
    document = {
        "swagger": "2.0",
        "info": info_of(release),
        "paths": {name: msgspec.Raw(text) for name, text in paths.items()},
        "definitions": {name: msgspec.Raw(text) for name, text in definitions.items()},
        "securityDefinitions": SECURITY,
        "security": [{"BearerToken": []}],
    }
    return HashedDocument.of(msgspec.json.encode(document))


@lru_cache(maxsize=_KEPT_PARTS + 1)
def _parts(kinds: tuple[Kind, ...], as_protobuf: bool) -> tuple[_Parts, _Parts]:
    # A custom kind's part has built-in types too, but the document takes those from the last part.
    used = schemas.Schemas(described=all(kind.built_in for kind in kinds))
    paths = paths_of(kinds, used, _written, _parameter)
    definitions = {name: _definition(name, each) for name, each in used.definitions.items()}
    if as_protobuf:
        return _encoded(paths, gnostic.path_item), _encoded(definitions, gnostic.schema)
    return _encoded(paths, msgspec.json.encode), _encoded(definitions, msgspec.json.encode)


def _encoded(values: Object, encode: Callable[[Object], bytes]) -> _Parts:
    return {name: encode(value) for name, value in values.items()}


def _parameter(name: str, type_: str) -> Object:
    return {"name": name, "in": "query", "type": type_, "uniqueItems": True}


def _written(operation: Operation) -> Object:
    parameters = [_parameter(*each) for each in sorted(operation.parameters.items())]
    if operation.body:
        body = {"name": "body", "in": "body", "schema": _schema(operation.body)}
        parameters.insert(0, body | operation.body_requirement)
    responses = {
        str(code): {"description": HTTPStatus(code).phrase, "schema": _schema(operation.result)}
        for code in operation.codes
    }
    return filled(
        operation.facts,
        consumes=operation.consumes,
        produces=operation.produces,
        schemes=["https"],
        parameters=parameters or None,
        responses=responses | {"401": {"description": "Unauthorized"}},
    )


def _definition(name: str, schema: Object) -> Object:
    if name in (schemas.QUANTITY, schemas.INT_OR_STRING):
        return _schema(schema) | {"type": "string"}
    if schema.get(_KEEPS_UNKNOWN):
        return {"type": "object", schemas.GVK: schema[schemas.GVK]}
    return _schema(schema)


def _schema(schema: Object) -> Object:
    """Turns a v3 schema into v2.

    Where v2 cannot say the same it says less, never more, since
    kubectl must not refuse a valid object.
    """
    result = {name: value for name, value in schema.items() if name not in _ONLY_IN_V3}
    wrapped = (schema.get("allOf") or [{}])[0]  # v3 wraps a reference that has siblings
    if reference := schema.get("$ref") or wrapped.get("$ref"):
        return result | {"$ref": "#/definitions/" + reference.removeprefix(schemas.REFERENCE)}
    if schema.get("nullable") or schema.get(_KEEPS_UNKNOWN):
        result = updated(result, items=None, properties=None)
        if schema.get("nullable") or schema.get("type") in ("object", "array"):
            result = updated(result, type=None)
    if "required" in result:
        properties = result.get("properties", {})
        required = [n for n in result["required"] if not properties.get(n, {}).get("nullable")]
        result = updated(result, required=required or None)
    return schemas.with_children(result, _schema)
