"""Empties a terminating namespace, and then lets it go."""

from collections import Counter

from kubeling.client.controller import Controller
from kubeling.client.informer import by_namespace
from kubeling.client.plan import NOTHING_TO_DO, Confirm, Delete, Plan, Step, Together, Update
from kubeling.client.runner import Runner
from kubeling.controllers.inventory import Inventory
from kubeling.model.conditions import conditions_of, set_condition
from kubeling.model.objects import (
    Object,
    finalizers_of,
    is_terminating,
    name_of,
    namespace_of,
    with_spec,
    with_status,
)
from kubeling.model.resources import NAMESPACES, PODS, Resource
from kubeling.model.times import timestamp

_FINALIZER = "kubernetes"
_BACKGROUND = {"propagationPolicy": "Background"}
_WHEN_ALL_IS_WELL = {
    "NamespaceDeletionDiscoveryFailure": (
        "ResourcesDiscovered",
        "All resources successfully discovered",
    ),
    "NamespaceDeletionGroupVersionParsingFailure": (
        "ParsedGroupVersions",
        "All legacy kube types successfully parsed",
    ),
    "NamespaceDeletionContentFailure": (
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


class NamespaceController(Controller[str]):
    name = "namespace-controller"

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner)
        self._namespaces = self.watch(NAMESPACES, lambda namespace: [name_of(namespace)])
        self._inventory = Inventory(runner, self._on_content_change)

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
            Delete(resource, obj, _BACKGROUND)
            for resource, objects in due.items()
            for obj in objects
            if not is_terminating(obj)
        ]
        if deletions:
            return Plan([Together(deletions)])
        reported = with_status(namespace, conditions=_conditions(namespace, due, now))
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


def _conditions(namespace: Object, left: _Contents, now: float) -> list[Object]:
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
