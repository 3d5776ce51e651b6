"""Deletes objects whose owners are gone, and carries out foreground and orphaning deletions.

Deleting a Deployment removes only that one object. Its ReplicaSets name it in their
`ownerReferences`, so the garbage collector deletes them, and then their pods for the same reason.
It follows every resource that is served, and keeps a map from each owner's uid to its dependents.
The three ways to delete are:

- Background: the owner goes at once, and its dependents afterwards.
- Foreground: a finalizer holds the owner until the dependents that block it have gone.
- Orphan: a finalizer holds the owner until its dependents no longer name it.

The race is that each resource has a watch of its own, so a new pod may show up before its
ReplicaSet does. A missing owner is therefore never taken from the cache alone: the server is asked
before anything is deleted. If the owner's kind is not served, nobody can be asked, and the
dependent stays, unless the owner was seen to go.

Upstream: `GarbageCollector` and `GraphBuilder`, in pkg/controller/garbagecollector.
Differs: it reads the whole objects in the shared informers, where Kubernetes keeps a graph of their
metadata.
"""

from kubeling.client.identity import controller_identity
from kubeling.client.informer import Informer
from kubeling.controllers.shared.controller_ref import without_owners
from kubeling.controllers.shared.served_resources import ServedResources, Spelling
from kubeling.machinery.objects import (
    Key,
    Object,
    finalizers_of,
    is_terminating,
    key_of,
    namespace_of,
    owners_of,
    uid_of,
)
from kubeling.machinery.resources import Resource
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import Confirm, Patch, Plan, SlowStartBatch, Step, delete_unchanged

_FOREGROUND, _ORPHAN = "foregroundDeletion", "orphan"

_Item = tuple[Resource, Key]


class GarbageCollector(Controller[_Item]):
    name = "garbage-collector-controller"
    identity = controller_identity("generic-garbage-collector")

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._dependents: dict[str, set[_Item]] = {}
        self._unresolved: dict[_Item, None] = {}
        """The objects that name an owner in a kind or version that is not served."""
        self._terminating: dict[str, _Item] = {}
        """The objects that are being deleted, by uid. They may be waiting for dependents."""
        self._seen_to_go: dict[str, set[Spelling]] = manager.remember(f"{self.name}/deleted", dict)
        """Owners that still have dependents, by uid, with the spellings that were served then.

        Their kind may have gone with them.
        """
        self._served = ServedResources(self, self._on_change, self._wake_unresolved)

    def plan(self, key: _Item, now: float) -> Plan:
        obj = self._find(key)
        return Plan(self._steps_for(key[0], obj) if obj else ())

    def _steps_for(self, resource: Resource, obj: Object) -> list[Step]:
        if _waits_for(obj, _ORPHAN):
            freed = [_disowned(r, d, {uid_of(obj)}) for r, d in self._owned_by(obj)]
            return [SlowStartBatch(freed), _finalized(resource, obj, _ORPHAN)]
        if _waits_for(obj, _FOREGROUND):
            return [] if self._is_blocked(obj) else [_finalized(resource, obj, _FOREGROUND)]
        self._note_if_unresolved((resource, key_of(obj)), owners_of(obj))
        return [] if is_terminating(obj) else self._collect(resource, obj)

    def _collect(self, resource: Resource, obj: Object) -> list[Step]:
        """The steps for an object whose owners may be gone. While one is left, it stays."""
        checks: list[Step] = []
        absent: set[str] = set()
        waiting: set[str] = set()
        for reference in owners_of(obj):
            owners = self._informer_for(reference)
            if owners is None:
                if _spelling(reference) not in self._seen_to_go.get(reference["uid"], ()):
                    return []  # nobody can be asked about this owner, so it may well be alive
                absent.add(reference["uid"])
                continue
            if owners.resource.namespaced and not resource.namespaced:
                return _misplaced(obj, reference, owners)  # it can never be told to be gone
            namespace = namespace_of(obj) if owners.resource.namespaced else ""
            owner = owners.get((namespace, reference["name"]))
            if owner is None or uid_of(owner) != reference["uid"]:
                absent.add(reference["uid"])
                checks.append(_confirm_absent(owners.resource, namespace, reference))
                if reference["uid"] not in self._seen_to_go:
                    checks += _misplaced(obj, reference, owners)
            elif _waits_for(owner, _FOREGROUND):
                waiting.add(reference["uid"])
        if not absent and not waiting:
            return []
        if owners_of(without_owners(obj, absent | waiting)):
            return [*checks, _disowned(resource, obj, absent | waiting)]
        policy = "Foreground" if waiting and uid_of(obj) in self._dependents else _own_policy(obj)
        # An object that was just adopted must be spared.
        return [*checks, delete_unchanged(resource, obj, propagationPolicy=policy)]

    def _is_blocked(self, root: Object) -> bool:
        """Whether a dependent holds the root up. A cycle does not, or it would never go."""
        seen, owners = {uid_of(root)}, [root]
        blocked = False
        while owners:
            owner = owners.pop()
            for _, dependent in self._owned_by(owner):
                if not _blocks(dependent, owner):
                    continue
                if not _waits_for(dependent, _FOREGROUND):
                    return True
                if uid_of(dependent) not in seen:
                    seen.add(uid_of(dependent))
                    owners.append(dependent)
                    blocked = True
        in_cycle = any(r["uid"] in seen and r.get("blockOwnerDeletion") for r in owners_of(root))
        return blocked and not in_cycle

    def _informer_for(self, reference: Object) -> Informer | None:
        """The owner's informer, or None unless the very version in the reference is served."""
        return self._served.spelled(_spelling(reference))

    def _find(self, item: _Item) -> Object | None:
        informer = self._served.informers.get(item[0])
        return informer.get(item[1]) if informer else None

    def _owned_by(self, owner: Object) -> list[tuple[Resource, Object]]:
        items = sorted(self._dependents.get(uid_of(owner), ()))
        return [(item[0], obj) for item in items if (obj := self._find(item))]

    def _on_change(self, resource: Resource, old: Object | None, new: Object | None) -> None:
        obj = new or old or {}
        item = (resource, key_of(obj))
        before = owners_of(old) if old else []
        after = owners_of(new) if new else []
        if before != after:
            self._relink(item, before, after)
        if old and is_terminating(old):
            self._terminating.pop(uid_of(old), None)
        if new and is_terminating(new):
            self._terminating[uid_of(new)] = item
        if resource not in self._served.informers:
            # It is not served for now, or in this version, which does not mean that it is gone.
            self._unresolved |= dict.fromkeys(sorted(self._dependents.get(uid_of(obj), ())))
            return
        if not new and uid_of(obj) in self._dependents:
            self._seen_to_go[uid_of(obj)] = self._served.spellings_of(resource)
        if before != after or is_terminating(obj):
            self._wake_waiting_owners(before)
        if new and (is_terminating(new) or (before != after and self._collect(resource, new))):
            self.queue.add(item)
        if not new or _waits_for(new, _FOREGROUND):
            self.queue.add_all(sorted(self._dependents.get(uid_of(obj), ())))

    def _relink(self, item: _Item, before: list[Object], after: list[Object]) -> None:
        for reference in before:
            dependents = self._dependents.get(reference["uid"], set())
            dependents.discard(item)
            if not dependents:
                self._dependents.pop(reference["uid"], None)
                self._seen_to_go.pop(reference["uid"], None)
        for reference in after:
            self._dependents.setdefault(reference["uid"], set()).add(item)
        self._note_if_unresolved(item, after)

    def _note_if_unresolved(self, item: _Item, references: list[Object]) -> None:
        if all(map(self._informer_for, references)):
            self._unresolved.pop(item, None)
        else:
            self._unresolved[item] = None

    def _wake_unresolved(self) -> None:
        self.queue.add_all(sorted(self._unresolved))

    def _wake_waiting_owners(self, references: list[Object]) -> None:
        for reference in references:
            if owner := self._terminating.get(reference["uid"]):
                self.queue.add(owner)


