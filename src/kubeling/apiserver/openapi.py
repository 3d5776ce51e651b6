"""OpenAPI v3, from the schema table. kubectl reads it to validate and to compute patches."""

from kubeling.model.objects import Object, filled
from kubeling.model.resources import group_version_path
from kubeling.model.schema.catalog import Field, Type, openapi_name
from kubeling.model.version import GIT_VERSION
from kubeling.registry.catalog import Catalog
from kubeling.registry.kind import Kind
from kubeling.registry.patching import patch_types

_STRING = {"type": "string"}
_SCALARS: dict[str, Object] = {
    "string": _STRING,
    "duration": _STRING,
    "bool": {"type": "boolean"},
    "int32": {"type": "integer", "format": "int32"},
    "int64": {"type": "integer", "format": "int64"},
    "float": {"type": "number", "format": "double"},
    "bytes": _STRING | {"format": "byte"},
    "time": _STRING | {"format": "date-time"},
    "microtime": _STRING | {"format": "date-time"},
    "quantity": {"oneOf": [_STRING, {"type": "number"}]},
    "intorstring": {"oneOf": [{"type": "integer"}, _STRING], "format": "int-or-string"},
}
_WRITE_PARAMETERS = [
    {"name": name, "in": "query", "schema": _STRING}
    for name in ("dryRun", "fieldManager", "fieldValidation")
]


def openapi_document(kinds: Catalog, parts: list[str]) -> Object | None:
    """Takes the segments of a path under /openapi/v3."""
    by_path: dict[str, list[Kind]] = {}
    for kind in kinds:
        by_path.setdefault(group_version_path(kind.resource.api_version)[1:], []).append(kind)
    if not parts:
        return {"paths": {path: {"serverRelativeURL": f"/openapi/v3/{path}"} for path in by_path}}
    served = by_path.get("/".join(parts))
    return _group_version(served) if served else None


def _group_version(kinds: list[Kind]) -> Object:
    schemas: Object = {}
    paths: Object = {}
    for kind in kinds:
        resource = kind.resource
        gvk = {"group": resource.group, "version": resource.version, "kind": resource.kind}
        reference = _schema(kind.schema, schemas)
        schemas[openapi_name(kind.schema.name)]["x-kubernetes-group-version-kind"] = [gvk]
        scope = "/namespaces/{namespace}" if resource.namespaced else ""
        path = f"{group_version_path(resource.api_version)}{scope}/{resource.plural}"
        operation = {
            "parameters": _WRITE_PARAMETERS,
            "responses": {"200": {"description": "OK"}},
            "x-kubernetes-group-version-kind": gvk,
        }
        body = {"content": {"*/*": {"schema": reference}}}
        paths[path] = {"post": operation | {"requestBody": body}}
        if "patch" in kind.verbs:
            body = {
                "content": {media: {"schema": {"type": "object"}} for media in patch_types(kind)}
            }
            paths[path + "/{name}"] = {"patch": operation | {"requestBody": body}}
    info = {"title": "Kubernetes", "version": GIT_VERSION}
    return {"openapi": "3.0.0", "info": info, "paths": paths, "components": {"schemas": schemas}}


def _schema(type_: Type, schemas: Object) -> Object:
    """Adds the structs that the type refers to."""
    if type_.item:
        item = _schema(type_.item, schemas)
        if type_.form == "list":
            return {"type": "array", "items": item}
        return {"type": "object", "additionalProperties": item}
    if type_.form != "struct":
        return filled(_SCALARS.get(type_.form, {"type": "object"}), enum=type_.enum or None)
    name = openapi_name(type_.name)
    if name not in schemas:
        definition = schemas[name] = {"type": "object"}
        fields = type_.fields.values()
        definition |= filled(
            {"properties": {field.name: _property(field, schemas) for field in fields}},
            required=[field.name for field in fields if field.required] or None,
        )
    return {"$ref": f"#/components/schemas/{name}"}


def _property(field: Field, schemas: Object) -> Object:
    type_ = field.type
    schema = _schema(type_, schemas)
    extensions = {
        "x-kubernetes-list-type": type_.list_type,
        "x-kubernetes-list-map-keys": type_.list_keys,
        "x-kubernetes-patch-merge-key": type_.patch_key,
        "x-kubernetes-patch-strategy": ",".join(type_.patch_strategies),
    }
    schema = {"allOf": [schema]} if "$ref" in schema else schema
    return schema | {name: value for name, value in extensions.items() if value}
