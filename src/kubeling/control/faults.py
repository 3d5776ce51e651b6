"""API requests that fail, hang or lose their replies on purpose, to test how an operator copes.

The API server hands each HTTPS request to `Faults.intercept`, and each batch of a watch's events to
`Faults.delay_events`. A matching fault then raises the error that a real server would send, holds
the request or the events back, or lets the request take effect and keeps that from its client. A
held request must not count as work in flight, or the cluster could never settle.

Upstream: none; the fake clients in staging/src/k8s.io/client-go/testing can return errors, but only
to Go code in the same process.
"""

import asyncio
import contextlib
import itertools
import math
from collections.abc import Collection, Mapping
from http import HTTPStatus
from typing import Any, Literal, Self, TypedDict

from kubeling.apiserver.simulation_hooks import Serve
from kubeling.clock import Activity
from kubeling.machinery import errors
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object, filled
from kubeling.machinery.resources import NAMESPACES, Resource
from kubeling.machinery.setup_error import SetupError
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.rest.catalog import Catalog
from kubeling.transport.messages import BodyLost, HttpRequest, HttpResponse

Effect = Literal["fail-requests", "stall-requests", "lose-replies", "delay-watches"]

_MOST_FAULTS = 1000
"""In force. As many that have ended are remembered, since a test asks for their hits afterwards."""
_HANG_UP_PASSES = 32
"""Of the event loop, for the news to come up through TLS that a client died just before a lift."""
_VERBS = ("get", "list", "watch", "create", "update", "patch", "delete", "deletecollection")
_MODIFIED = (
    "the object has been modified; please apply your changes to the latest version and try again"
)
_REASONS = {410: "Expired", 422: "Invalid", 500: "InternalError", 504: "Timeout"}


class Watches(TypedDict, total=False):
    """Which watches a fault is for. What is left out matches all."""

    resource: str
    name: str
    namespace: str
    user: str


class Requests(Watches, total=False):
    """Which requests a fault is for. The first `skip` of them pass, and it ends after `times`."""

    verbs: str | Collection[str]
    skip: int
    times: int


class Fault:
    """Something that is being done to requests, or to the events of watches.

    It lasts until `lift`, the end of its `with` block, or the last of its `times`.
    """

    hits: int
    """How many requests it has struck so far. Those that it skipped do not count."""

    def __init__(
        self,
        kinds: Catalog,
        effect: Effect,
        requests: Mapping[str, Any],
        code: int | None,
        seconds: float | None,
    ) -> None:
        choices = Watches if effect == "delay-watches" else Requests
        if unknown := sorted(requests.keys() - choices.__annotations__.keys()):
            raise TypeError(f"{choices.__name__.lower()} cannot be chosen by {unknown[0]!r}")
        needs_code = effect == "fail-requests" or code is not None
        if needs_code and not any(code == known >= 400 for known in HTTPStatus):
            raise SetupError(f"{code!r} is no HTTP error; choose one such as 409, 429 or 500")
        if seconds is not None and not 0 < seconds < math.inf:
            raise SetupError(f"seconds={seconds!r} will not do; give a number above zero")
        self.hits = 0
        self._effect, self._code, self._seconds = effect, code, seconds
        self._verbs = _verbs(requests.get("verbs", ()))
        self._wanted = _target(kinds, requests)
        if "name" in requests and self._verbs == ["create"] and "subresource" not in self._wanted:
            raise SetupError("a request to create has no name; leave `name` out, and use `skip`")
        self._user = requests.get("user")
        self._arguments = filled(dict(requests), code=code, seconds=seconds)
        self._to_skip, self._times = _count(requests, "skip") or 0, _count(requests, "times")
        self._loop, self._release = asyncio.get_running_loop(), asyncio.Event()
        self._lifted = False

    def lift(self) -> None:
        """Ends the fault. The requests and the events that it has held back go on."""
        self._lifted = True
        with contextlib.suppress(RuntimeError):  # the cluster is closed
            self._loop.call_soon_threadsafe(self._release.set)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.lift()

    @property
    def ended(self) -> bool:
        """Whether it has been lifted, or has struck all its `times`."""
        return self._lifted or (self._times is not None and self.hits >= self._times)

    def _strikes(self, attributes: AuthorizationAttributes) -> bool:
        """Counts the request if it matches, as one to skip or as a hit."""
        if self.ended or not self._matches(attributes):
            return False
        if self._to_skip:
            self._to_skip -= 1
            return False
        self.hits += 1
        return True

    def _matches(self, attributes: AuthorizationAttributes) -> bool:
        wanted = self._wanted
        if (
            self._effect == "delay-watches"
        ):  # a watch of all namespaces, or of all names, carries ours too
            wanted = {
                field: value
                for field, value in wanted.items()
                if field not in ("namespace", "name") or getattr(attributes, field)
            }
        return (
            (not self._verbs or attributes.verb in self._verbs)
            and self._user in (None, attributes.user.name)
            and all(getattr(attributes, field) == value for field, value in wanted.items())
        )


