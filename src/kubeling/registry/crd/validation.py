"""All that a schema asks of a custom object, in the order in which Kubernetes asks it.

First come OpenAPI's own checks (`values.py`), then those of embedded objects, then that no item of
a set or a map list is repeated. The CEL rules (`rules.py`) are last, and are skipped if a value has
the wrong type or is too large: their cost was estimated from the schema's bounds.

Upstream: `customResourceStrategy.Validate`, in
staging/src/k8s.io/apiextensions-apiserver/pkg/registry/customresource.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from kubeling.machinery import field_errors, names
from kubeling.machinery.field_errors import FieldError
from kubeling.machinery.objects import canonical
from kubeling.machinery.schema.scalars import with_whole_numbers
from kubeling.registry.crd.place import NO_COUNTERPART, Place
from kubeling.registry.crd.schema import Schema
from kubeling.registry.crd.values import value_problems
from kubeling.registry.validation.checks import Field, Problems
from kubeling.registry.validation.metadata import check_metadata

_UNFIT_FOR_RULES = {
    "FieldValueNotSupported",
    "FieldValueRequired",
    "FieldValueTooLong",
    "FieldValueTooMany",
    "FieldValueTypeInvalid",
}
_RULES_SKIPPED = (
    "some validation rules were not checked because the object was invalid; "
    "correct the existing errors to complete validation"
)


def check_object(schema: Schema, root: Field) -> None:
    place = _place_of(schema, root)
    root.found.extend(located("", value_problems(place)))
    root.found.extend(embedded_problems(place))
    _check_lists_and_rules(place, root.found)


def check_status(schema: Schema, root: Field) -> None:
    """For a write to `status`: the OpenAPI checks see only that field, the rules see everything."""
    place = _place_of(schema, root)
    for child in place.children():
        if child.path == "status":
            root.found.extend(located("status", value_problems(child._replace(path=""))))
    _check_lists_and_rules(place, root.found)


def located(path: str, found: Iterable[FieldError]) -> list[FieldError]:
    """Puts `path` before the path of each problem. Go prints an empty path as `<nil>`."""
    return [
        each._replace(path=".".join(filter(None, (path, each.path))) or "<nil>") for each in found
    ]


def _place_of(schema: Schema, root: Field) -> Place:
    return Place(schema, root.value, root.old if root.updating else NO_COUNTERPART)


def _check_lists_and_rules(place: Place, found: Problems) -> None:
    repeats = field_errors.first_of(_repeats(place))
    # An object that already had repeats may keep them.
    if repeats and not any(_repeats(Place(place.schema, place.old))):
        found.extend(repeats)
    if not place.schema.has_rules:
        return
    if any(problem.reason in _UNFIT_FOR_RULES for problem in found):
        found.append(field_errors.invalid("<nil>", None, _RULES_SKIPPED))
    else:
        from kubeling.registry.crd.rules import rule_problems

        broken, forgiven = rule_problems(place)
        warnings = [each._replace(reason=field_errors.FORGIVEN) for each in forgiven]
        found.extend(located("", broken + warnings))


def _repeats(place: Place) -> Iterator[FieldError]:
    schema, value = place.schema, place.value
    if not schema.has_unique_lists or value is place.old:
        return
    if schema.list_type != "atomic" and isinstance(value, list):
        counts: dict[bytes, int] = {}
        for index, item in enumerate(value):
            path = f"{place.path}[{index}]"
            if schema.list_type == "map":
                if item is not None and not isinstance(item, dict):
                    why = "must be an object for an array of list-type map"
                    yield field_errors.invalid(path, item, why)
                    return
                item = {key: item[key] for key in schema.list_keys if item and key in item}
            identity = _identity(schema, item)
            counts[identity] = counts.get(identity, 0) + 1
            if counts[identity] == 2:  # a third is not reported again
                yield field_errors.duplicate(path, item)
    for child in place.children():
        yield from _repeats(child)


def _identity(schema: Schema, item: Any) -> bytes:
    """Kubernetes tells `2.0` from `2` in a scalar or a single key, but not in any other."""
    if isinstance(item, dict | list) and len(schema.list_keys) != 1:
        return canonical(with_whole_numbers(item))
    return canonical(item)


def embedded_problems(place: Place) -> list[FieldError]:
    """What is wrong with the kind and metadata of each `x-kubernetes-embedded-resource`."""
    return field_errors.first_of(_embedded_problems(place))


def _embedded_problems(place: Place) -> Iterator[FieldError]:
    if not place.schema.has_embedded:
        return
    if place.schema.embedded and isinstance(place.value, dict):
        resource = Field(place.value, step=place.path)
        resource.run(_check_embedded)
        yield from resource.found
    for child in place.children():
        yield from _embedded_problems(child)


def _check_embedded(resource: Field) -> None:
    for name in ("apiVersion", "kind"):
        if resource[name].value is None:
            resource[name].missing()
        elif not resource[name]:
            resource[name].invalid("must not be empty")
    if (version := resource["apiVersion"]) and version.value.count("/") > 1:
        version.invalid(f"unexpected GroupVersion string: {version.value}")
    resource["kind"].matches(kind_name)
    if meta := resource["metadata"]:
        meta["generation"].at_least(0)
        # It may be a template, which has no name yet.
        check_metadata(meta.holding({"name": "x"} | meta.value), names.path_segment, built_in=False)


def kind_name(text: str) -> list[str]:
    """The complaints about this as the name of a kind, if any."""
    complaints = ",".join(names.dns_1035_label(text.lower()))
    return [f"may have mixed case, but should otherwise match: {complaints}"] if complaints else []
