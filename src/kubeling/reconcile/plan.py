"""What a controller decides, as data: a list of steps, and when to look again.

    Plan([Create(PODS, pod), Update(REPLICA_SETS, counted, "status")], recheck_at=now + 10)

Steps run in order, and the first that fails ends the plan. So the order is part of the decision: a
later step may rely on all earlier ones, and every prefix of a plan must be safe, because a crash
may come after any step. `execution.py` carries plans out.

Upstream: none; a Go controller calls its client in the middle of its sync function.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from kubeling.client.identity import Identity
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import Resource
from kubeling.reconcile.events import Event


class Report(NamedTuple):
    """The events to record when a creation or a deletion succeeds, and when it fails."""

    done: Callable[[Object], Event]
    failed: Callable[[ApiError], Event]


class Create(Struct, frozen=True):
    resource: Resource
    obj: Object
    report: Report | None = None
    then: Callable[[Object], Sequence["Step"]] | None = None
    """Steps that need the object as it was created, such as to record its name or uid."""


class Update(Struct, frozen=True):
    """Replaces an object. It fails if anybody else has written since the object was read."""

    resource: Resource
    obj: Object
    subresource: str = ""
    then: Callable[[Object], Sequence["Step"]] | None = None
    """Steps that need the object as it was stored, which admission may have changed."""


class Patch(Struct, frozen=True):
    """An Update of only some fields, as a merge patch.

    It is for an object that may be cached in another version, and for a controller whose role lets
    it patch, but not update.
    """

    resource: Resource
    obj: Object
    metadata: Object = {}
    status: Object | None = None
    """With this, the patch goes to the subresource `status`."""


class Apply(Struct, frozen=True):
    """A server-side apply of some fields to this very object, which takes them from any owner.

    Like an Update, it fails if anybody else has written since the object was read.
    """

    resource: Resource
    obj: Object
    fields: Object
    applier: Identity
    """In Kubernetes a controller applies under a field manager's name of its own."""
    subresource: str = ""


class Delete(Struct, frozen=True):
    """Deletes this very object, never a later one of the same name."""

    resource: Resource
    obj: Object
    options: Object | None = None
    report: Report | None = None


def delete_unchanged(resource: Resource, obj: Object, **options: object) -> Delete:
    """Deletes the object only if it is still as the cache shows it, for any edit might save it."""
    exactly = {field: obj["metadata"][field] for field in ("uid", "resourceVersion")}
    return Delete(resource, obj, options | {"preconditions": exactly})


class Confirm(Struct, frozen=True):
    """Asks the server itself, ahead of a step that a stale cache would make harmful."""

    resource: Resource
    namespace: str
    holds: Callable[[list[Object]], Any]
    """Is given what the server has. If it returns false, the plan ends and the key is retried."""
    name: str = ""
    """If given, `holds` sees only the object of this name, or an empty list."""


class Ask(Struct, frozen=True):
    """Posts a review, such as a SubjectAccessReview, and takes the steps that `then` returns."""

    resource: Resource
    review: Object
    then: Callable[[Object], Sequence["Step"]]


class Remember(Struct, frozen=True):
    """Sets an entry in one of the manager's memories, if the steps before it have succeeded."""

    memory: dict[Any, Any]
    key: Any
    value: Any


class SlowStartBatch(Struct, frozen=True):
    """Runs steps in waves of 1, 2, 4 and so on, and stops after the first wave with a failure.

    If a quota refuses one pod it will refuse the next 499 too, so those are never sent.
    """

    steps: Sequence["Step"]


class TryAll(Struct, frozen=True):
    """Tries each step though others fail, and then fails as the first of those did."""

    steps: Sequence["Step"]


Write = Create | Update | Patch | Apply | Delete
Step = Write | Confirm | Ask | Remember | SlowStartBatch | TryAll | Event


class Plan(Struct, frozen=True):
    """All that one key needs at this moment."""

    steps: Sequence[Step] = ()
    recheck_at: float | None = None
    """The time at which to plan the key again, even if no object has changed by then."""
    on_error: Callable[[ApiError], Sequence[Step]] | None = None
    """Steps that record a failure, such as in a condition. The key is retried all the same."""


NOTHING_TO_DO = Plan()


def update_status(resource: Resource, stored: Object, wanted: Object) -> list[Step]:
    """The step that gives `stored` the status of `wanted`, or no step if it has that already."""
    return [] if wanted["status"] == stored["status"] else [Update(resource, wanted, "status")]
