"""Which of OpenAPI's keywords a definition's schema may use, and how Kubernetes' own combine.

Kubernetes takes a subset of OpenAPI. `$ref` is out, so a schema is a finite tree, and `uniqueItems`
is out because it takes quadratic time. It adds keywords of its own, such as
`x-kubernetes-list-type`, which tell server-side apply how to merge a list.

Upstream: `ValidateCustomResourceDefinitionOpenAPISchema`, in
staging/src/k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation.
"""

from collections.abc import Iterator
from typing import NamedTuple

from kubeling.registry.crd.definition.structure import (
    EMBEDDED,
    LIST_KEYS,
    LIST_TYPE,
    MAP_TYPE,
    PRESERVES,
    check_defaults,
    check_structure,
    demand,
    junctions,
)
from kubeling.registry.crd.schema import RESOURCE_FIELDS, RULES, Schema
from kubeling.registry.validation.checks import Field

_TYPES = ("array", "boolean", "integer", "number", "object", "string")
_UNSUPPORTED = ("id", "additionalItems", "patternProperties", "definitions", "dependencies", "$ref")
# The status is validated apart from the rest, so nothing at the root may tie the two together.
_AT_ROOT_WITH_STATUS = (
    *("description", "type", "format", "title", "maximum", "exclusiveMaximum", "minimum"),
    *("exclusiveMinimum", "maxLength", "minLength", "pattern", "maxItems", "minItems"),
    *("uniqueItems", "multipleOf", "required", "items", "properties", "externalDocs", "example"),
    *(PRESERVES, RULES),
)


class _Context(NamedTuple):
    root: bool = False
    in_metadata: bool = False
    no_defaults: str = ""
    """If defaults are forbidden here, the words for this place in the refusal."""


def check_schema(root: Field, *, has_status: bool, accepted_before: bool) -> None:
    """Checks the keywords, the structure, the defaults and the CEL rules, in that order.

    Each stage relies on those before it. A schema that the definition already had is
    `accepted_before`, and is not checked again.
    """
    if has_status:
        _check_root_with_status(root)
    if accepted_before:
        return
    root["nullable"].absent("nullable cannot be true at the root")
    before, unreadable = len(root.found), list[str]()
    _check_keywords(root, _Context(root=True), unreadable)
    if unreadable:
        if len(root.found) == before:
            root.holding("").invalid(f"OpenAPIV3Schema '{unreadable[0]}' is not supported")
        return
    faulty = [problem.path for problem in root.found[before:]]
    before = len(root.found)
    check_structure(root)
    schema = Schema(root.value, root=True)
    if len(root.found) == before:
        check_defaults(root, schema)
    if len(root.found) == before and schema.has_rules:
        from kubeling.registry.crd.definition.rules import check_expressions

        check_expressions(root, schema, faulty)


def _check_root_with_status(root: Field) -> None:
    if root["type"] and root["type"].value != "object":
        root["type"].invalid(
            'only "object" is allowed as the type at the root of the schema if the status '
            "subresource is enabled"
        )
    elif any(keyword not in _AT_ROOT_WITH_STATUS for keyword in root.value):
        root.invalid(
            f"only [{' '.join(_AT_ROOT_WITH_STATUS)}] fields are allowed at the root of the "
            "schema if the status subresource is enabled"
        )


def _check_keywords(node: Field, context: _Context, unreadable: list[str]) -> None:
    """Adds to `unreadable` each keyword that keeps the schema from being read as a structure."""
    keywords = node.value
    if not keywords.keys() <= {"type", "description", "format", "properties", "required"}:
        unreadable += _check_supported(node)
        _check_placement(node, context)
        _check_topology(node)
    if RULES in keywords:
        from kubeling.registry.crd.definition.rules import check_declarations

        check_declarations(node)
    if keywords.get("type") not in (None, *_TYPES):
        node["type"].unsupported(*_TYPES)
    if keywords.get("type") == "null":
        node["type"].forbidden("type cannot be set to null, use nullable as an alternative")
    for child, below in _children(node, context):
        _check_keywords(child, below, unreadable)


