"""What is wrong with one field, in the words and shape that clients parse."""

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
        return {"reason": self.reason, "message": self.message, "field": self.path}


def first_of(found: Iterable[FieldError]) -> list[FieldError]:
    """As many as it takes to stop validation. No more are asked of a generator."""
    taken, text = list[FieldError](), 0
    for problem in found:
        taken.append(problem)
        text += problem.size
        if len(taken) >= MOST_PROBLEMS or text >= MOST_TEXT:
            break
    return taken


def shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _sentence(*parts: str) -> str:
    return ": ".join(part for part in parts if part)


def required(path: str, detail: str = "") -> FieldError:
    return FieldError("FieldValueRequired", path, _sentence("Required value", detail))


def invalid(path: str, value: Any, detail: str) -> FieldError:
    return FieldError("FieldValueInvalid", path, _sentence("Invalid value", shown(value), detail))


def wrong_type(path: str, value: Any, detail: str) -> FieldError:
    return invalid(path, value, detail)._replace(reason="FieldValueTypeInvalid")


def forbidden(path: str, detail: str) -> FieldError:
    return FieldError("FieldValueForbidden", path, _sentence("Forbidden", detail))


def duplicate(path: str, value: Any, detail: str = "") -> FieldError:
    return FieldError(
        "FieldValueDuplicate", path, _sentence("Duplicate value", shown(value), detail)
    )


def not_found(path: str, value: Any, detail: str = "") -> FieldError:
    return FieldError("FieldValueNotFound", path, _sentence("Not found", shown(value), detail))


def unsupported(path: str, value: Any, supported: Iterable[str]) -> FieldError:
    choices = ", ".join(map(shown, supported))
    detail = choices and f"supported values: {choices}"
    message = _sentence("Unsupported value", shown(value), detail)
    return FieldError("FieldValueNotSupported", path, message)


def too_long(path: str, limit: int) -> FieldError:
    unit = "byte" if limit == 1 else "bytes"
    return FieldError("FieldValueTooLong", path, f"Too long: may not be more than {limit} {unit}")


def too_many(path: str, count: int, limit: int) -> FieldError:
    items = "item" if limit == 1 else "items"
    return FieldError(
        "FieldValueTooMany", path, f"Too many: {count}: must have at most {limit} {items}"
    )
