"""A cursor over an object under validation, with the checks that all kinds share.

    port = container["ports"][0]
    port["containerPort"].required().between(1, 65535)
    spec["selector"].immutable()

A check passes over a value that is unset, so optional fields need no `if`; `required` does not.
Checks need not mind how much is wrong: `Problems` stops them by an exception when it has enough.

Upstream: Path and ErrorList, in staging/src/k8s.io/apimachinery/pkg/util/validation/field.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import wraps
from typing import Any, Self

from kubeling.machinery import errors, field_errors
from kubeling.machinery.field_errors import FieldError
from kubeling.machinery.names import Rule
from kubeling.machinery.objects import same
from kubeling.machinery.resources import Resource
from kubeling.machinery.sharing import once_per_value

Seen = set[Hashable]
"""The values that a loop has met so far, for `Field.unique`."""
_CREATING: Any = object()


class TooManyProblems(errors.InvalidFields):
    """Ends a validation. It is a proper refusal, should nobody catch it to name the object."""

    def __init__(self, found: list[FieldError]) -> None:
        super().__init__(Resource("", "Request", ""), "", found, are_all=False)


class Problems(list[FieldError]):
    """What one validation has found. Problems that are forgiven never end it."""

    _count = _text = _forgiven = 0

    @property
    def is_full(self) -> bool:
        return self._count >= field_errors.MOST_PROBLEMS or self._text >= field_errors.MOST_TEXT

    def append(self, problem: FieldError) -> None:
        if problem.reason == field_errors.FORGIVEN:
            self._forgiven += 1
            if self._forgiven <= field_errors.MOST_PROBLEMS:
                super().append(problem)
            return
        if self.is_full:
            raise TooManyProblems(self)
        super().append(problem)
        self._count += 1
        self._text += problem.size

    def extend(self, found: Iterable[FieldError]) -> None:
        for problem in found:
            self.append(problem)


class Field:
    """A place in an object: its value, its stored value, its path, and the problems found so far.

    A verb such as `invalid` or `missing` reports a problem. A check such as `required` or `between`
    reports one only if its rule is broken, and returns the field, so that checks can be chained.
    """

    __slots__ = ("_old", "_parent", "_step", "found", "value")

    def __init__(
        self,
        value: Any,
        old: Any = _CREATING,
        found: Problems | None = None,
        parent: "Field | None" = None,
        step: str | int = "",
    ) -> None:
        self.value = value
        self.found = Problems() if found is None else found
        self._old, self._parent, self._step = old, parent, step

    def __getitem__(self, step: str | int) -> "Field":
        """A field of a struct, or an item of a list. It may be absent, as may this one."""
        value, old = self.value, self._old
        value = value.get(step) if type(value) is dict else _under(value, step)
        return Field(value, old if old is _CREATING else _under(old, step), self.found, self, step)

    def key(self, name: str) -> "Field":
        """An entry of a map, whose path is written in brackets."""
        entry = self[name]
        entry._step = f"[{name}]"
        return entry

    def holding(self, value: Any) -> "Field":
        """Another value to check and report under this path, such as a key of this map."""
        return Field(value, _CREATING, self.found, self._parent, self._step)

    def __iter__(self) -> Iterator["Field"]:
        return (self[index] for index in range(len(self.value or ())))

    def entries(self) -> Iterator[tuple[str, "Field"]]:
        return ((name, self.key(name)) for name in self.value or ())

    def __bool__(self) -> bool:
        """Whether it is set. A zero, False or `{}` that survived decoding was set on purpose."""
        return self.value is not None and self.value != ""

    @property
    def path(self) -> str:
        above = self._parent.path if self._parent is not None else ""
        if isinstance(self._step, int):
            return f"{above}[{self._step}]"
        needs_dot = above and not self._step.startswith("[")
        return f"{above}.{self._step}" if needs_dot else above + self._step

    @property
    def updating(self) -> bool:
        return self._old is not _CREATING

    @property
    def old(self) -> Any:
        return None if self._old is _CREATING else self._old

    @property
    def changed(self) -> bool:
        """Whether an update changes it. False on creation."""
        return self._old is not _CREATING and not same(self.value, self._old)

    @property
    def is_new(self) -> bool:
        """Whether it still needs checking: it is being created, or changed."""
        return self._old is _CREATING or not same(self.value, self._old)

    def run(self, check: "Check") -> None:
        """Runs the check to its end, or until it has found too many problems."""
        if not self.found.is_full:
            try:
                check(self)
            except TooManyProblems:
                return

    def missing(self, detail: str = "") -> None:
        self.found.append(field_errors.required(self.path, detail))

    def invalid(self, detail: str) -> None:
        shown = "" if self.value is None else self.value
        self.found.append(field_errors.invalid(self.path, shown, detail))

    def forbidden(self, detail: str) -> None:
        self.found.append(field_errors.forbidden(self.path, detail))

    def duplicate(self, detail: str = "") -> None:
        self.found.append(field_errors.duplicate(self.path, self.value, detail))

    def not_found(self, detail: str = "") -> None:
        self.found.append(field_errors.not_found(self.path, self.value, detail))

    def unsupported(self, *supported: str) -> None:
        shown = "" if self.value is None else self.value
        self.found.append(field_errors.unsupported(self.path, shown, supported))

    def too_long(self, limit: int) -> None:
        self.found.append(field_errors.too_long(self.path, limit))

    def required(self, detail: str = "") -> Self:
        if not self:
            self.missing(detail)
        return self

    def absent(self, detail: str) -> Self:
        """Refuses the field if it is set."""
        if self:
            self.forbidden(detail)
        return self

    def matches(self, rule: Rule) -> Self:
        return self.must_match(rule) if self.value else self

    def must_match(self, rule: Rule) -> Self:
        """Unlike `matches`, holds an unset value to the rule too."""
        for complaint in rule(self.value or ""):
            self.invalid(complaint)
        return self

    def matches_if_given(self, rule: Rule) -> Self:
        """Unlike `matches`, holds the empty string to the rule, which a pointer field can hold."""
        return self if self.value is None else self.must_match(rule)

    def one_of(self, *supported: str) -> Self:
        if self and self.value not in supported:
            self.unsupported(*supported)
        return self

    def chosen_from(self, *supported: str) -> Self:
        """Unlike `one_of`, refuses the empty string, which a pointer field can hold."""
        if self.value is not None and self.value not in supported:
            self.unsupported(*supported)
        return self

    def at_least(self, low: int, detail: str = "") -> Self:
        if self and self.value < low:
            self.invalid(detail or f"must be greater than or equal to {low}")
        return self

    def at_most(self, high: int, detail: str = "") -> Self:
        if self and self.value > high:
            self.invalid(detail or f"must be less than or equal to {high}")
        return self

    def positive(self, detail: str = "must be greater than 0") -> Self:
        return self.at_least(1, detail)

    def between(self, low: int, high: int, detail: str = "") -> Self:
        if self and not low <= self.value <= high:
            self.invalid(detail or f"must be between {low} and {high}, inclusive")
        return self

    def max_bytes(self, limit: int) -> Self:
        if self and len(self.value.encode()) > limit:
            self.too_long(limit)
        return self

    def max_items(self, limit: int) -> Self:
        if self and len(self.value) > limit:
            self.found.append(field_errors.too_many(self.path, len(self.value), limit))
        return self

    def unique(self, seen: Seen) -> Self:
        return self.unique_by(self.value, seen) if self else self

    def unique_by(self, key: Hashable, seen: Seen, detail: str = "") -> Self:
        """Unlike `unique`, compares a key of the caller's choice, even one that is empty."""
        if key in seen:
            self.duplicate(detail)
        seen.add(key)
        return self

    def immutable(self) -> Self:
        if self.changed:
            shown = "" if self.value is None and isinstance(self._old, str) else self.value
            self.found.append(field_errors.invalid(self.path, shown, "field is immutable"))
        return self


