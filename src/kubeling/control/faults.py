"""API requests that fail or hang on purpose, to test how an operator copes.

The API server shows each HTTPS request to `Faults.intercept` before it serves it. A matching fault
then raises the error that a real server would send, or holds the request. A held request must not
count as work in flight, or the cluster could never settle.

Upstream: none; the fake clients in staging/src/k8s.io/client-go/testing can return errors, but only
to Go code in the same process.
"""

import asyncio
import contextlib
from collections.abc import Iterable
from http import HTTPStatus
from typing import Self, TypedDict

from kubeling.clock import Activity
from kubeling.machinery import errors
from kubeling.machinery.errors import ApiError
from kubeling.machinery.resources import Resource
from kubeling.machinery.setup_error import SetupError
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.rest.catalog import Catalog

_VERBS = ("get", "list", "watch", "create", "update", "patch", "delete", "deletecollection")
_MODIFIED = (
    "the object has been modified; please apply your changes to the latest version and try again"
)
_REASONS = {410: "Expired", 422: "Invalid", 500: "InternalError", 504: "Timeout"}


class Requests(TypedDict, total=False):
    """Which requests a fault is for. What is left out matches all."""

    verbs: str | Iterable[str]
    resource: str
    name: str
    namespace: str
    user: str
    times: int


class Fault:
    """An error or a stall that is being injected into requests.

    It lasts until `lift`, the end of its `with` block, or the last of its `times`.
    """

    hits: int
    """How many requests it has matched so far."""

    def __init__(self, kinds: Catalog, code: int | None, requests: Requests) -> None:
        if unknown := sorted(requests.keys() - Requests.__annotations__.keys()):
            raise TypeError(f"requests cannot be chosen by {unknown[0]!r}")
        if code is not None and not any(code == known >= 400 for known in HTTPStatus):
            raise SetupError(f"{code!r} is no HTTP error; choose one such as 409, 429 or 500")
        if (times := requests.get("times")) is not None and (type(times) is not int or times < 0):
            raise SetupError(f"times={times!r} will not do; give a number of requests")
        self.hits = 0
        self._code = code
        self._verbs = _verbs(requests.get("verbs", ()))
        self._wanted = _target(kinds, requests)
        self._user, self._times = requests.get("user"), times
        self._loop, self._release = asyncio.get_running_loop(), asyncio.Event()
        self._lifted = False

    def lift(self) -> None:
        """Ends the fault. The requests that it has stalled go on."""
        self._lifted = True
        with contextlib.suppress(RuntimeError):  # the cluster is closed
            self._loop.call_soon_threadsafe(self._release.set)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.lift()

    @property
    def _is_over(self) -> bool:
        return self._lifted or (self._times is not None and self.hits >= self._times)

    def _matches(self, attributes: AuthorizationAttributes) -> bool:
        return (
            (not self._verbs or attributes.verb in self._verbs)
            and self._user in (None, attributes.user.name)
            and all(getattr(attributes, field) == value for field, value in self._wanted.items())
        )

    async def _inject(self, attributes: AuthorizationAttributes, activity: Activity) -> None:
        self.hits += 1
        if self._code:
            raise _refusal(self._code, attributes)
        activity.end()  # a stalled request is no work in flight, or nothing could settle
        try:
            await self._release.wait()
        finally:
            activity.begin()


class Faults:
    """The faults of one cluster."""

    def __init__(self, kinds: Catalog, activity: Activity) -> None:
        self._kinds, self._activity = kinds, activity
        self._faults: list[Fault] = []

    def add(self, code: int | None, requests: Requests) -> Fault:
        """Adds a fault that answers with this HTTP status or, if `code` is None, stalls."""
        self._faults.append(Fault(self._kinds, code, requests))
        return self._faults[-1]

    async def intercept(self, attributes: AuthorizationAttributes) -> None:
        self._faults = [fault for fault in self._faults if not fault._is_over]
        for fault in self._faults:
            if not fault._is_over and fault._matches(attributes):
                await fault._inject(attributes, self._activity)


def _verbs(given: str | Iterable[str]) -> list[str]:
    verbs = given.replace(",", " ").split() if isinstance(given, str) else list(given)
    for verb in verbs:
        if verb not in _VERBS:
            raise SetupError(f"there is no verb {verb!r}; choose from {', '.join(_VERBS)}")
    return verbs


def _target(kinds: Catalog, requests: Requests) -> dict[str, str]:
    """The values that a request's `AuthorizationAttributes` must have, by field."""
    target = {"name": requests.get("name"), "namespace": requests.get("namespace")}
    if "resource" in requests:
        name, _, subresource = requests["resource"].partition("/")
        kind = kinds.named(name)
        if subresource and subresource not in kind.subresource:
            raise SetupError(f"{kind.resource.qualified} have no subresource {subresource!r}")
        target |= {"group": kind.resource.group, "resource": kind.resource.plural}
        target["subresource"] = subresource
    return {field: value for field, value in target.items() if value}


def _refusal(code: int, attributes: AuthorizationAttributes) -> ApiError:
    if code == HTTPStatus.CONFLICT:
        resource = Resource(f"{attributes.group}/{attributes.version}", "", attributes.resource)
        return errors.conflict(resource, attributes.name, _MODIFIED)
    phrase = HTTPStatus(code).phrase
    return ApiError.from_status(
        {
            "code": code,
            "reason": _REASONS.get(code, phrase.replace(" ", "")),
            "message": f"{phrase}: a fault was injected into this request",
            "details": {"retryAfterSeconds": 1} if code == HTTPStatus.TOO_MANY_REQUESTS else {},
        }
    )
