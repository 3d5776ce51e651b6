"""What makes a schema structural, and its defaults valid.

In full OpenAPI a field may be declared only inside one branch of an `anyOf`. Whether it is known,
and so whether it is pruned, would then depend on the value. A structural schema declares every
field and its type outside such branches. The branches may only restrict values further.

Upstream: `ValidateStructural`, in staging/src/k8s.io/apiextensions-apiserver/pkg/apiserver/schema,
and `ValidateDefaults`, in
staging/src/k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting.
"""

from collections.abc import Iterator

from kubeling.machinery import field_errors
from kubeling.machinery.field_errors import FieldError
from kubeling.machinery.objects import Object
from kubeling.machinery.patterns import compiled_pattern
from kubeling.machinery.schema.decoding import DecodeError
from kubeling.registry.crd.coercion import prune
from kubeling.registry.crd.place import Place
from kubeling.registry.crd.schema import RESOURCE_FIELDS, RULES, Schema
from kubeling.registry.crd.validation import embedded_problems, located
from kubeling.registry.crd.values import value_problems
from kubeling.registry.validation.checks import Field

EMBEDDED = "x-kubernetes-embedded-resource"
INT_OR_STRING = "x-kubernetes-int-or-string"
LIST_KEYS = "x-kubernetes-list-map-keys"
LIST_TYPE = "x-kubernetes-list-type"
MAP_TYPE = "x-kubernetes-map-type"
PRESERVES = "x-kubernetes-preserve-unknown-fields"

_ROOT, _ITEM, _FIELD = "at the root", "for specified array items", "for specified object fields"
_AN_ITEM = "[]"
_INT_OR_STRING_PATTERN = [{"type": "integer"}, {"type": "string"}]
_NOT_IN_ALTERNATIVES = {
    **dict.fromkeys(("type", "title", "description", LIST_KEYS, RULES), "empty"),
    **dict.fromkeys(("additionalProperties", "default", LIST_TYPE, MAP_TYPE), "undefined"),
    **dict.fromkeys(("nullable", PRESERVES, EMBEDDED, INT_OR_STRING), "false"),
}


def demand(field: Field, wanted: str, complaint: str) -> None:
    """The field must have exactly this value."""
    if field.value is None:
        field.missing(complaint)
    elif field.value != wanted:
        field.invalid(complaint)


def junctions(node: Field) -> Iterator[Field]:
    """The schemas directly under `allOf`, `anyOf`, `oneOf` and `not`."""
    for name in ("allOf", "anyOf", "oneOf"):
        if name in node.value:
            yield from node[name]
    if "not" in node.value:
        yield node["not"]


def check_structure(root: Field) -> None:
    _check_node(root, _ROOT)
    root["additionalProperties"].absent("must not be used at the root")
    if root["type"] and root["type"].value != "object":
        root["type"].invalid("must be object at the root")
    if (metadata := root["properties"].key("metadata")) and _restricts_metadata(metadata.value):
        metadata.forbidden(
            "must not specify anything other than name and generateName, "
            "but metadata is implicitly specified"
        )
    for branch in junctions(root):
        _check_declared(branch, root)


def _restricts_metadata(keywords: Object) -> bool:
    free = {"type", "default", "properties", "example", "externalDocs"}
    return bool(
        keywords.keys() - free or keywords.get("properties", {}).keys() - {"name", "generateName"}
    )


def _check_node(node: Field, level: str) -> None:
    keywords = node.value
    if EMBEDDED in keywords:
        _check_embedded(node)
    elif not keywords.keys() & {"type", INT_OR_STRING, PRESERVES}:
        node["type"].missing(f"must not be empty {level}")
    if keywords.get("type") == "array":
        node["items"].required("must be specified")
    for name in (PRESERVES, EMBEDDED) if INT_OR_STRING in keywords else ():
        if name in keywords:
            node[name].invalid(f"must be false if {INT_OR_STRING} is true")
    if level == _ROOT or EMBEDDED in keywords:
        for name, type_ in zip(RESOURCE_FIELDS, ("string", "string", "object"), strict=True):
            if (field := node["properties"].key(name)) and field["type"].value != type_:
                field["type"].invalid(f"must be {type_}")
    _check_restrictions(node, exempt=_int_or_string_alternatives(keywords))
    for _, child in node["properties"].entries():
        _check_node(child, _FIELD)
    for name, below in (("additionalProperties", _FIELD), ("items", _ITEM)):
        if isinstance(keywords.get(name), dict):
            _check_node(node[name], below)


