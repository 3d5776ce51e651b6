"""Kinds and subresources whose rules need the rest of the cluster.

A plain `Kind` sees only the object and the request. That is not enough for a Service, which must
claim an address that no other has, or for an eviction, which must ask the pod's budget. The
declarations here carry a function that is also given the registry.

Upstream: REST types that wrap or replace the generic Store, such as EvictionREST, in
pkg/registry/core/pod/storage/eviction.go.
"""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from msgspec import Struct

from kubeling.machinery.objects import Object
from kubeling.machinery.resources import Resource
from kubeling.registry.rest.kind import Kind, Request
from kubeling.registry.rest.registry import Registry

Answer = Callable[[Registry, Request, Object], Awaitable[Object]]
"""Takes a posted body that is admitted and valid, and returns the reply."""
Claim = AbstractAsyncContextManager[Any]


class ClaimingKind(Kind, frozen=True, eq=False, kw_only=True):
    """A kind whose objects take something from the cluster as they are stored, such as an IP."""

    claims: Callable[[Registry, Request, Object | None, Object | None], Claim]
    """Surrounds the validation and storing of (new, old), and yields the new object with what it
    claimed. On the way out it releases whatever the outcome left unused."""


class AnsweringKind(Kind, frozen=True, eq=False, kw_only=True):
    """A kind that is posted but never stored, such as a TokenReview."""

    answer: Answer


class DerivedKind(Kind, frozen=True, eq=False, kw_only=True):
    """A kind that each read works out from the objects of another, as PodMetrics from pods."""

    source: Resource
    derive: Callable[[Registry, list[Object]], Awaitable[list[Object]]]
    """Each result has the name of its source. Some may be left out."""


class Action(Struct, frozen=True):
    """A subresource that is posted to, such as a pod's `binding` or `eviction`."""

    name: str
    body: Kind
    run: Answer
    verbs: tuple[str, ...] = ("create",)
    body_is_named: bool = True
    """Whether the body must have the name of the object."""


def claiming(registry: Registry, request: Request, new: Object | None, old: Object | None) -> Claim:
    """The context in which a change is stored. A deletion has no `new`, a creation no `old`."""
    if isinstance(request.kind, ClaimingKind):
        return request.kind.claims(registry, request, new, old)
    return nullcontext(new)
