"""How a workload finds its children: by owner reference, checked against its selector.

Labels alone would let two ReplicaSets with overlapping selectors fight over one pod. So a child
names its one controller in `ownerReferences`. A workload *adopts* an orphan that its selector
matches, and *releases* a child that it no longer matches. That is why removing a label from a pod
takes it out of its ReplicaSet, which then makes another.

The race is with `kubectl delete --cascade=orphan`. The garbage collector frees the children, and a
controller whose cache still shows their owner would adopt them again, so that they are deleted
after all. Adoption therefore first asks the server whether the owner is alive.

Upstream: `BaseControllerRefManager`, in pkg/controller/controller_ref_manager.go.
Differs: a plan that adopts or releases does nothing else. The next plan counts the children.
"""

from collections.abc import Callable, Hashable, Iterable
from itertools import filterfalse
from typing import NamedTuple

from kubeling.client.informer import Indexer, Informer
from kubeling.machinery.objects import (
    Key,
    Object,
    controller_of,
    controller_reference,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    owners_of,
    uid_of,
    with_metadata,
)
from kubeling.machinery.resources import REPLICATION_CONTROLLERS, Resource
from kubeling.machinery.selectors import Selector, selector_from
from kubeling.reconcile.plan import Confirm, Patch, Step


def by_controller(obj: Object) -> Iterable[Hashable]:
    """Indexes an object by its controller's uid, and an orphan by the name of its namespace."""
    owner = controller_of(obj)
    return (owner["uid"] if owner else namespace_of(obj),)


def concerned(owners: Informer, child: Object) -> list[Key]:
    """The keys to wake when a child changes: its controller, or else all that would adopt it."""
    if owner := controller_of(child):
        is_ours = owner["kind"] == owners.resource.kind
        return [(namespace_of(child), owner["name"])] if is_ours else []
    return selecting(owners, child)


def selecting(owners: Informer, child: Object) -> list[Key]:
    """The keys of the owners whose selector matches the child's labels."""
    if not owners.all():
        return []
    namespace, labels = namespace_of(child), (None, *labels_of(child).items())
    likely = (each for label in labels for each in owners.find(_by_selector, (namespace, label)))
    return sorted(key_of(each) for each in likely if selects(each, child))


def selects(owner: Object, child: Object) -> bool:
    """Whether the owner's selector matches the child's labels."""
    return _selector_of(owner).matches(labels_of(child))


class Claimed(NamedTuple):
    children: list[Object]
    steps: list[Step]
    """If there are any, `children` is about to change, and nothing else should be decided."""


def claim(
    owner: Object,
    resource: Resource,
    candidates: Informer,
    index: Indexer = by_controller,
    belongs: Callable[[Object], bool] = lambda _: True,
    adoptable: Callable[[Object], bool] = lambda _: True,
) -> Claimed:
    """Finds the owner's children among the candidates, and the steps that adopt and release.

    `resource` is the owner's. `belongs` is a test that a child must pass besides the selector, and
    `adoptable` one more for orphans. A child that fails that is not released either, unless it is
    terminating. `index` may be a `by_controller` that leaves out children that no longer matter.
    """
    selector, namespace = _selector_of(owner), namespace_of(owner)

    def wanted(child: Object) -> bool:
        return selector.matches(labels_of(child)) and belongs(child)

    owned = [c for c in candidates.find(index, uid_of(owner)) if namespace_of(c) == namespace]
    children = list(filter(wanted, owned))
    if is_terminating(owner):
        return Claimed(children, [])
    released = filterfalse(wanted, owned) if len(children) < len(owned) else ()
    steps: list[Step] = [
        _owners_patch(candidates.resource, without_owners(child, {uid_of(owner)}))
        for child in released
        if adoptable(child) or is_terminating(child)
    ]
    if selector.equal:
        orphans = candidates.find(_orphans_by_label, (namespace, selector.equal[0]))
    else:
        orphans = candidates.find(by_controller, namespace)
    if adopted := [o for o in orphans if wanted(o) and adoptable(o) and not is_terminating(o)]:
        # An owner that was just deleted, orphaning these very children, must not take them back.
        steps.append(_confirm_alive(resource, owner))
        steps += [_owners_patch(candidates.resource, _adopted(child, owner)) for child in adopted]
    return Claimed(children, steps)


def _owners_patch(resource: Resource, child: Object) -> Patch:
    return Patch(resource, child, {"ownerReferences": owners_of(child) or None})


def _confirm_alive(resource: Resource, obj: Object) -> Confirm:
    def alive(found: list[Object]) -> bool:
        return any(uid_of(each) == uid_of(obj) and not is_terminating(each) for each in found)

    return Confirm(resource, namespace_of(obj), alive, name_of(obj))


def without_owners(child: Object, uids: set[str]) -> Object:
    """A copy of the child with no reference to the owners of these uids."""
    kept = [reference for reference in owners_of(child) if reference["uid"] not in uids]
    return with_metadata(child, ownerReferences=kept or None)


def _adopted(child: Object, owner: Object) -> Object:
    others = owners_of(without_owners(child, {uid_of(owner)}))
    return with_metadata(child, ownerReferences=[*others, controller_reference(owner)])


def _orphans_by_label(obj: Object) -> Iterable[Hashable]:
    if controller_of(obj):
        return ()
    return [(namespace_of(obj), pair) for pair in labels_of(obj).items()]


CLAIM_INDEXES = (by_controller, _orphans_by_label)
"""The indexes that `claim` uses, for `Informer.expect`."""


def _by_selector(owner: Object) -> Iterable[Hashable]:
    """Indexes an owner by one label that its selector requires, or by None if it has none."""
    return [(namespace_of(owner), next(iter(_selector_of(owner).equal), None))]


def _selector_of(owner: Object) -> Selector:
    if owner["kind"] == REPLICATION_CONTROLLERS.kind:
        return Selector(tuple(owner["spec"]["selector"].items()))
    return selector_from(owner["spec"].get("selector"))
