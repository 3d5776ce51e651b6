"""A definition's OpenAPI schema as a tree, with one node for each field.

The schema is structural: each field has one type, which no `anyOf` or `oneOf` can change. So a
value can be pruned and defaulted by walking down this tree beside it. A schema can have thousands
of nodes of which an object uses few, so each is worked out when it is first visited. The `has_`
properties let a walk skip a subtree that holds nothing for it.

Upstream: `Structural`, in staging/src/k8s.io/apiextensions-apiserver/pkg/apiserver/schema.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from kubeling.machinery.objects import Object, canonical
from kubeling.machinery.schema.catalog import ANY, SchemaField, SchemaType, type_named

if TYPE_CHECKING:
    from kubeling.registry.crd.compilation import ValidationRule

RESOURCE_FIELDS = ("apiVersion", "kind", "metadata")
RULES = "x-kubernetes-validations"

_SCALAR_FORMS = {"string": "string", "integer": "int64", "number": "float", "boolean": "bool"}


class Schema:
    """One node. `keywords` is its JSON, where a flag such as `nullable` is true or absent."""

    def __init__(self, keywords: Object, *, root: bool = False) -> None:
        self.keywords = keywords
        self.type: str = keywords.get("type", "")
        self.default = keywords.get("default")
        self.nullable = "nullable" in keywords
        self.preserves = "x-kubernetes-preserve-unknown-fields" in keywords
        self.embedded = "x-kubernetes-embedded-resource" in keywords
        self.is_resource = root or self.embedded
        self.int_or_string = "x-kubernetes-int-or-string" in keywords
        self.list_type: str = keywords.get("x-kubernetes-list-type", "atomic")
        self.list_keys: list[str] = keywords.get("x-kubernetes-list-map-keys", [])

    @cached_property
    def properties(self) -> "dict[str, Schema]":
        return {name: Schema(each) for name, each in self.keywords.get("properties", {}).items()}

    @cached_property
    def additional(self) -> "Schema | None":
        """The schema of a map's entries. `additionalProperties: true` admits any, and has none."""
        return _nested(self.keywords.get("additionalProperties"))

    @cached_property
    def items(self) -> "Schema | None":
        return _nested(self.keywords.get("items"))

    @cached_property
    def branches(self) -> "dict[str, list[Schema]]":
        """The alternatives under each of `anyOf`, `oneOf`, `allOf` and `not` that it has."""
        listed = {name: self.keywords.get(name) for name in ("anyOf", "oneOf", "allOf")}
        listed["not"] = [self.keywords["not"]] if "not" in self.keywords else None
        return {name: list(map(Schema, each)) for name, each in listed.items() if each}

    @cached_property
    def rules(self) -> "list[ValidationRule]":
        """The CEL rules of a node that declares some. CEL is slow to import, so that waits."""
        from kubeling.registry.crd.compilation import rules_of_resource, rules_of_value

        return (rules_of_resource if self.is_resource else rules_of_value)(self.keywords)

    def field(self, name: str) -> "Schema | None":
        """The schema of the value under this key, whether it is a property or an entry of a map."""
        return self.properties.get(name) or self.additional

    def children(self) -> "Iterator[Schema]":
        yield from self.properties.values()
        yield from filter(None, (self.additional, self.items))

    @cached_property
    def has_defaults(self) -> bool:
        """Whether any node below this one has a default."""
        return any(each.default is not None or each.has_defaults for each in self.children())

    @cached_property
    def has_rules(self) -> bool:
        return RULES in self.keywords or any(each.has_rules for each in self.children())

    @cached_property
    def has_embedded(self) -> bool:
        return self.embedded or any(each.has_embedded for each in self.children())

    @cached_property
    def has_unique_lists(self) -> bool:
        return self.list_type != "atomic" or any(c.has_unique_lists for c in self.children())

    def has_keys(self, item: Any) -> bool:
        """Whether an item of this map list has all the fields that identify it."""
        return isinstance(item, dict) and all(key in item for key in self.list_keys)

    def identity(self, item: Any) -> bytes:
        """What tells an item of this map list from the others."""
        keys = [item.get(key) for key in self.list_keys] if isinstance(item, dict) else item
        return canonical(keys)

    @cached_property
    def as_type(self) -> SchemaType:
        """The node in the form of the built-in schema table, which server-side apply reads.

        It is made from a copy, since to refer back to this node would be a reference cycle.
        """
        return _as_type(Schema(self.keywords, root=self.is_resource), is_open=False)


def _as_type(schema: Schema, is_open: bool) -> SchemaType:
    """An apply may name unknown fields anywhere below a schema that preserves them: it is open."""
    keywords, is_open = schema.keywords, is_open or schema.preserves
    if schema.type == "array":
        item = _as_type(schema.items, is_open) if schema.items else ANY
        return SchemaType(
            "list", item=item, list_type=schema.list_type, list_keys=tuple(schema.list_keys)
        )
    if schema.type == "string" and keywords.get("format", "byte") != "byte":
        return SchemaType("intorstring")  # any scalar, until validation
    if schema.type in _SCALAR_FORMS:
        return SchemaType(_SCALAR_FORMS[schema.type])
    atomic = keywords.get("x-kubernetes-map-type") == "atomic"
    if schema.additional:
        return SchemaType("map", item=_as_type(schema.additional, is_open), atomic=atomic)
    if not (schema.type or schema.properties or schema.is_resource):
        return ANY
    takes_others = keywords.get("additionalProperties", is_open)
    fields = partial(_fields, schema, is_open)
    return SchemaType(
        "struct", item=ANY if takes_others else None, atomic=atomic, load_fields=fields
    )


def _fields(schema: Schema, is_open: bool) -> list[SchemaField]:
    fields = {
        name: SchemaField(name, _as_type(each, is_open), pointer=True, default=each.default)
        for name, each in schema.properties.items()
    }
    if schema.is_resource:
        fields |= {name: SchemaField(name, SchemaType("string")) for name in ("apiVersion", "kind")}
        fields["metadata"] = SchemaField("metadata", type_named("meta.v1.ObjectMeta"))
    return list(fields.values())


def _nested(keywords: Any) -> Schema | None:
    return Schema(keywords) if isinstance(keywords, dict) else None
