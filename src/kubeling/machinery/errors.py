"""The errors with which the API refuses a request.

Each carries the `Status` object that a client receives. The registry raises one, the API server
writes it out, and the HTTPS client turns it back into the same class. So a controller can write
`except NotFound`, whether or not HTTP lies between it and the registry.

The functions word the common refusals exactly as Kubernetes does, since scripts and tests match on
that text.

Upstream: `StatusError` and its constructors, in staging/src/k8s.io/apimachinery/pkg/api/errors.
Differs: a very long message is shortened.
"""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from kubeling.machinery.field_errors import FieldError
from kubeling.machinery.objects import Object, filled
from kubeling.machinery.resources import Resource
from kubeling.machinery.shortening import as_many_as_fit, shortened

_MESSAGE_BYTES, _CAUSES_BYTES, _PART_BYTES = 256 * 1024, 320 * 1024, 32 * 1024
_PROBLEMS_BYTES = 192 * 1024
"""Less than a message and its causes may hold, so that both list the same problems."""


class ApiError(Exception):
    """A subclass sets the HTTP `code`, and the `reason` that tells apart errors of one code."""

    code: int = 500
    reason: str = ""
    _by_reason: ClassVar[dict[str, type["ApiError"]]] = {}

    def __init__(self, message: str, details: Object | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.details = details

    def __init_subclass__(cls) -> None:
        ApiError._by_reason.setdefault(cls.reason, cls)

    @property
    def status(self) -> Object:
        return filled(
            {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"},
            message=shortened(self.message, _MESSAGE_BYTES),
            reason=self.reason or None,
            details=self.details and _shortened_details(self.details),
            code=self.code,
        )

    def has_cause(self, reason: str) -> bool:
        """Whether `details.causes` has an entry with this reason."""
        return any(c.get("reason") == reason for c in (self.details or {}).get("causes", ()))

    @staticmethod
    def from_status(status: Object) -> "ApiError":
        """The error that a reply stands for, of the class that its reason names."""
        reason = status.get("reason", "")
        error_type = ApiError._by_reason.get(reason, ApiError)
        error = error_type(status.get("message", ""), status.get("details"))
        error.code, error.reason = status.get("code", error.code), reason
        return error


def _shortened_details(details: Object) -> Object:
    def with_short_texts(part: Object) -> Object:
        return {k: shortened(v, _PART_BYTES) if isinstance(v, str) else v for k, v in part.items()}

    causes = as_many_as_fit(map(with_short_texts, details.get("causes") or ()), _CAUSES_BYTES)
    return with_short_texts(details) | ({"causes": causes} if causes else {})


class BadRequest(ApiError):
    code, reason = 400, "BadRequest"


class Unauthorized(ApiError):
    code, reason = 401, "Unauthorized"


class Forbidden(ApiError):
    code, reason = 403, "Forbidden"


class NotFound(ApiError):
    code, reason = 404, "NotFound"


class MethodNotAllowed(ApiError):
    code, reason = 405, "MethodNotAllowed"


class NotAcceptable(ApiError):
    code, reason = 406, "NotAcceptable"


class AlreadyExists(ApiError):
    code, reason = 409, "AlreadyExists"


class Conflict(ApiError):
    """The object has changed since it was read, or a precondition does not hold."""

    code, reason = 409, "Conflict"


class Expired(ApiError):
    """The resourceVersion is too old to watch or list from. The client must list again."""

    code, reason = 410, "Expired"


class RequestEntityTooLarge(ApiError):
    code, reason = 413, "RequestEntityTooLarge"


class UnsupportedMediaType(ApiError):
    code, reason = 415, "UnsupportedMediaType"


class Invalid(ApiError):
    code, reason = 422, "Invalid"


class InvalidFields(Invalid):
    """Lists the problems of an object. `are_all` is False if validation stopped before its end."""

    def __init__(
        self, resource: Resource, name: str, problems: Sequence[FieldError], are_all: bool
    ) -> None:
        short = (FieldError(*(shortened(text, _PART_BYTES) for text in each)) for each in problems)
        self.resource, self.name = resource, shortened(name, _PART_BYTES)
        self.problems = as_many_as_fit(short, _PROBLEMS_BYTES)
        listed = aggregate(self.problems)
        if not are_all or len(self.problems) < len(problems):
            listed += " (too many errors; not all are listed)"
        causes = [problem.cause for problem in self.problems]
        super().__init__(
            f'{resource.qualified_kind} "{self.name}" is invalid: {listed}',
            details_of(resource, self.name) | {"kind": resource.kind, "causes": causes},
        )


class TooManyRequests(ApiError):
    code, reason = 429, "TooManyRequests"


class InternalError(ApiError):
    code, reason = 500, "InternalError"


class ServiceUnavailable(ApiError):
    code, reason = 503, "ServiceUnavailable"


class Timeout(ApiError):
    code, reason = 504, "Timeout"


def details_of(resource: Resource, name: str) -> Object:
    """The `details` of a Status. Its `kind` holds the plural, as in Kubernetes."""
    return filled({}, name=name or None, group=resource.group or None, kind=resource.plural)


def not_found(resource: Resource, name: str) -> NotFound:
    return NotFound(f'{resource.qualified} "{name}" not found', details_of(resource, name))


def no_such_path() -> NotFound:
    return NotFound("the server could not find the requested resource", {})


def method_not_allowed() -> MethodNotAllowed:
    return MethodNotAllowed("the server does not allow this method on the requested resource", {})


def already_exists(resource: Resource, name: str, *, terminating: bool = False) -> AlreadyExists:
    prefix = "object is being deleted: " if terminating else ""
    message = f'{prefix}{resource.qualified} "{name}" already exists'
    return AlreadyExists(message, details_of(resource, name))


def conflict(resource: Resource, name: str, why: str) -> Conflict:
    message = f'Operation cannot be fulfilled on {resource.qualified} "{name}": {why}'
    return Conflict(message, details_of(resource, name))


def forbidden(resource: Resource, name: str, why: str, *causes: Object) -> Forbidden:
    subject = f'{resource.qualified} "{name}"' if name else resource.qualified
    details = filled(details_of(resource, name), causes=list(causes) or None)
    return Forbidden(f"{subject} is forbidden: {why}", details)


def invalid(
    resource: Resource, name: str, problems: Sequence[FieldError], *, are_all: bool = True
) -> Invalid:
    return InvalidFields(resource, name, problems, are_all)


def invalid_options(kind: str, *problems: FieldError) -> Invalid:
    """A refusal of query parameters, which Kubernetes words as an object such as ListOptions."""
    return invalid(Resource("meta.k8s.io/v1", kind, ""), "", problems)


def internal_error(why: str) -> InternalError:
    return InternalError(f"Internal error occurred: {why}", {"causes": [{"message": why}]})


def success(**fields: object) -> Object:
    """The one `Status` that is no error."""
    return {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", **fields}


def aggregate(errors: Iterable[object]) -> str:
    """Joins errors as Kubernetes does: each once, and in brackets if there are several."""
    distinct = dict.fromkeys(map(str, errors))
    listed = ", ".join(distinct)
    return f"[{listed}]" if len(distinct) > 1 else listed
