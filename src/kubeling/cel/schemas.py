"""Makes CEL types from a CRD's schema, and from the table of built-in kinds.

A type also carries the largest size of its values, for the estimate of cost. Where the schema sets
no bound, that is as much as fits in one request.

Upstream: `SchemaDeclType`, in staging/src/k8s.io/apiserver/pkg/cel/common/schemas.go.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from kubeling.cel import types
from kubeling.cel.types import DYN, STRING, Type, escaped, list_of, map_of, object_of
from kubeling.machinery.objects import Object, dig
from kubeling.machinery.schema import catalog
from kubeling.machinery.sharing import once_per_value

_LARGEST_VALUE = types.MAX_REQUEST_BYTES - 2  # less its quotes or brackets
_BYTES_PER_CHARACTER = 4
_SCALARS = {"boolean": types.BOOL, "integer": types.INT, "number": types.DOUBLE}
_TIMES = {
    "duration": replace(types.DURATION, min_bytes=3, size=32),
    "date": replace(types.TIMESTAMP, min_bytes=12, size=12, format="date"),
    "date-time": replace(types.TIMESTAMP, min_bytes=21, size=32),
}
_TABLE_SCALARS = {
    "string": STRING,
    "bool": types.BOOL,
    "int32": types.INT,
    "int64": types.INT,
    "float": types.DOUBLE,
    "bytes": types.BYTES,
    "time": types.TIMESTAMP,
    "microtime": types.TIMESTAMP,
}


def schema_type(schema: Object, resource_root: bool = False) -> Type | None:
    """The type of `self` in a rule at this schema, or None if the schema leaves it open."""
    return _root_type(schema) if resource_root else _inner_type(schema)


@once_per_value
def _root_type(schema: Object) -> Type | None:
    return _type(schema | {"x-kubernetes-embedded-resource": True}, "selfType")


@once_per_value
def _inner_type(schema: Object) -> Type | None:
    return _type(schema, "selfType")


def _type(schema: Object, name: str) -> Type | None:
    if schema.get("x-kubernetes-int-or-string"):
        return DYN.bounded(_longest(schema, _BYTES_PER_CHARACTER))
    match schema.get("type", ""):
        case "string":
            return _string(schema)
        case "array":
            return _list(schema, name)
        case "object" if isinstance(schema.get("additionalProperties"), dict):
            item = _type(schema["additionalProperties"], f"{name}.@elem")
            return item and map_of(item, _most(schema, "maxProperties", item.min_bytes + 6))
        case "object":
            return _object(schema, name)
        case scalar:
            return _SCALARS.get(scalar)


def _most(schema: Object, keyword: str, bytes_each: int) -> int:
    return max(0, schema.get(keyword, _LARGEST_VALUE // bytes_each))


def _longest(schema: Object, bytes_each: int) -> int:
    return max(0, schema["maxLength"]) * bytes_each if "maxLength" in schema else _LARGEST_VALUE


def _string(schema: Object) -> Type:
    if time := _TIMES.get(schema.get("format", "")):
        return time
    if schema.get("format") == "byte":
        return types.BYTES.bounded(_longest(schema, 1))
    if schema.get("enum") and "maxLength" not in schema:
        lengths = [len(value.encode()) for value in schema["enum"] if isinstance(value, str)]
        return STRING.bounded(max(lengths, default=0))
    return STRING.bounded(_longest(schema, _BYTES_PER_CHARACTER))


def _list(schema: Object, name: str) -> Type | None:
    items = schema.get("items")
    if not (item := _type(items, f"{name}.@idx") if isinstance(items, dict) else None):
        return None
    type_ = list_of(item, _most(schema, "maxItems", item.min_bytes + 1))
    if schema.get("x-kubernetes-list-type") in ("set", "map"):
        return replace(type_, identity=tuple(schema.get("x-kubernetes-list-map-keys") or ()))
    return type_


def _object(schema: Object, name: str) -> Type:
    properties = schema.get("properties") or {}
    if schema.get("x-kubernetes-embedded-resource"):
        properties = _with_identity(properties)
    fields, min_bytes = {}, 2
    for key, child in properties.items():
        identifier = escaped(key)
        if type_ := _type(child, f"{name}.{identifier}"):
            if identifier:
                fields[identifier] = type_
            if key in (schema.get("required") or ()) and child.get("default") is None:
                min_bytes += len(key) + type_.min_bytes + 4
    return replace(object_of(name, fields), min_bytes=min_bytes)


def _with_identity(properties: Object) -> Object:
    """Every resource shows its kind and its name, whatever its schema says."""
    text = {"type": "string"}
    names = {"name": text, "generateName": text}
    declared = dig(properties, "metadata", "properties", default={})
    if properties.keys() >= {"kind", "apiVersion"} and declared.keys() >= names.keys():
        return properties
    metadata = {"type": "object", "properties": names}
    return properties | {"kind": text, "apiVersion": text, "metadata": metadata}


def resource_type(schema: Object) -> Type:
    """The type of a custom resource as a policy sees it, with all of its metadata."""
    metadata = table_type(catalog.type_named("meta.v1.ObjectMeta"))
    root = _root_type(schema)
    fields = root.fields if root else None
    return object_of("selfType", {**fields, "metadata": metadata}) if fields else DYN


def table_type(row: catalog.SchemaType) -> Type:
    """The CEL type of a built-in type."""
    if row.form == "struct":
        return object_of(catalog.openapi_name(row.name), _TableFields(row))
    if row.item:
        return (list_of if row.form == "list" else map_of)(table_type(row.item))
    return _TABLE_SCALARS.get(row.form, DYN)


class _TableFields(Mapping[str, Type]):
    """The fields of a struct, made on demand since types refer to each other in circles."""

    def __init__(self, row: catalog.SchemaType) -> None:
        self._row = row

    def __getitem__(self, name: str) -> Type:
        return table_type(self._row.fields[types.unescaped(name)].type)

    def __iter__(self) -> Iterator[str]:
        return filter(None, map(escaped, self._row.fields))

    def __len__(self) -> int:
        return len(self._row.fields)
