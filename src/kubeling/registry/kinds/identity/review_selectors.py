"""The selectors by which an access review narrows its question.

What cannot be understood is left out, as it may come from a newer client. That only widens the
question, so it never earns a right.

Upstream: pkg/registry/authorization/util/helpers.go.
"""

from collections.abc import Iterator

from kubeling.machinery import names
from kubeling.machinery.objects import EMPTY, Object
from kubeling.machinery.selectors import parse_field_selector, parse_label_selector
from kubeling.registry.validation.checks import Field
from kubeling.registry.validation.metadata import check_operator_values

_WITH_VALUES = ("In", "NotIn")
_WITHOUT_VALUES = ("Exists", "DoesNotExist")
_PARSERS = {"fieldSelector": parse_field_selector, "labelSelector": parse_label_selector}


def check_selectors(attributes: Field) -> None:
    for term in _checked_terms(attributes["fieldSelector"]):
        term["key"].required("must be specified")
    for term in _checked_terms(attributes["labelSelector"]):
        term["key"].must_match(names.qualified_name)
        for value in term["values"]:
            value.matches(names.label_value)


def _checked_terms(selector: Field) -> Field:
    raw, terms = selector["rawSelector"], selector["requirements"]
    if raw and terms:
        raw.invalid("may not specified at the same time as requirements")
    if selector and not raw and not terms:
        terms.missing(f"when {selector.path} is specified, requirements or rawSelector is required")
    for term in terms:
        check_operator_values(term)
    return terms


def field_selector_text(attributes: Object) -> str:
    """Of its requirements, only those that demand one value matter to an authorizer."""
    selector = attributes.get("fieldSelector", EMPTY)
    escapes = str.maketrans({char: f"\\{char}" for char in "\\,="})
    terms = (
        "=".join(text.translate(escapes) for text in (term["key"], *term["values"]))
        for term in selector.get("requirements", ())
        if term["operator"] == "In" and len(term["values"]) == 1
    )
    return selector.get("rawSelector") or ",".join(terms)


def ignored_selectors(attributes: Object) -> Iterator[str]:
    for field in _PARSERS:
        understood = _understood(field, attributes.get(field, EMPTY))
        if not all(understood):
            extent = "partially ignored" if any(understood) else "ignored"
            yield f"spec.resourceAttributes.{field} {extent} due to parse error"


def _understood(field: str, selector: Object) -> list[bool]:
    """Says for each of the selector's requirements whether it can be used."""
    try:
        _PARSERS[field](selector.get("rawSelector", ""))
    except ValueError:
        return [False]
    terms = selector.get("requirements", ())
    if field == "labelSelector":
        return [term["operator"] in _WITH_VALUES + _WITHOUT_VALUES for term in terms]
    return [term["operator"] in _WITH_VALUES and len(term["values"]) == 1 for term in terms]
