"""What a list or a watch asks for, and which combinations make sense.

Upstream: ValidateListOptions, in
staging/src/k8s.io/apimachinery/pkg/apis/meta/internalversion/validation, and SelectionPredicate, in
staging/src/k8s.io/apiserver/pkg/storage/selection_predicate.go.
"""

from collections.abc import Callable, Iterator

from msgspec import Struct

from kubeling.machinery import errors, field_errors
from kubeling.machinery.objects import Object, labels_of
from kubeling.machinery.selectors import Selector, parse_field_selector, parse_label_selector
from kubeling.registry.rest.kind import Getter, Kind

_MATCH = "resourceVersionMatch"


class ListOptions(Struct, frozen=True):
    labels: str = ""
    fields: str = ""
    resource_version: str = ""
    match: str = ""
    """`resourceVersionMatch`: whether that version is meant exactly, or as the oldest allowed."""
    limit: int = 0
    continue_token: str = ""
    initial_events: bool | None = None
    """`sendInitialEvents`: whether a watch begins with the objects that exist."""
    bookmarks: bool = False

    def check(self, *, watching: bool) -> None:
        found = list(self._watch_problems() if watching else self._list_problems())
        if self.match and self.continue_token:
            found.append(_forbidden("is forbidden when continue is provided"))
        if found:
            raise errors.invalid_options("ListOptions", *found)

    def _list_problems(self) -> Iterator[field_errors.FieldError]:
        if self.match and not self.resource_version:
            yield _forbidden("is forbidden unless resourceVersion is provided")
        if self.match not in ("", "Exact", "NotOlderThan"):
            yield field_errors.unsupported(_MATCH, self.match, ("Exact", "NotOlderThan", ""))
        if self.match == "Exact" and self.resource_version == "0":
            yield _forbidden('"exact" is forbidden for resourceVersion "0"')
        if self.initial_events is not None:
            why = "sendInitialEvents is forbidden for list"
            yield field_errors.forbidden("sendInitialEvents", why)

    def _watch_problems(self) -> Iterator[field_errors.FieldError]:
        if self.initial_events is not None and self.match != "NotOlderThan":
            why = f"sendInitialEvents requires setting {_MATCH} to NotOlderThan"
            yield field_errors.forbidden(_MATCH, why)
        if self.match and self.initial_events is None:
            yield _forbidden("is forbidden for watch unless sendInitialEvents is provided")
        if self.match not in ("", "NotOlderThan"):
            yield field_errors.unsupported(_MATCH, self.match, ("NotOlderThan",))


class Filter:
    """The selectors of a list or watch, checked against the kind. Call it on a stored object."""

    def __init__(self, kind: Kind, options: ListOptions) -> None:
        self._labels = _parsed(parse_label_selector, options.labels)
        self.fields = _parsed(parse_field_selector, options.fields)
        self._getters: dict[str, Getter] = {}
        for term in self.fields:
            if term.key not in kind.getters:
                raise errors.BadRequest(f"field label not supported: {term.key}")
            self._getters[term.key] = kind.getters[term.key]
        self.after_conversion = not kind.built_in and bool(self._getters.keys() & kind.selectable)
        """Custom fields differ by version, so `has_fields` must then see the served form."""

    def __bool__(self) -> bool:
        return bool(self._labels or self.fields)

    def __call__(self, obj: Object) -> bool:
        if not self._labels.matches(labels_of(obj)):
            return False
        return self.after_conversion or not self._getters or self.has_fields(obj)

    def has_fields(self, obj: Object) -> bool:
        return self.fields.matches({name: get(obj) for name, get in self._getters.items()})


def _forbidden(why: str) -> field_errors.FieldError:
    return field_errors.forbidden(_MATCH, f"{_MATCH} {why}")


def _parsed(parse: Callable[[str], Selector], text: str) -> Selector:
    try:
        return parse(text)
    except ValueError as error:
        raise errors.BadRequest(str(error)) from None
