"""Gives each pod the ResourceClaims that its templates describe.

A claim's name is generated, and then recorded in the pod's `status.resourceClaimStatuses`. A crash
between the two writes must not lead to a second claim. So a claim names its pod as its owner, and
the entry that it stands for in an annotation, and is looked for by those first.

Upstream: `syncPod`, in pkg/controller/resourceclaim/controller.go.
Differs: one plan creates one claim, whose arrival wakes the pod for the next.
"""

from collections.abc import Iterable

from kubeling.client.identity import controller_identity
from kubeling.controllers.resource_claim.release import ClaimReleaseController, is_done
from kubeling.controllers.shared.controller_ref import by_controller
from kubeling.machinery.objects import (
    Key,
    Object,
    annotations_of,
    controller_of,
    controller_reference,
    dig,
    filled,
    is_terminating,
    key_of,
    name_of,
    namespace_of,
    uid_of,
    with_status,
)
from kubeling.machinery.resources import PODS, RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Apply, Confirm, Create, Plan, Step, Update
from kubeling.rules.pods import node_of

_APPLIER = controller_identity("resource-claim-controller", "ResourceClaimController")
_STANDS_FOR = "resource.kubernetes.io/pod-claim-name"
_LONGEST_PREFIX = 57


class ResourceClaimController(Controller[Key]):
    name = "resourceclaim-controller"
    identity = controller_identity("resource-claim-controller")
    event_source = "resource_claim"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._pods = self.watch(PODS, lambda pod: [key_of(pod)] if _by_reference(pod) else [])
        self._pods.expect(_by_reference)
        self._claims = self.watch(RESOURCE_CLAIMS, self._users)
        self._templates = self.watch(RESOURCE_CLAIM_TEMPLATES, self._users)
        ClaimReleaseController(manager)

    def plan(self, key: Key, now: float) -> Plan:
        pod = self._pods.get(key)
        if pod is None or is_terminating(pod) or is_done(pod):
            return NOTHING_TO_DO
        recorded = _recorded(pod)
        names, steps = dict(recorded), []
        for entry in pod["spec"].get("resourceClaims", ()):
            name, template = entry["name"], entry.get("resourceClaimTemplateName")
            if not template or (name in recorded and not recorded[name]):
                continue  # a status without a claim says that none is needed
            if made := self._made_for(pod, name, recorded.get(name)):
                names[name] = name_of(made)
            else:
                return self._make(pod, name, template, recorded.get(name))
        if names != recorded:
            entries = [filled({"name": n}, resourceClaimName=claim) for n, claim in names.items()]
            status = {"resourceClaimStatuses": entries}
            steps.append(Apply(PODS, pod, {"status": status}, _APPLIER, "status"))
        return Plan([*steps, *self._reservations(pod)])

    def _made_for(self, pod: Object, name: str, recorded: str | None) -> Object | None:
        owned = self._claims.find(by_controller, uid_of(pod))
        owned = [claim for claim in owned if namespace_of(claim) == namespace_of(pod)]
        by_status = [claim for claim in owned if name_of(claim) == recorded]
        by_annotation = [claim for claim in owned if annotations_of(claim).get(_STANDS_FOR) == name]
        return next(iter(by_status or by_annotation), None)

    def _make(self, pod: Object, name: str, template_name: str, lost: str | None) -> Plan:
        def warn(why: object) -> list[Step]:
            message = f"PodResourceClaim {name}: {why}"
            return [Event(pod, "FailedResourceClaimCreation", message, warning=True)]

        def is_lost(found: list[Object]) -> bool:
            return not any(uid_of(pod) in by_controller(claim) for claim in found)

        if (template := self._templates.get((namespace_of(pod), template_name))) is None:
            missing = f'resourceclaimtemplate.resource.k8s.io "{template_name}" not found'
            return Plan(warn(f'resource claim template "{template_name}": {missing}'))
        checks = [Confirm(RESOURCE_CLAIMS, namespace_of(pod), is_lost, lost)] if lost else []
        create = Create(RESOURCE_CLAIMS, _claim_from(template, pod, name))
        return Plan([*checks, create], on_error=lambda e: warn(f"create ResourceClaim : {e}"))

    def _reservations(self, pod: Object) -> Iterable[Step]:
        """A pod that was given its node by hand had no scheduler to reserve its claims."""
        consumer = {"resource": "pods", "name": name_of(pod), "uid": uid_of(pod)}
        for name in dict.fromkeys(_claim_names(pod) if node_of(pod) else ()):
            claim = self._claims.get((namespace_of(pod), name))
            if claim and dig(claim, "status", "allocation") is not None:
                others = claim["status"].get("reservedFor", [])
                if all(each["uid"] != uid_of(pod) for each in others):
                    reserved = with_status(claim, reservedFor=[*others, consumer])
                    yield Update(RESOURCE_CLAIMS, reserved, "status")

    def _users(self, obj: Object) -> list[Key]:
        """The pods that a claim or a template concerns."""
        owner = controller_of(obj)
        owners = [(namespace_of(obj), owner["name"])] if owner and owner["kind"] == "Pod" else []
        return [*owners, *map(key_of, self._pods.find(_by_reference, key_of(obj)))]


def _recorded(pod: Object) -> dict[str, str | None]:
    statuses = pod["status"].get("resourceClaimStatuses", ())
    return {each["name"]: each.get("resourceClaimName") for each in statuses}


def _claim_names(pod: Object) -> list[str]:
    given = (each.get("resourceClaimName") for each in pod["spec"].get("resourceClaims", ()))
    return list(filter(None, (*given, *_recorded(pod).values())))


def _by_reference(pod: Object) -> list[Key]:
    """Indexes a pod by the claims and templates that it names. Both kinds share the index."""
    return [
        (namespace_of(pod), each.get("resourceClaimName") or each["resourceClaimTemplateName"])
        for each in pod["spec"].get("resourceClaims", ())
    ]


def _claim_from(template: Object, pod: Object, name: str) -> Object:
    parts, given = (name_of(pod), name), template["spec"].get("metadata", {})
    prefix = f"{'-'.join(parts)}-"
    if len(prefix) > _LONGEST_PREFIX:
        prefix = "-".join(part[: len(part) * _LONGEST_PREFIX // len(prefix)] for part in parts)
    meta = filled(
        {"generateName": prefix, "namespace": namespace_of(pod)},
        labels=given.get("labels"),
        annotations=given.get("annotations", {}) | {_STANDS_FOR: name},
        ownerReferences=[controller_reference(pod)],
    )
    return RESOURCE_CLAIMS.type_meta | {"metadata": meta, "spec": template["spec"]["spec"]}
