"""The schemas of kinds, in the dialect of OpenAPI v3.

A built-in kind's comes from the schema table, with the `x-kubernetes-*` extensions that tell a
client how lists merge. A custom kind's is what its definition declares, with the metadata added.
"""

from collections.abc import Callable
from typing import Any

from kubeling.apiserver.openapi.descriptions import Description, Descriptions, of_shared_fields
from kubeling.apiserver.openapi.own_words import OF_SPECIAL_TYPES
from kubeling.machinery.objects import Object, filled
from kubeling.machinery.resources import Resource
from kubeling.machinery.schema.catalog import SchemaField, SchemaType, openapi_name, type_named
from kubeling.registry.rest.kind import Kind

GVK = "x-kubernetes-group-version-kind"
REFERENCE = "#/components/schemas/"
QUANTITY = "io.k8s.apimachinery.pkg.api.resource.Quantity"
INT_OR_STRING = "io.k8s.apimachinery.pkg.util.intstr.IntOrString"

_META = "io.k8s.apimachinery.pkg.apis.meta.v1"
_EXTENSIONS = "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1"
_STRING, _OBJECT, _INTEGER = {"type": "string"}, {"type": "object"}, {"type": "integer"}
_PLAIN: dict[str, Object] = {
    "string": _STRING,
    "bool": {"type": "boolean"},
    "int32": _INTEGER | {"format": "int32"},
    "int64": _INTEGER | {"format": "int64"},
    "float": {"type": "number", "format": "double"},
    "bytes": _STRING | {"format": "byte"},
}
_NAMED: dict[str, tuple[str, Object]] = {
    "duration": (f"{_META}.Duration", _STRING),
    "time": (f"{_META}.Time", _STRING | {"format": "date-time"}),
    "microtime": (f"{_META}.MicroTime", _STRING | {"format": "date-time"}),
    "quantity": (QUANTITY, {"oneOf": [_STRING, {"type": "number"}]}),
    "intorstring": (INT_OR_STRING, {"oneOf": [_INTEGER, _STRING], "format": "int-or-string"}),
    "any": ("io.k8s.apimachinery.pkg.runtime.RawExtension", _OBJECT),
    "schema-or-array": (f"{_EXTENSIONS}.JSONSchemaPropsOrArray", {}),
    "schema-or-bool": (f"{_EXTENSIONS}.JSONSchemaPropsOrBool", {}),
    "schema-or-strings": (f"{_EXTENSIONS}.JSONSchemaPropsOrStringArray", {}),
}
_ANY_WITHIN: dict[str, tuple[str, Object]] = {
    "meta.v1.ManagedFieldsEntry": (f"{_META}.FieldsV1", _OBJECT),
    "apiextensions.v1.JSONSchemaProps": (f"{_EXTENSIONS}.JSON", {}),
}
_ZEROS: Object = {"string": "", "bool": False, "int32": 0, "int64": 0, "float": 0, "struct": {}}


def gvk_of(resource: Resource, kind: str = "") -> Object:
    return {"group": resource.group, "version": resource.version, "kind": kind or resource.kind}


def with_children(schema: Object, change: Callable[[Object], Object]) -> Object:
    """Changes the schemas of the properties, items and map values."""
    result = schema.copy()
    if "properties" in schema:
        result["properties"] = {name: change(each) for name, each in schema["properties"].items()}
    for keyword in ("items", "additionalProperties"):
        if isinstance(schema.get(keyword), dict):
            result[keyword] = change(schema[keyword])
    return result


