"""The base of the controllers that follow Services: what has changed since each was last planned.

Other controllers are told only a key. These two also need to know which pods changed, and when the
first change was, so they collect that beside the queue. The trap is that a plan which fails would
take that knowledge with it. So changes are kept until their plan has succeeded.

Upstream: `TriggerTimeTracker`, in staging/src/k8s.io/endpointslice/util.
Differs: Kubernetes does not keep which pods changed.
"""

from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import ClassVar

from kubeling.controllers.endpoints.backends import selector_of
from kubeling.machinery.conditions import condition_holds, conditions_of, find_condition
from kubeling.machinery.objects import (
    Key,
    Object,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    text_at,
)
from kubeling.machinery.resources import PODS, SERVICES
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import Plan
from kubeling.rules.pods import is_finished


@dataclass
class Changes:
    """What has happened to one Service. `everything` asks for a plan from all of its pods."""

    pods: set[str] = field(default_factory=set)
    everything: bool = False
    service_deleted: bool = False
    since: str | None = None
    """When the earliest of them happened, if an object says so."""

    def happened_at(self, time: str) -> None:
        if time:
            self.since = min(self.since or time, time)


class ServiceFollower(Controller[Key]):
    longest_wait: ClassVar[float]
    """While the cluster is busy, changes to pods gather for this many seconds."""

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._changes: dict[Key, Changes] = {}
        self._in_progress: dict[Key, Changes] = manager.remember(f"{self.name}/in-progress", dict)
        manager.if_settled(self._changes.clear)
        self._selector_keys: dict[str, Counter[tuple[str, ...]]] = {}
        self.services, self.pods = manager.informer(SERVICES), manager.informer(PODS)
        # The pods come first, while no Service is followed. Otherwise a late start would take
        # each pod that exists for a change, and date the endpoints by when it became ready.
        self.pods.on_change(self._on_pod)
        self.services.on_change(self._on_service)

    @abstractmethod
    def plan_changes(self, key: Key, changes: Changes) -> Plan:
        """Stands in for `plan` in a subclass."""

    def plan(self, key: Key, now: float) -> Plan:
        changes = self._changes.pop(key, None) or Changes()
        if failed := self._in_progress.get(key):
            changes.everything = True
            changes.service_deleted |= failed.service_deleted
            changes.happened_at(failed.since or "")
        self._in_progress[key] = changes
        return self.plan_changes(key, changes)

    async def reconcile(self, key: Key) -> float | None:
        """Forgets the changes only once their plan has been carried out."""
        before = self._in_progress.get(key)
        deadline = await super().reconcile(key)
        if self._in_progress.get(key) is not before:
            del self._in_progress[key]
        return deadline

    def follows_any(self) -> bool:
        return bool(self._selector_keys)

    def note(self, key: Key) -> Changes:
        """Wakes the Service at the next lull, and returns its changes for the caller to add to."""
        self.queue.add_after_burst(key, self.longest_wait)
        return self._changes.setdefault(key, Changes())

    def note_deletion(self, key: Key) -> None:
        self.queue.add(key)
        self._changes.setdefault(key, Changes()).service_deleted = True

    def note_pod(self, pod: Object, at: str = "") -> None:
        """Notes the pod for each Service that selects it, without trying every selector.

        It costs one look-up for each set of label keys that the namespace's selectors use.
        """
        namespace, labels = namespace_of(pod), labels_of(pod)
        for keys in sorted(self._selector_keys.get(namespace, ())):
            entry = namespace, tuple((key, labels.get(key)) for key in keys)
            for service in self.services.find(_by_selector, entry):
                changes = self.note(key_of(service))
                changes.pods.add(name_of(pod))
                changes.happened_at(at)

    def _on_service(self, old: Object | None, new: Object | None) -> None:
        for service, step in ((new, 1), (old, -1)):
            if service and (selector := selector_of(service)):
                self._count_selector(namespace_of(service), tuple(sorted(selector)), step)
        service = new or old
        assert service
        self.queue.add(key_of(service))
        changes = self._changes.setdefault(key_of(service), Changes())
        changes.everything, changes.service_deleted = True, new is None
        if old is None:
            changes.happened_at(service["metadata"]["creationTimestamp"])

    def _count_selector(self, namespace: str, keys: tuple[str, ...], step: int) -> None:
        counts = self._selector_keys.pop(namespace, Counter()) + Counter({keys: step})
        if counts:
            self._selector_keys[namespace] = counts

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        if not self.follows_any() or _as_backend(old) == _as_backend(new):
            return
        at = _readiness_time(new) if _readiness_time(new) != _readiness_time(old) else ""
        for pod in filter(None, (old, new)):
            self.note_pod(pod, at)


def _by_selector(service: Object) -> Iterable[Hashable]:
    selector = selector_of(service)
    return [(namespace_of(service), tuple(sorted(selector.items())))] if selector else ()


def _as_backend(pod: Object | None) -> tuple[object, ...] | None:
    """All that a Service sees of a pod and that may change."""
    if pod is None or "podIPs" not in pod["status"] or is_finished(pod):
        return None
    state = condition_holds(pod, "Ready"), is_terminating(pod)
    return state, pod["status"]["podIPs"], labels_of(pod), pod["spec"].get("nodeName")


def _readiness_time(pod: Object | None) -> str:
    return text_at(pod and find_condition(conditions_of(pod), "Ready"), "lastTransitionTime")