def _children(node: Field, context: _Context) -> Iterator[tuple[Field, _Context]]:
    keywords, below = node.value, context._replace(root=False) if context.root else context
    for name, child in node["properties"].entries():
        if name in RESOURCE_FIELDS and (context.root or EMBEDDED in keywords):
            place = f"in top-level {name}" if context.root else context.no_defaults
            yield child, _Context(in_metadata=True, no_defaults=place)
        else:
            yield child, below
    if isinstance(keywords.get("additionalProperties"), dict):
        place = "inside additionalProperties applying to object metadata"
        entries = below._replace(no_defaults=place) if context.in_metadata else below
        yield node["additionalProperties"], entries
    if items := keywords.get("items"):
        for item in node["items"] if isinstance(items, list) else [node["items"]]:
            yield item, below
    for branch in junctions(node):
        yield branch, below


def _check_supported(node: Field) -> list[str]:
    keywords = node.value
    found = [keyword for keyword in _UNSUPPORTED if keyword in keywords]
    for keyword in found:
        node[keyword].forbidden(f"{keyword} is not supported")
    if "$schema" in keywords:
        found.append("schema")
    if isinstance(keywords.get("items"), list):
        node["items"].forbidden("items must be a schema object and not an array")
        found.append("items")
    if keywords.get(PRESERVES) is False:
        node[PRESERVES].invalid("must be true or undefined")
        found.append(PRESERVES)
    return found


def _check_placement(node: Field, context: _Context) -> None:
    keywords = node.value
    if context.no_defaults and "default" in keywords:
        node["default"].forbidden(f"must not be set {context.no_defaults}")
    if context.in_metadata:
        node[EMBEDDED].absent("must not be used inside of resource meta")
    if "uniqueItems" in keywords:
        node["uniqueItems"].forbidden(
            "uniqueItems cannot be set to true since the runtime complexity becomes quadratic"
        )
    if "properties" in keywords and keywords.get("additionalProperties", True) is not True:
        node["additionalProperties"].forbidden(
            "additionalProperties and properties are mutual exclusive"
        )


def _check_topology(node: Field) -> None:
    """The keywords that say how a list or a map is merged must fit its type and its items."""
    keywords = node.value
    for keyword, type_, choices in (
        (MAP_TYPE, "object", ("atomic", "granular")),
        (LIST_TYPE, "array", ("atomic", "set", "map")),
    ):
        if keyword in keywords:
            demand(node["type"], type_, f"must be {type_} if {keyword} is specified")
            if keywords[keyword] not in choices:
                node[keyword].unsupported(*choices)
    if LIST_KEYS in keywords:
        demand(node[LIST_TYPE], "map", f"must be map if {LIST_KEYS} is non-empty")
    if (list_type := keywords.get(LIST_TYPE)) not in ("set", "map"):
        return
    items = node["items"]
    if list_type == "map":
        node[LIST_KEYS].required(f"must not be empty if {LIST_TYPE} is map")
        items.required(f"must have a schema if {LIST_TYPE} is map")
        if isinstance(items.value, list):
            items.invalid(f"must only have a single schema if {LIST_TYPE} is map")
    if isinstance(items.value, dict):
        items["nullable"].absent(f"cannot be nullable when {LIST_TYPE} is {list_type}")
        if list_type == "map":
            _check_list_keys(node[LIST_KEYS], items)
        elif keywords.get("type") == "array":
            _check_set_items(items)


def _check_set_items(items: Field) -> None:
    complaint = f"must be atomic as item of a list with {LIST_TYPE}=set"
    if items["type"].value == "array" and items[LIST_TYPE].value not in (None, "atomic"):
        items[LIST_TYPE].invalid(complaint)
    if items["type"].value == "object" and items[MAP_TYPE].value != "atomic":
        items[MAP_TYPE].invalid(complaint)


def _check_list_keys(keys: Field, items: Field) -> None:
    is_object, listed = items["type"].value == "object", keys.value or []
    if not is_object:
        items["type"].invalid(f"must be object if parent array's {LIST_TYPE} is map")
    elif len(set(listed)) < len(listed):
        keys.invalid("must not contain duplicate entries")
    required = set(items["required"].value or ())
    for name in listed:
        if not (key := items["properties"].key(name)):
            if is_object:
                keys.invalid("entries must all be names of item properties")
            continue
        if is_object and key["type"].value in ("array", "object"):
            key["type"].invalid(f"must be a scalar type if parent array's {LIST_TYPE} is map")
        reason = f"this property is in {LIST_KEYS}, so it"
        if "default" not in key.value and name not in required:
            key["default"].missing(f"{reason} must have a default or be a required property")
        key["nullable"].absent(f"{reason} cannot be nullable")