def _check_embedded(node: Field) -> None:
    demand(node["type"], "object", f"must be object if {EMBEDDED} is true")
    node["additionalProperties"].absent(f"must not be used if {EMBEDDED} is set")
    if not node[PRESERVES]:
        node["properties"].required(f"must not be empty if {EMBEDDED} is true without {PRESERVES}")


def _int_or_string_alternatives(keywords: Object) -> list[Object]:
    """The one way in which alternatives may name types."""
    homes = (keywords, *keywords.get("allOf", ())[:1])
    return [
        each
        for home in homes
        if home.get("anyOf") == _INT_OR_STRING_PATTERN
        for each in home["anyOf"]
    ]


def _check_restrictions(node: Field, exempt: list[Object]) -> None:
    if "pattern" in node.value:
        try:
            compiled_pattern(node.value["pattern"])
        except ValueError as error:
            node["pattern"].invalid(
                f"must be a valid regular expression, but isn't: error parsing regexp: {error}"
            )
    for branch in junctions(node):
        if not any(branch.value is each for each in exempt):
            _check_alternative(branch, exempt)


def _check_alternative(node: Field, exempt: list[Object]) -> None:
    _check_restrictions(node, exempt)
    for keyword, blank in _NOT_IN_ALTERNATIVES.items():
        if keyword in node.value:
            node[keyword].forbidden(f"must be {blank} to be structural")
    node["properties"].key("metadata").absent("must not be specified in a nested context")
    for child in (node["items"], *(each for _, each in node["properties"].entries())):
        if child:
            _check_alternative(child, [])


def _check_declared(restriction: Field, declared: Field) -> None:
    """An alternative may restrict only what the schema proper declares."""
    if not declared:
        declared.missing(f"because it is defined in {restriction.path}")
        return
    for branch in junctions(restriction):
        _check_declared(branch, declared)
    if restriction["items"]:
        _check_declared(restriction["items"], declared["items"])
    for name, child in restriction["properties"].entries():
        _check_declared(child, declared["properties"].key(name))


def check_defaults(node: Field, schema: Schema, within: tuple[str, ...] = ()) -> None:
    """Each default must be valid by its own schema, and have no unknown fields.

    Inside the metadata of an embedded resource, `within` is the path from that resource.
    """
    if schema.default is not None:
        default = node["default"]
        if within:
            _check_metadata_default(default, within)
        default.found.extend(located(default.path, _default_problems(schema, bool(within))))
    if not schema.has_defaults:
        return
    if schema.items:
        check_defaults(node["items"], schema.items, (*within, _AN_ITEM) if within else ())
    for name, child in schema.properties.items():
        inside = within or (schema.is_resource and name in RESOURCE_FIELDS)
        check_defaults(node["properties"].key(name), child, (*within, name) if inside else ())


def _check_metadata_default(default: Field, within: tuple[str, ...]) -> None:
    value = default.value
    for step in reversed(within):
        value = [value] if step == _AN_ITEM else {step: value}
    schema = Schema({EMBEDDED: True})
    try:
        resource = prune(schema, {"apiVersion": "v1", "kind": "Sample"} | value)[0]
        complaints = list(map(str, embedded_problems(Place(schema, resource))))
    except DecodeError as error:
        complaints = [str(error)]
    if complaints:
        default.invalid(f"must result in valid metadata: {', '.join(complaints)}")


def _default_problems(schema: Schema, in_metadata: bool) -> list[FieldError]:
    if schema.is_resource and not schema.embedded:
        schema = Schema(schema.keywords | {EMBEDDED: True})
    place = Place(schema, schema.default)
    try:
        unknown = prune(schema, place.value)[1]
    except DecodeError as error:
        return [field_errors.invalid("", place.value, str(error))]
    found = embedded_problems(place) or value_problems(place)
    if schema.has_rules and not found:
        from kubeling.registry.crd.rules import rule_problems

        # A default is held to its rules both as an update of itself, and as a new value.
        found, forgiven = rule_problems(place._replace(old=place.value))
        found = [*found, *forgiven] or rule_problems(place)[0]
    if not in_metadata and any("metadata." not in path for path in unknown):
        found.append(field_errors.invalid("", place.value, "must not have unknown fields"))
    return found
