"""What a controller decides, as data. Steps run in order, and the first to fail ends the plan."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import Resource
from kubeling.reconcile.events import Event


class Report(NamedTuple):
    """The events that tell how a write went."""

    done: Callable[[Object], Event]
    failed: Callable[[ApiError], Event]


class Create(Struct, frozen=True):
    resource: Resource
    obj: Object
    report: Report | None = None
    then: Callable[[Object], Sequence["Step"]] | None = None
    """Steps that need the object as it was created, such as to record its name or uid."""


class Update(Struct, frozen=True):
    """Fails if anybody else has written since the object was read."""

    resource: Resource
    obj: Object
    subresource: str = ""
    then: Callable[[Object], Sequence["Step"]] | None = None
    """Steps that need the object as it was stored, which admission may have changed."""


class Patch(Struct, frozen=True):
    """An Update of metadata alone, for an object that may be cached in another version."""

    resource: Resource
    obj: Object
    metadata: Object


class Delete(Struct, frozen=True):
    """Deletes this very object, never a later one of the same name."""

    resource: Resource
    obj: Object
    options: Object | None = None
    report: Report | None = None


def delete_unchanged(resource: Resource, obj: Object, **options: object) -> Delete:
    """For a deletion that a change which the cache has yet to show could make wrong."""
    exactly = {field: obj["metadata"][field] for field in ("uid", "resourceVersion")}
    return Delete(resource, obj, options | {"preconditions": exactly})


class Confirm(Struct, frozen=True):
    """Asks the server itself, ahead of a step that a stale cache would make harmful."""

    resource: Resource
    namespace: str
    holds: Callable[[list[Object]], Any]
    name: str = ""
    """If given, `holds` sees only the object of this name, or nothing."""


class Ask(Struct, frozen=True):
    """Posts a review, and takes the steps that its answer calls for."""

    resource: Resource
    review: Object
    then: Callable[[Object], Sequence["Step"]]


class Remember(Struct, frozen=True):
    """Sets an entry in one of the manager's memories, if the steps before it have succeeded."""

    memory: dict[Any, Any]
    key: Any
    value: Any


class SlowStartBatch(Struct, frozen=True):
    """Runs in waves that double in size, so that a write which must fail is not sent 500 times."""

    steps: Sequence["Step"]


class TryAll(Struct, frozen=True):
    """Tries each step though others fail, and then fails as the first of those did."""

    steps: Sequence["Step"]


Step = Create | Update | Patch | Delete | Confirm | Ask | Remember | SlowStartBatch | TryAll | Event


class Plan(Struct, frozen=True):
    steps: Sequence[Step] = ()
    recheck_at: float | None = None
    on_error: Callable[[ApiError], Sequence[Step]] | None = None
    """Steps that record a failure, such as in a condition. The key is retried all the same."""


NOTHING_TO_DO = Plan()
