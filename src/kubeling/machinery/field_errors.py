"""What is wrong with one field, in the words and the shape that clients parse.

    spec.replicas: Invalid value: -1: must be greater than or equal to 0

Validation collects all such errors before it refuses, so that a user can mend them in one go. Each
becomes an entry of the Status's `details.causes`.

Upstream: `Error` and its constructors, in
staging/src/k8s.io/apimachinery/pkg/util/validation/field.
"""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from kubeling.machinery.objects import Object

FORGIVEN = "Forgiven"
"""The reason of a problem that an update did not bring about. It is only a warning."""
MOST_PROBLEMS, MOST_TEXT = 1000, 2**20
"""Validation stops at so many problems, or once they quote so many characters. Kubernetes has no
such limit, and answers a few hundred kilobytes of empty items with a hundred megabytes."""


class FieldError(NamedTuple):
    reason: str
    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}"

    @property
    def size(self) -> int:
        return len(self.path) + len(self.message)

    @property
    def cause(self) -> Object:
        """As an entry of a Status's `details.causes`."""
        return {"reason": self.reason, "message": self.message, "field": self.path}


def first_of(found: Iterable[FieldError]) -> list[FieldError]:
    """Takes errors until there are enough to stop validation, and asks a generator for no more."""
    taken, text = list[FieldError](), 0
    for problem in found:
        taken.append(problem)
        text += problem.size
        if len(taken) >= MOST_PROBLEMS or text >= MOST_TEXT:
            break
    return taken


def shown(value: Any) -> str:
    """A value as a message quotes it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _joined(*parts: str) -> str:
    return ": ".join(part for part in parts if part)


def required(path: str, detail: str = "") -> FieldError:
    return FieldError("FieldValueRequired", path, _joined("Required value", detail))


def invalid(path: str, value: Any, detail: str) -> FieldError:
    return FieldError("FieldValueInvalid", path, _joined("Invalid value", shown(value), detail))


def wrong_type(path: str, value: Any, detail: str) -> FieldError:
    return invalid(path, value, detail)._replace(reason="FieldValueTypeInvalid")


def forbidden(path: str, detail: str) -> FieldError:
    return FieldError("FieldValueForbidden", path, _joined("Forbidden", detail))


def duplicate(path: str, value: Any, detail: str = "") -> FieldError:
    message = _joined("Duplicate value", shown(value), detail)
    return FieldError("FieldValueDuplicate", path, message)


def not_found(path: str, value: Any, detail: str = "") -> FieldError:
    return FieldError("FieldValueNotFound", path, _joined("Not found", shown(value), detail))


def unsupported(path: str, value: Any, supported: Iterable[str]) -> FieldError:
    choices = ", ".join(map(shown, supported))
    detail = choices and f"supported values: {choices}"
    message = _joined("Unsupported value", shown(value), detail)
    return FieldError("FieldValueNotSupported", path, message)


def too_long(path: str, limit: int) -> FieldError:
    unit = "byte" if limit == 1 else "bytes"
    return FieldError("FieldValueTooLong", path, f"Too long: may not be more than {limit} {unit}")


def too_many(path: str, count: int, limit: int) -> FieldError:
    items = "item" if limit == 1 else "items"
    message = f"Too many: {count}: must have at most {limit} {items}"
    return FieldError("FieldValueTooMany", path, message)
