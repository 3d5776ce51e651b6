"""Empties a terminating namespace, and then lets it go."""

from collections import Counter
from functools import partial

from kubeling.client.informer import by_namespace
from kubeling.controllers.shared.served_resources import ServedResources
from kubeling.machinery.conditions import conditions_of, find_condition, set_condition
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import (
    Object,
    finalizers_of,
    is_terminating,
    name_of,
    namespace_of,
    with_spec,
    with_status,
)
from kubeling.machinery.resources import NAMESPACES, PODS, Resource
from kubeling.machinery.times import timestamp
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import (
    NOTHING_TO_DO,
    Confirm,
    Delete,
    Plan,
    SlowStartBatch,
    Step,
    TryAll,
    Update,
)

_FINALIZER = "kubernetes"
_BACKGROUND = {"propagationPolicy": "Background"}
_FAILURE = "NamespaceDeletionContentFailure"
_WHEN_ALL_IS_WELL = {
    "NamespaceDeletionDiscoveryFailure": (
        "ResourcesDiscovered",
        "All resources successfully discovered",
    ),
    "NamespaceDeletionGroupVersionParsingFailure": (
        "ParsedGroupVersions",
        "All legacy kube types successfully parsed",
    ),
    _FAILURE: (
        "ContentDeleted",
        "All content successfully deleted, may be waiting on finalization",
    ),
    "NamespaceContentRemaining": ("ContentRemoved", "All content successfully removed"),
    "NamespaceFinalizersRemaining": (
        "ContentHasNoFinalizers",
        "All content-preserving finalizers finished",
    ),
}

_Contents = dict[Resource, list[Object]]
_Troubles = dict[str, tuple[str, str]]
"""The reason and message of each condition that is true."""


class NamespaceController(Controller[str]):
    name = "namespace-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._namespaces = self.watch(NAMESPACES, lambda namespace: [name_of(namespace)])
        self._inventory = ServedResources(self, self._on_content_change)

    def plan(self, key: str, now: float) -> Plan:
        namespace = self._namespaces.get(("", key))
        if not namespace or not is_terminating(namespace):
            return NOTHING_TO_DO
        finalizers = namespace["spec"].get("finalizers", ())
        if _FINALIZER not in finalizers:
            return NOTHING_TO_DO
        informers = {r: each for r, each in self._inventory.informers.items() if r.namespaced}
        contents = {r: found for r, i in informers.items() if (found := i.find(by_namespace, key))}
        # Pods go first, so that none runs on without the policies and secrets that surround it.
        due = {PODS: contents[PODS]} if PODS in contents else contents
        deletions = [
            SlowStartBatch([Delete(resource, obj, _BACKGROUND) for obj in standing])
            for resource, objects in due.items()
            if (standing := [obj for obj in objects if not is_terminating(obj)])
        ]
        if deletions:
            return Plan([TryAll(deletions)], on_error=partial(_failure, namespace, due, now))
        reported = with_status(namespace, conditions=_conditions(namespace, _remains(due), now))
        steps: list[Step] = [Update(NAMESPACES, reported, "status")] * (reported != namespace)
        if not contents:
            steps += [Confirm(resource, key, lambda found: not found) for resource in informers]
            others = [name for name in finalizers if name != _FINALIZER]
            steps.append(
                Update(NAMESPACES, with_spec(reported, finalizers=others or None), "finalize")
            )
        return Plan(steps)

    def _on_content_change(self, _: Resource, old: Object | None, new: Object | None) -> None:
        name = namespace_of(new or old or {})
        if (namespace := self._namespaces.get(("", name))) and is_terminating(namespace):
            self.queue.add(name)


def _failure(namespace: Object, due: _Contents, now: float, error: ApiError) -> list[Step]:
    """A refusal is recorded once. Were its words to vary, each record would wake a retry."""
    message = f"Failed to delete all resource types, 1 remaining: {error}"
    if known := find_condition(conditions_of(namespace), _FAILURE):
        message = known.get("message", "") if known["status"] == "True" else message
    troubles = _remains(due) | {_FAILURE: ("ContentDeletionFailed", message)}
    reported = with_status(namespace, conditions=_conditions(namespace, troubles, now))
    return [Update(NAMESPACES, reported, "status")] * (reported != namespace)


def _remains(left: _Contents) -> _Troubles:
    holding = Counter(
        name for objects in left.values() for o in objects for name in finalizers_of(o)
    )
    troubles = {}
    if left:
        counts = sorted(
            f"{r.plural}.{r.group} has {len(o)} resource instances" for r, o in left.items()
        )
        message = f"Some resources are remaining: {', '.join(counts)}"
        troubles["NamespaceContentRemaining"] = ("SomeResourcesRemain", message)
    if holding:
        counts = sorted(f"{name} in {count} resource instances" for name, count in holding.items())
        message = f"Some content in the namespace has finalizers remaining: {', '.join(counts)}"
        troubles["NamespaceFinalizersRemaining"] = ("SomeFinalizersRemain", message)
    return troubles


def _conditions(namespace: Object, troubles: _Troubles, now: float) -> list[Object]:
    conditions = list(conditions_of(namespace))
    for type_, (reason, message) in (_WHEN_ALL_IS_WELL | troubles).items():
        new = {
            "type": type_,
            "status": str(type_ in troubles),
            "reason": reason,
            "message": message,
        }
        conditions = set_condition(conditions, new, timestamp(now))
    return conditions
