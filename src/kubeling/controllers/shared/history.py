"""The templates that a StatefulSet or a DaemonSet has had, each kept as a ControllerRevision.

A Deployment keeps its history in old ReplicaSets. These two kinds own their pods directly, so they
store each template in a ControllerRevision, which is what `kubectl rollout undo` reads. A pod's
label names the revision that it was made from.

The trap is that a revision's data is opaque to the API server, and never gets new defaults. After
an upgrade or a restore, the same template may be spelt differently there than in the workload.
Taking that for a change would restart every pod, so templates are defaulted before they are
compared.

Upstream: pkg/controller/history, and `constructHistory`, in pkg/controller/daemon.
Differs: of two revisions with the same template both stay, and the pods of both are up to date.
"""

from collections.abc import Container, Iterator
from typing import Any

import msgspec
from msgspec import Struct, field

from kubeling.client.informer import Informer
from kubeling.controllers.shared.controller_ref import claim, selects
from kubeling.controllers.shared.templates import TEMPLATE_TYPE, same_template, template_hash
from kubeling.machinery.objects import (
    Object,
    annotations_of,
    canonical,
    controller_of,
    controller_reference,
    count_at,
    dig,
    filled,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    text_at,
    with_status,
)
from kubeling.machinery.resources import CONTROLLER_REVISIONS, Resource
from kubeling.machinery.schema.catalog import type_named
from kubeling.machinery.schema.decoding import DecodeError, decode
from kubeling.machinery.schema.defaulting import Defaulter
from kubeling.machinery.sharing import once_per_value
from kubeling.reconcile.plan import Create, Delete, Step, Update
from kubeling.rules.template_defaults import TEMPLATE_DEFAULTS

POD_REVISION = "controller-revision-hash"
"""The label by which a pod names the revision that it was made from."""

_LONGEST_PREFIX = 223
_REPLACE = {"$patch": "replace"}
_DEFAULTER = Defaulter(TEMPLATE_DEFAULTS)


class RevisionHistory(Struct, frozen=True):
    latest: Object
    """The revision that holds the template as it now is."""
    older: list[Object]
    """Oldest first."""
    steps: list[Step] = field(default_factory=list)
    """If there are any, the history is about to change, and nothing else should be decided."""

    def named(self, name: str) -> Object:
        """The revision of this name. The latest stands in for one that is lost or spoilt."""
        found = (each for each in self.older if name_of(each) == name and template_in(each))
        return next(found, self.latest)

    def up_to_date(self) -> list[Object]:
        """The latest, and any other with the same template. Their pods need no replacement."""
        template = template_in(self.latest)
        twins = [each for each in self.older if same_template(template_in(each), template)]
        return [self.latest, *twins]


def history_of(
    workload: Object, resource: Resource, revisions: Informer, label: str
) -> RevisionHistory:
    """Finds the workload's revisions, and records its template if that is new.

    `label` is the one in which this kind's revisions carry their hash.
    """
    owned, adoptions = claim(workload, resource, revisions)
    owned.sort(key=lambda each: (each["revision"], each["metadata"]["creationTimestamp"]))
    stored = _holding(workload["spec"]["template"], owned)
    older = [each for each in owned if each is not stored]
    number = older[-1]["revision"] + 1 if older else 1
    latest = stored or _snapshot(workload, number, label)
    if adoptions or is_terminating(workload):
        return RevisionHistory(latest, older, adoptions)
    if stored is None:
        return RevisionHistory(latest, older, _add(latest, revisions, workload, resource))
    if stored["revision"] < number:  # after a rollback
        renumbered = Update(CONTROLLER_REVISIONS, stored | {"revision": number})
        return RevisionHistory(latest, older, [renumbered])
    return RevisionHistory(latest, older)


def template_in(revision: Object) -> Object | None:
    """The revision's template as the API server would store it today, or None if it has none."""
    template = _as_written(revision)
    return _respelled(template) if isinstance(dig(template, "spec"), dict) else None


def is_current(workload: Object, revision: Object) -> bool:
    """Whether the revision has the workload's labels and template. A webhook may change them."""
    return selects(workload, revision) and bool(_holding(workload["spec"]["template"], [revision]))


def _as_written(revision: Object) -> Any:
    return dig(revision, "data", "spec", "template")


@once_per_value
def _respelled(template: Object) -> Object | None:
    """A revision's data is opaque to the API server, so it stays as its writer spelled it.

    Until 1.33 that was with `creationTimestamp: null`, and any release may add a default. Decoding
    also drops the `$patch` directive.
    """
    type_ = type_named(TEMPLATE_TYPE)
    try:
        respelled: Object = _DEFAULTER.apply(type_, decode(type_, template)[0])
    except DecodeError:
        return None
    return respelled


def _holding(template: Object, revisions: list[Object]) -> Object | None:
    """The newest revision with this template. One that also spells it as we do is preferred."""
    wanted = _respelled(template)
    matching = [each for each in revisions if template_in(each) == wanted]
    exact = [each for each in matching if _as_written(each) == template | _REPLACE]
    best = exact or matching
    return best[-1] if best else None


def prune(revisions: list[Object], excess: int, in_use: Container[str]) -> Iterator[Step]:
    """Deletes up to `excess` revisions, from the front. Those `in_use` are given by name."""
    unused = [each for each in revisions if name_of(each) not in in_use]
    for each in unused[: max(0, excess)]:
        if not is_terminating(each):
            yield Delete(CONTROLLER_REVISIONS, each)


def _add(revision: Object, revisions: Informer, workload: Object, resource: Resource) -> list[Step]:
    taken = revisions.get(key_of(revision))
    if taken is None:
        return [Create(CONTROLLER_REVISIONS, revision)]
    if taken["data"] == revision["data"] and text_at(controller_of(taken), "kind") == resource.kind:
        # A deleted workload of this name left it. It will be collected or orphaned, so wait:
        # a new hash would restart the pods.
        return []
    collisions = count_at(workload, "status", "collisionCount") + 1
    return [Update(resource, with_status(workload, collisionCount=collisions), "status")]


def _snapshot(workload: Object, number: int, label: str) -> Object:
    template = workload["spec"]["template"]
    # `kubectl rollout` compares these bytes with its own, whose keys are in order.
    data = canonical({"spec": {"template": template | _REPLACE}})
    digest = template_hash(data, count_at(workload, "status", "collisionCount"))
    metadata = filled(
        {"name": f"{name_of(workload)[:_LONGEST_PREFIX]}-{digest}"},
        namespace=namespace_of(workload),
        labels=labels_of(template) | {label: digest},
        annotations=annotations_of(workload) or None,
        ownerReferences=[controller_reference(workload)],
    )
    body = {"metadata": metadata, "data": msgspec.json.decode(data), "revision": number}
    return CONTROLLER_REVISIONS.type_meta | body
