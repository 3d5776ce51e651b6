"""Label and field selectors: their text forms, their object form, and matching.

A Service does not list its pods; it describes them by their labels. That description comes as text
in a URL (`app=web,tier in (a,b)`), or as an object with `matchLabels` and `matchExpressions`. Both
become a `Selector`, all of whose terms must hold. A field selector (`spec.nodeName=node-1`) is the
same thing, matched against some of an object's fields.

`!=` and `notin` also match an object that lacks the key.

Upstream: `Selector`, in staging/src/k8s.io/apimachinery/pkg/labels and in
staging/src/k8s.io/apimachinery/pkg/fields.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

from kubeling.machinery import names
from kubeling.machinery.objects import Object
from kubeling.machinery.sharing import once_per_value

MAX_TERMS = 10_000
"""In a selector's text. Anybody may send one, and each term costs far more than its two bytes."""

_WORD = r"[^\s,()!=<>]"
_REQUIREMENT = re.compile(
    rf"""\s*(?: !\s*(?P<absent>{_WORD}+)
              | (?P<key>{_WORD}+)
                (?: \s*(?P<symbol>==|!=|=|<|>)\s*+(?P<value>{_WORD}*)
                  | \s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\) )?
         )\s*(?P<end>,|\Z)""",
    re.VERBOSE,
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}
_OPERATORS |= {">": "Gt", "<": "Lt"}
_INTEGER = re.compile("[-+]?[0-9]{1,19}")
_FIELD_TERM = re.compile(r"((?:\\.|[^,\\])*)(?:,|\Z)", re.DOTALL)
_FIELD_TEST = re.compile(r"([^=]*?)(!=|==|=)((?:\\[\\,=]|[^=\\])*)", re.DOTALL)


class Requirement(NamedTuple):
    """One term of a selector, such as `tier in (a,b)`."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if len(self.values) != 1 or not all(map(_INTEGER.fullmatch, (value or "", *self.values))):
            return False
        difference = int(value or 0) - int(self.values[0])
        return difference > 0 if self.operator == "Gt" else difference < 0

    def __str__(self) -> str:
        values = ",".join(sorted(self.values))
        return {
            "=": f"{self.key}={values}",
            "In": f"{self.key} in ({values})",
            "NotIn": f"{self.key} notin ({values})",
            "Exists": self.key,
            "DoesNotExist": f"!{self.key}",
            "Gt": f"{self.key}>{values}",
            "Lt": f"{self.key}<{values}",
        }[self.operator]


class Selector(Struct, frozen=True):
    """Matches the labels that satisfy all of its terms. One with no terms is false as a bool."""

    equal: tuple[tuple[str, str], ...] = ()
    """Plain `key=value` terms stand apart: they are common, and an index can serve them."""
    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        for key, value in self.equal:
            if labels.get(key) != value:
                return False
        return not self.requirements or all(r.matches(labels) for r in self.requirements)

    def __bool__(self) -> bool:
        return bool(self.equal or self.requirements)

    def __iter__(self) -> Iterator[Requirement]:
        yield from (Requirement(key, "=", (value,)) for key, value in self.equal)
        yield from self.requirements

    def __str__(self) -> str:
        return ",".join(map(str, sorted(self, key=lambda requirement: requirement.key)))


EVERYTHING = Selector()
NOTHING = Selector(requirements=(Requirement("", "In"),))


@once_per_value
def selector_from(selector: Object | None) -> Selector:
    """Reads a LabelSelector. An empty one selects everything, and an absent one nothing."""
    if selector is None:
        return NOTHING
    return Selector(
        tuple(selector.get("matchLabels", {}).items()),
        tuple(
            Requirement(term["key"], term["operator"], tuple(term.get("values", ())))
            for term in selector.get("matchExpressions", ())
        ),
    )


def _check_length(text: str) -> None:
    if text.count(",") >= MAX_TERMS:
        raise ValueError(f"invalid selector: it has more than {MAX_TERMS} terms or values")


def parse_label_selector(text: str) -> Selector:
    """Reads the text that `kubectl -l` takes. Raises ValueError."""
    _check_length(text)
    equal: list[tuple[str, str]] = []
    requirements: list[Requirement] = []
    position, more = 0, bool(text.strip())
    while more:
        found = _REQUIREMENT.match(text, position)
        if not found:
            raise ValueError(f"unable to parse requirement: found '{text[position:].strip()}'")
        requirement = _requirement(found)
        if found["symbol"] in ("=", "=="):
            equal.append((requirement.key, requirement.values[0]))
        else:
            requirements.append(requirement)
        position, more = found.end(), bool(found["end"])
    return Selector(tuple(equal), tuple(requirements))


def _requirement(found: re.Match[str]) -> Requirement:
    key = found["absent"] or found["key"]
    operator = "DoesNotExist" if found["absent"] else "Exists"
    values: tuple[str, ...] = ()
    if written := found["symbol"] or found["word"]:
        operator = _OPERATORS[written]
        values = tuple(v.strip() for v in (found["value"] or found["values"] or "").split(","))
    complaints = [*names.qualified_name(key), *(c for v in values for c in names.label_value(v))]
    if operator in ("Gt", "Lt") and not _INTEGER.fullmatch(values[0]):
        complaints.append("for 'Gt', 'Lt' operators, the value must be an integer")
    if complaints:
        raise ValueError(f"unable to parse requirement: {found[0].strip(' ,')}: {complaints[0]}")
    return Requirement(key, operator, values)


def parse_field_selector(text: str) -> Selector:
    """Reads the text that `kubectl --field-selector` takes. Raises ValueError."""
    _check_length(text)
    equal: list[tuple[str, str]] = []
    unequal: list[Requirement] = []
    if (len(text) - len(text.rstrip("\\"))) % 2:
        raise ValueError(f"invalid selector: '{text}'; it ends in the middle of an escape")
    for term in filter(None, _FIELD_TERM.findall(text)):
        found = _FIELD_TEST.fullmatch(term)
        if not found:
            raise ValueError(f"invalid selector: '{text}'; can't understand '{term}'")
        value = re.sub(r"\\(.)", r"\1", found[3])
        if found[2] == "!=":
            unequal.append(Requirement(found[1], "NotIn", (value,)))
        else:
            equal.append((found[1], value))
    return Selector(tuple(equal), tuple(unequal))
