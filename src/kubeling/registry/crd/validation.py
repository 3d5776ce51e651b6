"""All that a schema asks of a custom object, in the order in which Kubernetes asks it."""

from collections.abc import Iterable, Iterator

from kubeling.machinery import field_errors, names
from kubeling.machinery.field_errors import FieldError
from kubeling.machinery.objects import canonical
from kubeling.registry.crd.place import NO_COUNTERPART, Place
from kubeling.registry.crd.schema import Schema
from kubeling.registry.crd.values import value_problems
from kubeling.registry.validation.checks import Field, Problems
from kubeling.registry.validation.metadata import check_metadata

# Rules take types and sizes for granted: their cost was estimated from them.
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
    place = _place_of(schema, root)
    for child in place.children():
        if child.path == "status":
            root.found.extend(located("status", value_problems(child._replace(path=""))))
    _check_lists_and_rules(place, root.found)


def located(path: str, found: Iterable[FieldError]) -> list[FieldError]:
    """The problems of a walk that started at this path. Go prints an empty one as `<nil>`."""
    return [
        each._replace(path=".".join(filter(None, (path, each.path))) or "<nil>") for each in found
    ]


def _place_of(schema: Schema, root: Field) -> Place:
    return Place(schema, root.value, root.old if root.updating else NO_COUNTERPART)


def _check_lists_and_rules(place: Place, found: Problems) -> None:
    repeats = field_errors.first_of(_repeats(place))
    if repeats and not any(_repeats(Place(place.schema, place.old))):
        found.extend(repeats)
    if not place.schema.has_rules:
        return
    if any(problem.reason in _UNFIT_FOR_RULES for problem in found):
        found.append(field_errors.invalid("<nil>", None, _RULES_SKIPPED))
    else:
        from kubeling.registry.crd.rules import rule_problems

        broken, forgiven = rule_problems(place)
        found.extend(
            located("", broken + [p._replace(reason=field_errors.FORGIVEN) for p in forgiven])
        )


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
                    yield field_errors.invalid(
                        path, item, "must be an object for an array of list-type map"
                    )
                    return
                item = {key: item[key] for key in schema.list_keys if item and key in item}
            count = counts[canonical(item)] = counts.get(canonical(item), 0) + 1
            if count == 2:
                yield field_errors.duplicate(path, item)
    for child in place.children():
        yield from _repeats(child)


def embedded_problems(place: Place) -> list[FieldError]:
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
    complaints = ",".join(names.dns_1035_label(text.lower()))
    return [f"may have mixed case, but should otherwise match: {complaints}"] if complaints else []
