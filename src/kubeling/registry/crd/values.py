"""OpenAPI's checks of a value: its type, bounds, pattern, format and the rest.

The messages are worded as Kubernetes words them, as in `spec.replicas in body should be less than
or equal to 10`, since users' tests look for them. That is why no JSON Schema library does this. The
other reason is that a value that an update leaves unchanged is not checked (see `place.py`).

Upstream: `NewSchemaValidator`, in
staging/src/k8s.io/apiextensions-apiserver/pkg/apiserver/validation, which calls the library
kube-openapi.
"""

from collections.abc import Callable, Iterator
from typing import Any

from kubeling.machinery import field_errors
from kubeling.machinery.field_errors import FieldError, shown
from kubeling.machinery.objects import Object, same
from kubeling.machinery.patterns import compiled_pattern
from kubeling.machinery.schema.scalars import with_whole_numbers
from kubeling.registry.crd.formats import format_test
from kubeling.registry.crd.place import Place
from kubeling.registry.crd.schema import Schema

_JSON_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
}
_LIMITS = ("multipleOf", "minimum", "maximum")
_Problems = Iterator[FieldError]


def value_problems(place: Place) -> list[FieldError]:
    """The problems at and below this place. Their paths and messages start from its path."""
    return field_errors.first_of(_value_problems(place))


def _value_problems(place: Place) -> _Problems:
    if place.unchanged:
        return
    yield from _type_problems(place)
    if place.value is not None:
        for junctor, branches in place.schema.branches.items():
            yield from _junctor_problems(place, junctor, branches)
        if check := _BY_TYPE.get(type(place.value)):
            yield from check(place, place.schema.keywords)
    choices = place.schema.keywords.get("enum")
    if choices and not _is_among(place.value, choices):
        listed = [each if isinstance(each, str) else shown(each) for each in choices]
        yield field_errors.unsupported(place.path, place.value, listed)
    for child in place.children(brackets=False):
        yield from _value_problems(child)


def _is_among(value: Any, choices: list[Any]) -> bool:
    value = with_whole_numbers(value)
    return any(same(value, choice) for choice in choices)


def _invalid(place: Place, demand: str, value: Any = None) -> FieldError:
    value = place.value if value is None else value
    return field_errors.invalid(place.path, value, f"{place.path} in body {demand}")


def _mistyped(place: Place, wanted: str, actual: str) -> FieldError:
    detail = f"{place.path} in body must be of type {wanted}: {shown(actual)}"
    return field_errors.wrong_type(place.path, actual, detail)


def _type_problems(place: Place) -> _Problems:
    schema, actual = place.schema, _JSON_TYPES[type(place.value)]
    wanted = ("integer", "string") if schema.int_or_string else (schema.type,)
    if actual in wanted or wanted == ("",) or (actual, schema.type) == ("integer", "number"):
        return
    if actual == "number" and "integer" in wanted and _is_whole(place.value):
        return
    if actual != "null" or not schema.nullable:
        yield _mistyped(place, ",".join(wanted), actual)


def _is_whole(number: float) -> bool:
    """Whether it has no fraction, and is small enough for a float to be exact."""
    return number.is_integer() and abs(number) < 2**53


def _string_problems(place: Place, keywords: Object) -> _Problems:
    text = place.value
    if len(text) > keywords.get("maxLength", len(text)):
        yield field_errors.too_long(place.path, keywords["maxLength"])
    elif len(text) < keywords.get("minLength", 0):
        yield _invalid(place, f"should be at least {keywords['minLength']} chars long")
    elif "pattern" in keywords and not compiled_pattern(keywords["pattern"]).search(text):
        yield _invalid(place, f"should match '{keywords['pattern']}'")
    if "format" in keywords and place.schema.type in ("string", ""):
        conforms = format_test(keywords["format"])
        if conforms and not conforms(text):
            yield _mistyped(place, keywords["format"], text)