def _spelling(reference: Object) -> Spelling:
    return reference["apiVersion"], reference["kind"]


def _waits_for(obj: Object, finalizer: str) -> bool:
    return is_terminating(obj) and finalizer in finalizers_of(obj)


def _blocks(dependent: Object, owner: Object) -> bool:
    uid = uid_of(owner)
    return any(r["uid"] == uid and r.get("blockOwnerDeletion") for r in owners_of(dependent))


def _own_policy(obj: Object) -> str:
    finalizers = finalizers_of(obj)
    if _ORPHAN in finalizers:
        return "Orphan"
    return "Foreground" if _FOREGROUND in finalizers else "Background"


def _finalized(resource: Resource, obj: Object, finalizer: str) -> Patch:
    others = [name for name in finalizers_of(obj) if name != finalizer]
    return Patch(resource, obj, {"finalizers": others or None})


def _disowned(resource: Resource, obj: Object, uids: set[str]) -> Patch:
    return Patch(resource, obj, {"ownerReferences": owners_of(without_owners(obj, uids)) or None})


def _misplaced(obj: Object, reference: Object, owners: Informer) -> list[Step]:
    """Warns if the owner exists, but in a namespace where the reference does not reach."""
    here, uid = namespace_of(obj), reference["uid"]
    if all(namespace_of(owner) in ("", here) for owner in owners.find(_by_uid, uid)):
        return []
    kind, name = f"{reference['apiVersion']}/{reference['kind']}", reference["name"]
    owner = f"[{kind}, namespace: {here}, name: {name}, uid: {uid}]"
    message = f'ownerRef {owner} does not exist in namespace "{here}"'
    return [Event(obj, "OwnerRefInvalidNamespace", message, warning=True)]


def _by_uid(obj: Object) -> tuple[str]:
    return (uid_of(obj),)


def _confirm_absent(resource: Resource, namespace: str, reference: Object) -> Confirm:
    def absent(found: list[Object]) -> bool:
        return all(uid_of(owner) != reference["uid"] for owner in found)

    return Confirm(resource, namespace, absent, reference["name"])
