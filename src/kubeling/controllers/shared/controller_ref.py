"""How a workload finds its children: it adopts the orphans that it selects, and frees strays."""

from collections.abc import Callable, Hashable, Iterable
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
from kubeling.reconcile.plan import Confirm, Step, Update


def by_controller(obj: Object) -> Iterable[Hashable]:
    """The uid of its controller. Orphans stand under the name of their namespace."""
    owner = controller_of(obj)
    return (owner["uid"] if owner else namespace_of(obj),)


def concerned(owners: Informer, child: Object) -> list[Key]:
    """The owner that controls the child, or else those that would adopt it."""
    if owner := controller_of(child):
        is_ours = owner["kind"] == owners.resource.kind
        return [(namespace_of(child), owner["name"])] if is_ours else []
    return selecting(owners, child)


def selecting(owners: Informer, child: Object) -> list[Key]:
    """Those whose selector matches it."""
    if not owners.all():
        return []
    namespace, labels = namespace_of(child), (None, *labels_of(child).items())
    likely = (each for label in labels for each in owners.find(_by_selector, (namespace, label)))
    return sorted(key_of(each) for each in likely if selects(each, child))


def selects(owner: Object, child: Object) -> bool:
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
    """`resource` is the owner's, and `belongs` a test that a child must pass besides its selector.

    `index` may be a `by_controller` that leaves out the children that no longer matter.
    `adoptable` is one more test, for orphans alone.
    """
    selector, namespace = _selector_of(owner), namespace_of(owner)

    def wanted(child: Object) -> bool:
        return selector.matches(labels_of(child)) and belongs(child)

    owned = [c for c in candidates.find(index, uid_of(owner)) if namespace_of(c) == namespace]
    children = list(filter(wanted, owned))
    if is_terminating(owner):
        return Claimed(children, [])
    steps: list[Step] = [
        Update(candidates.resource, without_owners(child, {uid_of(owner)}))
        for child in (owned if len(children) < len(owned) else ())
        if not wanted(child)
    ]
    if selector.equal:
        orphans = candidates.find(_orphans_by_label, (namespace, selector.equal[0]))
    else:
        orphans = candidates.find(by_controller, namespace)
    if adopted := [o for o in orphans if wanted(o) and adoptable(o) and not is_terminating(o)]:
        # An owner that was just deleted, orphaning these very children, must not take them back.
        steps.append(confirm_alive(resource, owner))
        steps += [Update(candidates.resource, _adopted(child, owner)) for child in adopted]
    return Claimed(children, steps)


def confirm_alive(resource: Resource, obj: Object) -> Confirm:
    def alive(found: list[Object]) -> bool:
        return any(uid_of(each) == uid_of(obj) and not is_terminating(each) for each in found)

    return Confirm(resource, namespace_of(obj), alive, name_of(obj))


def without_owners(child: Object, uids: set[str]) -> Object:
    kept = [reference for reference in owners_of(child) if reference["uid"] not in uids]
    return with_metadata(child, ownerReferences=kept or None)


def _adopted(child: Object, owner: Object) -> Object:
    others = owners_of(without_owners(child, {uid_of(owner)}))
    return with_metadata(child, ownerReferences=[*others, controller_reference(owner)])


def _orphans_by_label(obj: Object) -> Iterable[Hashable]:
    return (
        () if controller_of(obj) else [(namespace_of(obj), pair) for pair in labels_of(obj).items()]
    )


CLAIM_INDEXES = (by_controller, _orphans_by_label)


def _by_selector(owner: Object) -> Iterable[Hashable]:
    """One label that all its children bear, or None if there is no such label."""
    return [(namespace_of(owner), next(iter(_selector_of(owner).equal), None))]


def _selector_of(owner: Object) -> Selector:
    if owner["kind"] == REPLICATION_CONTROLLERS.kind:
        return Selector(tuple(owner["spec"]["selector"].items()))
    return selector_from(owner["spec"].get("selector"))
