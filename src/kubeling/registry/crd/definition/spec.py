"""The rules for a definition's names, versions, subresources, columns and conversion.

Some problems are reported at paths that `v1` does not have, such as `spec.validation`. They are
those of Kubernetes' internal type, which still has the shape of `v1beta1`. The scope and the kind
may be corrected until the definition is established, since no object can exist before that.

Upstream: `ValidateCustomResourceDefinition`, in
staging/src/k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation.
"""

from collections.abc import Callable, Hashable, Iterator

from kubeling.machinery import names
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import canonical, dig, same
from kubeling.registry.crd.conversion import REVIEW_VERSIONS
from kubeling.registry.crd.definition.accessors import has_broken_bundle
from kubeling.registry.crd.definition.approval import check_approval
from kubeling.registry.crd.definition.keywords import check_schema
from kubeling.registry.crd.json_path import resolve_field_path
from kubeling.registry.crd.schema import Schema
from kubeling.registry.crd.validation import kind_name
from kubeling.registry.validation.checks import Field
from kubeling.registry.validation.client_config import check_client_config

_COLUMN_TYPES = ("boolean", "date", "integer", "number", "string")
_COLUMN_FORMATS = ("byte", "date", "date-time", "double", "float", "int32", "int64", "password")
_MOST_SELECTABLE = 8
_LONGEST_WARNING = 256


def _joined(rule: names.Rule) -> Callable[[str], list[str]]:
    return lambda text: [",".join(complaints)] if (complaints := rule(text)) else []


_label = _joined(names.dns_1035_label)


def check_definition(definition: Field) -> None:
    spec, meta = definition["spec"], definition["metadata"]
    established = definition.updating and condition_holds(definition.old, "Established")
    _check_identity(spec, established=established)
    if not definition.updating:
        expected = f"{spec['names']['plural'].value}.{spec['group'].value}"
        for name in (meta["generateName"], meta["name"]):
            if name and name.value != expected:
                name.invalid('must be spec.names.plural+"."+spec.group')
    _check_versions(spec)
    _check_conversion(spec["conversion"])
    if established:
        _check_bundle_stays_sound(definition)
    _check_stored_versions(definition["status"]["storedVersions"], spec["versions"])
    check_approval(definition)
    if preserves := spec["preserveUnknownFields"]:
        if (strategy := spec["conversion"]["strategy"]).value != "None":
            strategy.invalid("must be None if spec.preserveUnknownFields is true")
        preserves.invalid(
            "cannot set to true, set x-kubernetes-preserve-unknown-fields to true in "
            "spec.versions[*].schema instead"
        )


def _check_bundle_stays_sound(definition: Field) -> None:
    if has_broken_bundle(definition.value) and not has_broken_bundle(definition.old):
        bundle = definition["spec"]["conversion"]["webhookClientConfig"]["caBundle"]
        bundle.invalid("unable to load root certificates: unable to parse bytes as PEM block")


def _check_identity(spec: Field, *, established: bool) -> None:
    group = spec["group"].required().matches(_joined(names.dns_subdomain))
    wanted = spec["names"]
    if not names.dns_subdomain(group.value) and "." not in group.value:
        group.invalid("should be a domain with at least one dot")
    spec["scope"].required().one_of("Cluster", "Namespaced")
    for name in ("plural", "singular", "kind", "listKind"):
        wanted[name].required()
    check_names(wanted)
    group.immutable()
    wanted["plural"].immutable()
    if established:
        spec["scope"].immutable()
        wanted["kind"].immutable()


def check_names(given: Field) -> None:
    for name in ("plural", "singular"):
        given[name].matches(_label)
    for name in (*given["shortNames"], *given["categories"]):
        name.must_match(_label)
    kind, list_kind = given["kind"].matches(kind_name), given["listKind"].matches(kind_name)
    if kind and kind.value == list_kind.value:
        list_kind.invalid("kind and listKind may not be the same")


def _check_versions(spec: Field) -> None:
    versions = spec["versions"]
    for version in versions:
        version["name"].must_match(_label)
        version["schema"]["openAPIV3Schema"].required("schemas are required")
        _check_warning(version)
    spec["version"].holding(versions[0]["name"].value).matches(_label)
    listed = versions.value or ()
    if len({version["name"] for version in listed}) < len(listed):
        versions.invalid("must contain unique version names")
    if sum(version["storage"] for version in listed) != 1:
        versions.invalid("must have exactly one version marked as storage version")
    accepted = {canonical(version.get("schema")) for version in versions.old or ()}
    for schema, users in _per_version(spec, "schema", "validation"):
        has_status = any(user["subresources"]["status"] for user in users)
        if root := schema["openAPIV3Schema"]:
            known = bool(accepted) and canonical(schema.value) in accepted
            check_schema(root, has_status=has_status, accepted_before=known)
    for subresources, _ in _per_version(spec, "subresources"):
        _check_scale(subresources["scale"])
    for columns, _ in _per_version(spec, "additionalPrinterColumns"):
        for column in columns:
            _check_column(column)
    for selectable, users in _per_version(spec, "selectableFields"):
        _check_selectable(selectable, users)


