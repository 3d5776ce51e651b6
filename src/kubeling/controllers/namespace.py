"""Empties a terminating namespace, and then lets it go.

`kubectl delete namespace` only marks the namespace, and from then on admission refuses new objects
in it. This controller deletes everything that is there, the pods first, and then removes the
finalizer `kubernetes` from the namespace's spec. While an object's own finalizer holds things up,
the namespace's conditions say which.

The race is with an object that was created just before the mark, and is not in the cache yet. It
would outlive its namespace, and turn up in the next one of that name. So the server is asked for
each resource before the finalizer goes. An extension server that is down cannot be asked, and so
holds up the deletion of every namespace.

Upstream: `NamespaceController`, in pkg/controller/namespace.
Differs: objects are deleted one by one, not as collections, and with no wait of five seconds first.
"""

from collections import Counter
from functools import partial

from kubeling.client.informer import by_namespace
from kubeling.controllers.shared.served_resources import ServedResources
from kubeling.machinery.conditions import (
    condition_holds,
    conditions_of,
    find_condition,
    set_condition,
)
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
from kubeling.machinery.resources import API_SERVICES, NAMESPACES, PODS, Resource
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
    update_status,
)
from kubeling.rules.pretence import PRETENCE, SWITCH, Pretence

_FINALIZER = "kubernetes"
_BACKGROUND = {"propagationPolicy": "Background"}
_FAILURE = "NamespaceDeletionContentFailure"
_DISCOVERY = "NamespaceDeletionDiscoveryFailure"
_PARSING = "NamespaceDeletionGroupVersionParsingFailure"
_CONTENT = "NamespaceContentRemaining"
_FINALIZERS = "NamespaceFinalizersRemaining"
_WHEN_ALL_IS_WELL = {
    _DISCOVERY: ("ResourcesDiscovered", "All resources successfully discovered"),
    _PARSING: ("ParsedGroupVersions", "All legacy kube types successfully parsed"),
    _FAILURE: (
        "ContentDeleted",
        "All content successfully deleted, may be waiting on finalization",
    ),
    _CONTENT: ("ContentRemoved", "All content successfully removed"),
    _FINALIZERS: ("ContentHasNoFinalizers", "All content-preserving finalizers finished"),
}

_Contents = dict[Resource, list[Object]]
_Troubles = dict[str, tuple[str, str]]
"""The reason and message of each condition that is true."""


class NamespaceController(Controller[str]):
    name = "namespace-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._namespaces = self.watch(NAMESPACES, lambda namespace: [name_of(namespace)])
        self._served = ServedResources(self, self._on_content_change)
        self._api_services = self.watch(API_SERVICES, self._held_up_by)
        self._pretence = manager.remember(PRETENCE, Pretence)

    def plan(self, key: str, now: float) -> Plan:
        namespace = self._namespaces.get(("", key))
        if not namespace or not is_terminating(namespace):
            return NOTHING_TO_DO
        finalizers = namespace["spec"].get("finalizers", ())
        if _FINALIZER not in finalizers:
            return NOTHING_TO_DO
        informers = {r: each for r, each in self._served.informers.items() if r.namespaced}
        contents = {r: found for r, i in informers.items() if (found := i.find(by_namespace, key))}
        # Pods go first, so that none runs on without the policies and secrets that surround it.
        due = {PODS: contents[PODS]} if PODS in contents else contents
        deletions = [
            SlowStartBatch([Delete(resource, obj, _BACKGROUND) for obj in alive])
            for resource, objects in due.items()
            if (alive := [obj for obj in objects if not is_terminating(obj)])
        ]
        if deletions:
            return Plan([TryAll(deletions)], on_error=partial(_failure, namespace, due, now))
        unreachable = self._discovery_failure()
        reported = _with_conditions(namespace, _remains(due) | unreachable, now)
        steps = update_status(NAMESPACES, namespace, reported)
        if not (contents or unreachable):
            steps += [Confirm(resource, key, lambda found: not found) for resource in informers]
            others = [name for name in finalizers if name != _FINALIZER]
            finalized = with_spec(reported, finalizers=others or None)
            steps.append(Update(NAMESPACES, finalized, "finalize"))
        return Plan(steps)

    def _discovery_failure(self) -> _Troubles:
        """With `--pretend` there is none: a simulated server may have gone with its pod."""
        down = sorted(filter(_is_down, self._api_services.all()), key=name_of)
        if down and self._pretence.is_wanted:
            for each in down:
                self._pretence.record(
                    f"APIService {name_of(each)}: held up no namespace's deletion"
                )
            return {}
        return {_DISCOVERY: ("DiscoveryFailed", _why_undiscovered(down))} if down else {}

    def _held_up_by(self, api_service: Object) -> list[str]:
        if not _is_down(api_service):
            return []
        return [name_of(each) for each in self._namespaces.all() if is_terminating(each)]

    def _on_content_change(self, _: Resource, old: Object | None, new: Object | None) -> None:
        name = namespace_of(new or old or {})
        if (namespace := self._namespaces.get(("", name))) and is_terminating(namespace):
            self.queue.add(name)


def _is_down(api_service: Object) -> bool:
    return "service" in api_service["spec"] and not condition_holds(api_service, "Available")


def _why_undiscovered(down: list[Object]) -> str:
    """Kubernetes' words, which people search for, and then the advice for a simulated pod."""
    versions = [f"{each['spec']['group']}/{each['spec']['version']}" for each in down]
    stale = ", ".join(f"{each}: stale GroupVersion discovery: {each}" for each in versions)
    message = (
        f"Discovery failed for some groups, {len(down)} failing: unable to retrieve the complete "
        f"list of server APIs: {stale}"
    )
    said = (condition.get("message", "") for each in down for condition in conditions_of(each))
    is_simulated = any(SWITCH in text for text in said)
    return f"{message} (to stand in for a simulated pod, use {SWITCH})" if is_simulated else message


def _failure(namespace: Object, due: _Contents, now: float, error: ApiError) -> list[Step]:
    """A refusal is recorded once. Were its words to vary, each record would wake a retry."""
    message = f"Failed to delete all resource types, 1 remaining: {error}"
    known = find_condition(conditions_of(namespace), _FAILURE)
    if known and known["status"] == "True":
        message = known.get("message", "")
    troubles = _remains(due) | {_FAILURE: ("ContentDeletionFailed", message)}
    return update_status(NAMESPACES, namespace, _with_conditions(namespace, troubles, now))


def _remains(left: _Contents) -> _Troubles:
    objects = (obj for found in left.values() for obj in found)
    holding = Counter(name for obj in objects for name in finalizers_of(obj))
    troubles = {}
    if left:
        counts = [f"{r.plural}.{r.group} has {len(o)} resource instances" for r, o in left.items()]
        message = f"Some resources are remaining: {', '.join(sorted(counts))}"
        troubles[_CONTENT] = ("SomeResourcesRemain", message)
    if holding:
        counts = sorted(f"{name} in {count} resource instances" for name, count in holding.items())
        message = f"Some content in the namespace has finalizers remaining: {', '.join(counts)}"
        troubles[_FINALIZERS] = ("SomeFinalizersRemain", message)
    return troubles


def _with_conditions(namespace: Object, troubles: _Troubles, now: float) -> Object:
    conditions = conditions_of(namespace)
    for type_, (reason, message) in (_WHEN_ALL_IS_WELL | troubles).items():
        status = str(type_ in troubles)
        new = {"type": type_, "status": status, "reason": reason, "message": message}
        conditions = set_condition(conditions, new, timestamp(now))
    return with_status(namespace, conditions=conditions)
