"""Holds a finalizer on each claim, volume and attributes class for as long as it is in use.

Deleting a claim may delete its data, which must not happen under a running pod. So a deleted claim
stays `Terminating` until its last pod is gone. A volume waits for its claim in the same way.

The race is with a user that is too new for the cache. So before a claim or a class is let go, the
server itself is asked for its users.

Upstream: pkg/controller/volume/pvcprotection, pkg/controller/volume/pvprotection and
pkg/controller/volume/vacprotection.
Differs: the three share one base class.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import ClassVar

from kubeling.client.identity import controller_identity
from kubeling.client.informer import Informer, by_namespace
from kubeling.machinery import resources as r
from kubeling.machinery.objects import (
    Key,
    Object,
    controller_of,
    dig,
    finalizers_of,
    is_terminating,
    key_of,
    name_of,
    namespace_of,
    text_at,
    uid_of,
    with_metadata,
)
from kubeling.machinery.resources import Resource
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Confirm, Plan, Step, Update
from kubeling.rules.pods import node_of
from kubeling.rules.volumes import PROTECTION_FINALIZERS, attributes_classes_of


class _Protection(Controller[Key]):
    resource: ClassVar[Resource]

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._protected = self.watch(self.resource, lambda obj: [key_of(obj)])
        self._users: list[Informer] = []

    def uses(self, user: Object, obj: Object) -> bool:
        """Whether this object of a resource given to `watch_users` uses the protected one."""
        return False

    def is_in_use(self, obj: Object) -> bool:
        users = (u for each in self._users for u in _around(each, namespace_of(obj)))
        return any(self.uses(user, obj) for user in users)

    def watch_users(self, resource: Resource, used: Callable[[Object], Iterable[Key]]) -> None:
        """Has a change to a user wake the terminating objects among `used(user)`."""

        def going(user: Object) -> list[Key]:
            if not self._protected.all():
                return []
            found = filter(None, map(self._protected.get, used(user)))
            return [key_of(obj) for obj in found if is_terminating(obj)]

        self._users.append(self.watch(resource, going))

    def plan(self, key: Key, now: float) -> Plan:
        obj = self._protected.get(key)
        if obj is None:
            return NOTHING_TO_DO
        finalizer, held = PROTECTION_FINALIZERS[self.resource], finalizers_of(obj)
        if finalizer not in held and not is_terminating(obj):
            return Plan([Update(self.resource, with_metadata(obj, finalizers=[*held, finalizer]))])
        if finalizer not in held or not is_terminating(obj) or self.is_in_use(obj):
            return NOTHING_TO_DO

        def is_unused(users: list[Object]) -> bool:
            return not any(self.uses(user, obj) for user in users)

        steps: list[Step] = [Confirm(each.resource, key[0], is_unused) for each in self._users]
        others = [name for name in held if name != finalizer]
        return Plan([*steps, Update(self.resource, with_metadata(obj, finalizers=others or None))])


def _around(informer: Informer, namespace: str) -> Iterable[Object]:
    return informer.find(by_namespace, namespace) if namespace else informer.all()


class ClaimProtectionController(_Protection):
    """Keeps a claim while a pod that has a node names it."""

    name = "persistentvolumeclaim-protection-controller"
    identity = controller_identity("pvc-protection-controller")
    resource = r.PERSISTENT_VOLUME_CLAIMS

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self.watch_users(r.PODS, lambda pod: [(namespace_of(pod), n) for n, _ in _claims_of(pod)])

    def uses(self, user: Object, obj: Object) -> bool:
        """A pod without a node does not count: the scheduler shuns a claim that is going."""
        owns = dig(controller_of(obj), "uid") == uid_of(user)
        shut_down = user["metadata"].get("deletionGracePeriodSeconds") == 0
        return bool(node_of(user)) and any(
            name == name_of(obj) and (not ephemeral or (owns and not shut_down))
            for name, ephemeral in _claims_of(user)
        )


def _claims_of(pod: Object) -> Iterator[tuple[str, bool]]:
    """The names of the pod's claims, and whether each is an ephemeral one."""
    for volume in pod["spec"].get("volumes", ()):
        if "persistentVolumeClaim" in volume:
            yield volume["persistentVolumeClaim"]["claimName"], False
        elif "ephemeral" in volume:
            yield f"{name_of(pod)}-{volume['name']}", True


class VolumeProtectionController(_Protection):
    """Keeps a volume while it is bound to a claim."""

    name = "persistentvolume-protection-controller"
    identity = controller_identity("pv-protection-controller")
    resource = r.PERSISTENT_VOLUMES

    def is_in_use(self, obj: Object) -> bool:
        return text_at(obj, "status", "phase") == "Bound"


class AttributesClassProtectionController(_Protection):
    """Keeps a VolumeAttributesClass while a claim or a volume names it."""

    name = "volumeattributesclass-protection-controller"
    resource = r.VOLUME_ATTRIBUTES_CLASSES

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        for resource in (r.PERSISTENT_VOLUMES, r.PERSISTENT_VOLUME_CLAIMS):
            self.watch_users(resource, lambda user: [("", n) for n in attributes_classes_of(user)])

    def uses(self, user: Object, obj: Object) -> bool:
        return name_of(obj) in attributes_classes_of(user)