def _per_version(
    spec: Field, name: str, shared_name: str = ""
) -> Iterator[tuple[Field, list[Field]]]:
    """The field `name` of each version, with the versions that it applies to.

    If all versions agree, Kubernetes checks it once, and reports it as a field of the spec.
    """
    versions = list(spec["versions"])
    if versions and all(same(each[name].value, versions[0][name].value) for each in versions):
        yield spec[shared_name or name].holding(versions[0][name].value), versions
    else:
        yield from ((each[name].holding(each[name].value), [each]) for each in versions)


def _check_warning(version: Field) -> None:
    if (warning := version["deprecationWarning"]).value is None:
        return
    if not version["deprecated"]:
        warning.invalid("can only be set for deprecated versions")
    elif len(warning.value.encode()) > _LONGEST_WARNING:
        warning.invalid(f"must be <= {_LONGEST_WARNING} characters long")
    elif not warning:
        warning.invalid("must not be an empty string")
    elif not warning.value.isprintable():
        warning.invalid("must only contain printable UTF-8 characters")


def _check_stored_versions(stored: Field, versions: Field) -> None:
    if not stored:
        stored.invalid("must have at least one stored version")
        return
    unmatched = {entry.value: entry for entry in stored}
    for version in versions.value or ():
        if unmatched.pop(version["name"], None) is None and version["storage"]:
            stored.invalid(f"must have the storage version {version['name']}")
    for entry in unmatched.values():
        entry.invalid(
            f"missing from spec.versions; {entry.value} was previously a storage version, and "
            "must remain in spec.versions until a storage migration ensures no data remains "
            f"persisted in {entry.value} and removes {entry.value} from status.storedVersions"
        )


def _is_simple_path(path: Field) -> bool:
    if path and not path.value.startswith("."):
        path.invalid("must be a simple json path starting with .")
    return bool(path) and path.value.startswith(".")


def _check_scale(scale: Field) -> None:
    if not scale:
        return
    for path, homes, where in (
        (scale["specReplicasPath"].required(), (".spec.",), ".spec"),
        (scale["statusReplicasPath"].required(), (".status.",), ".status"),
        (scale["labelSelectorPath"], (".spec.", ".status."), "either .spec or .status"),
    ):
        if _is_simple_path(path) and not path.value.startswith(homes):
            path.invalid(f"should be a json path under {where}")


def _check_column(column: Field) -> None:
    column["name"].required()
    types = f"must be one of {','.join(_COLUMN_TYPES)}"
    if column["type"].required(types) and column["type"].value not in _COLUMN_TYPES:
        column["type"].invalid(types)
    if column["format"] and column["format"].value not in _COLUMN_FORMATS:
        column["format"].invalid(f"must be one of {','.join(_COLUMN_FORMATS)}")
    _is_simple_path(column["JSONPath"].holding(column["jsonPath"].value).required())


def _check_selectable(selectable: Field, versions: list[Field]) -> None:
    if not selectable:
        return
    schemas = [version["schema"].value for version in versions]
    if not schemas[0] or any(schema != schemas[0] for schema in schemas):
        selectable.holding("").invalid("may only be set when validations.schema is included")
        return
    schema, seen = Schema(dig(schemas[0], "openAPIV3Schema", default={})), set[Hashable]()
    for field in selectable:
        if not (path := field["jsonPath"].required()):
            continue
        try:
            resolved, found = resolve_field_path(schema, path.value, brackets=False)
        except ValueError as error:
            path.invalid(f"is an invalid path: {error}")
            continue
        if resolved.split(".")[1:2] == ["metadata"]:
            path.invalid("must not point to fields in metadata")
        if found.type not in ("string", "boolean", "integer"):
            path.invalid(
                "must point to a field of type string, boolean or integer. "
                "Enum string fields and strings with formats are allowed."
            )
        path.unique(seen)
    selectable.holding(seen).max_items(_MOST_SELECTABLE)


def _check_conversion(conversion: Field) -> None:
    strategy = conversion["strategy"].required().one_of("None", "Webhook")
    webhook = conversion["webhook"]
    # Kubernetes reports these two under the names that they had in v1beta1.
    client = conversion["webhookClientConfig"].holding(webhook["clientConfig"].value)
    listed = webhook["conversionReviewVersions"].value
    versions = conversion["conversionReviewVersions"].holding(listed)
    if strategy.value != "Webhook":
        for field in (client, versions):
            field.absent("should not be set when strategy is not set to Webhook")
        return
    if client.required("required when strategy is set to Webhook"):
        check_client_config(client)
    seen: set[str] = set()
    for version in versions.required():
        if version.value in seen:
            version.invalid("duplicate version")
        else:
            version.must_match(names.dns_1035_label)
        seen.add(version.value)
    if versions and seen.isdisjoint(REVIEW_VERSIONS):
        versions.invalid(f"must include at least one of {', '.join(REVIEW_VERSIONS)}")