def _number_problems(place: Place, keywords: Object) -> _Problems:
    """Kubernetes compares an integer with the whole part of each limit."""
    number = place.value
    limits = {name: type(number)(keywords[name]) for name in _LIMITS if name in keywords}
    if (factor := limits.get("multipleOf")) is not None:
        if factor <= 0:
            detail = f"factor MultipleOf declared for {place.path} must be positive: {factor}"
            yield field_errors.invalid(place.path, factor, detail)
        elif not _is_multiple(number, factor):
            yield _invalid(place, f"should be a multiple of {_go_number(factor)}")
    for name, sign, side in (("minimum", -1, "greater"), ("maximum", 1, "less")):
        if (bound := limits.get(name)) is None:
            continue
        exclusive = f"exclusive{name.capitalize()}" in keywords
        if sign * number > sign * bound or (exclusive and number == bound):
            relation = f"{side} than" if exclusive else f"{side} than or equal to"
            yield _invalid(place, f"should be {relation} {_go_number(bound)}")


def _is_multiple(number: float, factor: float) -> bool:
    if type(number) is int:
        return number % factor == 0
    quotient = number / factor
    return abs(quotient) < 2**53 and abs(quotient - round(quotient)) <= 1e-9 * abs(quotient)


def _go_number(number: float) -> str:
    return str(number).removesuffix(".0")


def _list_problems(place: Place, keywords: Object) -> _Problems:
    yield from _size_problems(place, keywords.get("minItems"), keywords.get("maxItems"), "items")


def _object_problems(place: Place, keywords: Object) -> _Problems:
    bounds = keywords.get("minProperties"), keywords.get("maxProperties")
    yield from _size_problems(place, *bounds, "properties")
    if keywords.get("additionalProperties") is False:
        for name in place.value:
            detail = f"{place.under(name)} in body is a forbidden property"
            yield field_errors.invalid(place.path, name, detail)
    for name in keywords.get("required", ()):
        if name not in place.value:
            yield field_errors.required(place.under(name))


def _size_problems(place: Place, least: int | None, most: int | None, unit: str) -> _Problems:
    size = len(place.value)
    if least is not None and size < least:
        yield _invalid(place, f"should have at least {least} {unit}", size)
    if most is not None and size > most:
        yield field_errors.too_many(place.path, size, most)


def _junctor_problems(place: Place, junctor: str, branches: list[Schema]) -> list[FieldError]:
    """`junctor` is `allOf`, `anyOf`, `oneOf` or `not`, and `branches` are its schemas."""
    trials = [Place(branch, place.value, path=place.path) for branch in branches]
    outcomes = [value_problems(trial) for trial in trials]
    passed = outcomes.count([])
    causes: list[FieldError] = []
    if junctor == "allOf" and passed < len(outcomes):
        demand = "must validate all the schemas (allOf)" + ("" if passed else ". None validated")
        causes = [problem for outcome in outcomes for problem in outcome]
    elif junctor == "not" and passed:
        demand = "must not validate the schema (not)"
    elif junctor == "oneOf" and passed > 1:
        demand = f"must validate one and only one schema (oneOf). Found {passed} valid alternatives"
    elif junctor in ("anyOf", "oneOf") and not passed:
        demand = _NONE_VALID[junctor]
        # The alternative that says most about the value is taken to be the one that was meant.
        causes = outcomes[trials.index(max(trials, key=_reach))]
    else:
        return []
    return [field_errors.invalid("", "", f"{shown(place.path)} {demand}"), *causes]


def _reach(place: Place) -> int:
    """How many parts of the value this schema has something to say about."""
    return 1 + sum(map(_reach, place.children()))


_NONE_VALID = {
    "anyOf": "must validate at least one schema (anyOf)",
    "oneOf": "must validate one and only one schema (oneOf). Found none valid",
}
_BY_TYPE: dict[type, Callable[[Place, Object], _Problems]] = {
    str: _string_problems,
    int: _number_problems,
    float: _number_problems,
    list: _list_problems,
    dict: _object_problems,
}