Check = Callable[[Field], None]


def no_check(_: Field) -> None:
    """For a kind or subresource that has no rules beyond those of its metadata."""


def check_lone_wildcard(values: Field, noun: str) -> bool:
    """A list that has `*` may have nothing else. Returns whether it has `*`."""
    has_wildcard = "*" in (values.value or ())
    if has_wildcard and len(values.value) > 1:
        values.invalid(f"if '*' is present, must not specify other {noun}")
    return has_wildcard


def check_token_lifetime(seconds: Field) -> None:
    seconds.at_least(600, "may not specify a duration less than 10 minutes")
    seconds.at_most(2**32, "may not specify a duration larger than 2^32 seconds")


def passes_once(check: Check) -> Check:
    """Runs a check only once for a value that passes it, such as a template that many pods share.

    The check must look at nothing but that value: not at the old one, nor at a neighbour.
    """

    @once_per_value
    def passes(value: Any) -> bool:
        trial = Field(value)
        trial.run(check)
        return not trial.found

    @wraps(check)
    def cached(field: Field) -> None:
        if not passes(field.value):
            check(field)

    return cached


def _under(value: Any, step: str | int) -> Any:
    if value is None:
        return None
    if isinstance(step, int):
        return value[step] if step < len(value) else None
    return value.get(step)
