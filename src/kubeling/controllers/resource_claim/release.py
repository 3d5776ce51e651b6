"""Takes pods that are done off their ResourceClaims, and frees the devices that nobody holds.

The race is that the scheduler may reserve a claim for a pod that this controller's cache has yet to
show. Taking that pod for gone would give its device to another, so the server is asked first.

Upstream: `syncClaim`, in pkg/controller/resourceclaim/controller.go.
Differs: it is a controller of its own, which the ResourceClaim controller starts.
"""

from collections.abc import Iterable

from kubeling.client.identity import controller_identity
from kubeling.machinery.objects import (
    Key,
    Object,
    controller_of,
    dig,
    finalizers_of,
    is_terminating,
    key_of,
    namespace_of,
    uid_of,
    with_status,
)
from kubeling.machinery.resources import PODS, RESOURCE_CLAIMS
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Confirm, Delete, Patch, Plan, Step, Update
from kubeling.rules.pods import is_finished, node_of

_PROTECTION = "resource.kubernetes.io/delete-protection"


def is_done(pod: Object) -> bool:
    """Whether the pod does not run and never will."""
    return is_finished(pod) or (is_terminating(pod) and not node_of(pod))


class ClaimReleaseController(Controller[Key]):
    name = "resourceclaim-release-controller"
    identity = controller_identity("resource-claim-controller")

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._claims = self.watch(RESOURCE_CLAIMS, lambda claim: [key_of(claim)])
        self._pods = self.watch(PODS, self._held_by)

    def plan(self, key: Key, now: float) -> Plan:
        if (claim := self._claims.get(key)) is None:
            return NOTHING_TO_DO
        consumers = dig(claim, "status", "reservedFor", default=[])
        left = [each for each in consumers if _is_pod(each) and self._has_left(key[0], each)]
        staying = [each for each in consumers if each not in left]
        # The scheduler may have reserved the claim for a pod that our cache has yet to show.
        steps: list[Step] = [_confirm_left(key[0], each) for each in left]
        released = with_status(claim, reservedFor=staying or None)
        # Only the scheduler's own allocations, which bear its finalizer, are ours to undo.
        protected = _PROTECTION in finalizers_of(claim)
        freed = protected and not staying and bool(left or is_terminating(claim))
        if freed:
            released = with_status(released, allocation=None, devices=None)
        if released["status"] != claim.get("status", {}):
            steps.append(Update(RESOURCE_CLAIMS, released, "status"))
        if freed:
            others = [name for name in finalizers_of(claim) if name != _PROTECTION]
            steps.append(Patch(RESOURCE_CLAIMS, claim, {"finalizers": others or None}))
        if not staying and not is_terminating(claim) and self._outlives_its_pod(claim):
            steps.append(Delete(RESOURCE_CLAIMS, claim))
        return Plan(steps)

    def _held_by(self, pod: Object) -> Iterable[Key]:
        return map(key_of, self._claims.find(_by_pod, uid_of(pod)) if self._claims.all() else ())

    def _has_left(self, namespace: str, consumer: Object) -> bool:
        pod = self._pods.get((namespace, consumer["name"]))
        return pod is None or uid_of(pod) != consumer["uid"] or is_done(pod)

    def _outlives_its_pod(self, claim: Object) -> bool:
        """The claim of a pod that is gone is the garbage collector's."""
        owner = controller_of(claim)
        if owner is None or (owner["apiVersion"], owner["kind"]) != (PODS.api_version, PODS.kind):
            return False
        pod = self._pods.get((namespace_of(claim), owner["name"]))
        return pod is not None and uid_of(pod) == owner["uid"] and is_done(pod)


def _is_pod(consumer: Object) -> bool:
    return not consumer.get("apiGroup") and consumer["resource"] == PODS.plural


def _by_pod(claim: Object) -> list[str]:
    consumers = dig(claim, "status", "reservedFor", default=())
    return [each["uid"] for each in (*consumers, controller_of(claim)) if each]


def _confirm_left(namespace: str, consumer: Object) -> Confirm:
    def left(pods: list[Object]) -> bool:
        return all(uid_of(pod) != consumer["uid"] or is_done(pod) for pod in pods)

    return Confirm(PODS, namespace, left, consumer["name"])