class Schemas:
    """Each method returns a reference, and defines what that refers to.

    The built-in types get their texts only if `described`.
    """

    def __init__(self, *, described: bool) -> None:
        self._descriptions = Descriptions() if described else None
        self.definitions: dict[str, Object] = {}

    def meta(self, name: str) -> Object:
        if name == "Patch":
            return self._special(f"{_META}.Patch", _OBJECT)
        return self._struct(type_named(f"meta.v1.{name}"))

    def object_of(self, kind: Kind) -> Object:
        if kind.built_in:
            return self.marked(self._struct(kind.schema), gvk_of(kind.resource))
        name = _custom_name(kind.resource, kind.resource.kind)
        if name not in self.definitions:
            self._define(name, self._custom(kind.openapi or _OBJECT, root=True) | _selectable(kind))
        return self.marked({"$ref": REFERENCE + name}, gvk_of(kind.resource))

    def list_of(self, kind: Kind) -> Object:
        if kind.built_in:
            reference = self._struct(type_named(f"{kind.schema.name}List"))
        else:
            properties = self._shared("ListMeta")
            properties["items"] = {"type": "array", "items": self.object_of(kind)}
            schema = _OBJECT | {"required": ["items"], "properties": properties}
            name = _custom_name(kind.resource, kind.list_kind)
            reference = self._define(name, schema | _selectable(kind))
        return self.marked(reference, gvk_of(kind.resource, kind.list_kind))

    def marked(self, reference: Object, gvk: Object) -> Object:
        """Says that the schema is that of a kind."""
        kinds = self.definitions[reference["$ref"].removeprefix(REFERENCE)].setdefault(GVK, [])
        if gvk not in kinds:
            kinds.append(gvk)
        return reference

    def _define(self, name: str, schema: Object) -> Object:
        self.definitions.setdefault(name, schema.copy())
        return {"$ref": REFERENCE + name}

    def _special(self, name: str, schema: Object) -> Object:
        """A type that is not made of fields, such as a quantity."""
        text = OF_SPECIAL_TYPES[name.rpartition(".")[2]]
        return self._define(name, schema | {"description": text})

    def _struct(self, type_: SchemaType) -> Object:
        name = openapi_name(type_.name)
        if name not in self.definitions:
            self._define(name, _OBJECT)  # ahead of its fields, which may lead back to it
            fields = type_.fields.values()
            texts = self._descriptions.of(type_.name) if self._descriptions else Description()
            details = {
                "description": texts.of_type,
                "required": [field.name for field in fields if field.required],
                "properties": {field.name: self._property(type_, field, texts) for field in fields},
                "x-kubernetes-map-type": type_named(type_.name).atomic and "atomic",
            }
            self.definitions[name] |= _present(details)
        return {"$ref": REFERENCE + name}

    def _property(self, owner: SchemaType, field: SchemaField, texts: Description) -> Object:
        type_, default = field.type, field.default
        is_always_written = not field.pointer and (type_.form == "struct" or not field.omitempty)
        if default is None and is_always_written:
            default = _ZEROS.get(type_.form)
        inherited = type_.form == "any" or (type_.name and type_named(type_.name).atomic)
        extras = {
            "description": texts.of_fields.get(field.name),
            "x-kubernetes-list-type": type_.list_type,
            "x-kubernetes-list-map-keys": type_.list_keys,
            "x-kubernetes-map-type": type_.atomic and not inherited and "atomic",
            "x-kubernetes-patch-merge-key": type_.patch_key,
            "x-kubernetes-patch-strategy": ",".join(type_.patch_strategies),
        }
        return self._value(owner, type_, default) | _present(extras)

    def _value(self, owner: SchemaType, type_: SchemaType, default: Any) -> Object:
        schema: Object
        if type_.item:
            item = self._value(owner, type_.item, _ZEROS.get(type_.item.form))
            item = item["allOf"][0] if item.keys() == {"allOf"} else item
            if type_.form == "list":
                return {"type": "array", "items": item}
            return _OBJECT | {"additionalProperties": item}
        if type_.form == "struct":
            schema = {"allOf": [self._struct(type_)]}
        elif type_.form in _PLAIN:
            schema = filled(_PLAIN[type_.form], enum=sorted(type_.enum) or None)
        else:
            special = _ANY_WITHIN.get(owner.name) if type_.form == "any" else None
            schema = {"allOf": [self._special(*special or _NAMED[type_.form])]}
        return filled(schema, default=default)

    def _shared(self, metadata: str) -> Object:
        reference: Object = {"allOf": [self.meta(metadata)]}
        schemas = {"apiVersion": _STRING, "kind": _STRING, "metadata": reference}
        return {
            name: schema | _present({"description": of_shared_fields().get(name)})
            for name, schema in schemas.items()
        }

    def _custom(self, declared: Object, root: bool = False) -> Object:
        schema = with_children(declared, self._custom)
        if schema.get("x-kubernetes-int-or-string") and not schema.keys() & {"anyOf", "allOf"}:
            schema["anyOf"] = [_INTEGER, _STRING]
        embedded = schema.get("x-kubernetes-embedded-resource")
        if root or embedded:
            schema["properties"] = schema.get("properties", {}) | self._shared("ObjectMeta")
        if embedded:
            required = [*schema.get("required", ()), "kind", "apiVersion"]
            schema["required"] = list(dict.fromkeys(required))
        return schema


def _present(fields: Object) -> Object:
    return {name: value for name, value in fields.items() if value}


def _custom_name(resource: Resource, kind: str) -> str:
    return ".".join([*reversed(resource.group.split(".")), resource.version, kind])


def _selectable(kind: Kind) -> Object:
    fields = [{"fieldPath": path} for path in kind.selectable]
    return _present({"x-kubernetes-selectable-fields": fields})