class Faults:
    """The faults of one cluster."""

    def __init__(self, kinds: Catalog, activity: Activity) -> None:
        self._kinds, self._activity = kinds, activity
        self._faults: list[Fault] = []
        """Those that may still strike."""
        self._numbered: dict[int, Fault] = {}
        self._numbers = itertools.count(1)

    def add(
        self,
        effect: Effect,
        requests: Mapping[str, Any],
        code: int | None = None,
        seconds: float | None = None,
    ) -> Fault:
        fault = Fault(self._kinds, effect, requests, code, seconds)
        lasting = [each for each in self._faults if not each.ended]
        if len(lasting) >= _MOST_FAULTS:
            raise SetupError(f"a cluster can have {_MOST_FAULTS} faults at once; lift some")
        self._faults = [*lasting, fault]
        ended = [number for number, each in self._numbered.items() if each.ended]
        for number in ended[:-_MOST_FAULTS]:
            self._numbered.pop(number).lift()
        self._numbered[next(self._numbers)] = fault
        return fault

    def described(self) -> list[Object]:
        """All that are remembered, the newest last, as the simulation's API shows them."""
        return [
            {"id": number, "operation": fault._effect, "arguments": fault._arguments}
            | {"hits": fault.hits, "ended": fault.ended}
            for number, fault in self._numbered.items()
        ]

    def lift(self, number: int | None) -> None:
        """One, or else all. Even a fault that has had its `times` may still hold requests."""
        if number is not None and number not in self._numbered:
            raise errors.NotFound(f"this cluster has no fault {number}")
        for each in self._numbered if number is None else [number]:
            self._numbered[each].lift()

    async def intercept(
        self, http: HttpRequest, attributes: AuthorizationAttributes, serve: Serve
    ) -> HttpResponse:
        losing = None
        for fault in self._faults:
            if fault._effect == "delay-watches" or (losing and fault._effect == "lose-replies"):
                continue
            if not fault._strikes(attributes):
                continue
            if fault._effect == "stall-requests":
                await self._stall(fault, http)
            elif fault._effect == "lose-replies":
                losing = fault
            elif fault._code:
                raise _refusal(fault._code, attributes)
        if losing is None:
            return await serve()
        with contextlib.suppress(ApiError):  # a refusal is a reply too
            await serve()
        if losing._code:
            raise _refusal(losing._code, attributes)
        http.peer.exchange.abort()
        raise BodyLost

    async def delay_events(self, watch: AuthorizationAttributes) -> None:
        """The delay is in real seconds, since the client that it is meant for runs on real time."""
        for fault in self._faults:
            if fault._effect == "delay-watches" and fault._strikes(watch):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(fault._seconds):
                        await fault._release.wait()

    async def _stall(self, fault: Fault, http: HttpRequest) -> None:
        """Drops the request if its client goes away, as Kubernetes cancels one that still waits.

        Otherwise the write of an operator that was killed would land after its successor's.
        """
        gone = asyncio.create_task(http.peer.exchange.until_closed())
        lifted = asyncio.create_task(fault._release.wait())
        try:
            with self._activity.set_aside():
                await asyncio.wait([gone, lifted], return_when="FIRST_COMPLETED")
            for _ in range(_HANG_UP_PASSES):
                await asyncio.sleep(0)
            if gone.done():
                raise BodyLost
        finally:
            gone.cancel()
            lifted.cancel()


def _count(requests: Mapping[str, Any], name: str) -> int | None:
    count = requests.get(name)
    if count is not None and (type(count) is not int or count < 0):
        raise SetupError(f"{name}={count!r} will not do; give a number of requests")
    return count


def _verbs(given: str | Collection[str]) -> list[str]:
    verbs = given.replace(",", " ").split() if isinstance(given, str) else list(given)
    for verb in verbs:
        if verb not in _VERBS:
            raise SetupError(f"there is no verb {verb!r}; choose from {', '.join(_VERBS)}")
    return verbs


def _target(kinds: Catalog, requests: Mapping[str, Any]) -> dict[str, str]:
    """The values that a request's `AuthorizationAttributes` must have, by field."""
    target = {"name": requests.get("name"), "namespace": requests.get("namespace")}
    if "resource" in requests:
        name, _, subresource = requests["resource"].partition("/")
        kind = kinds.named(name)
        if subresource and subresource not in kind.subresource:
            raise SetupError(f"{kind.resource.qualified} have no subresource {subresource!r}")
        has_namespace = kind.resource.namespaced or kind.resource == NAMESPACES
        if target["namespace"] and not has_namespace:
            raise SetupError(f"{kind.resource.qualified} are in no namespace; leave that out")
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
