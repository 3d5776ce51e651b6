"""A StatefulSet's PersistentVolumeClaims: one for each claim template and ordinal.

The controller never deletes one. It gives each the owner that the retention policy calls for, and
the garbage collector does the rest: the set itself for `whenDeleted: Delete`, and a surplus pod for
`whenScaled: Delete`.

Upstream: `StatefulPodControl`, in pkg/controller/statefulset/stateful_pod_control.go.
"""

from collections.abc import Hashable, Iterable, Iterator

from kubeling.client.informer import Informer
from kubeling.controllers.shared.controller_ref import without_owners
from kubeling.controllers.stateful_set import identity
from kubeling.controllers.stateful_set.reports import claim_report, failure
from kubeling.machinery.objects import (
    EMPTY,
    Object,
    controller_of,
    controller_reference,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
    owners_of,
    text_at,
    uid_of,
    with_metadata,
)
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS, PODS
from kubeling.reconcile.events import Event
from kubeling.reconcile.plan import Create, Step, Update

_CONFLICT = (
    "PersistentVolumeClaim {} has a conflicting OwnerReference that acts as a managing controller, "
    "the retention policy is ignored for this claim"
)


def by_claim_stem(stateful_set: Object) -> Iterable[Hashable]:
    """Indexes a StatefulSet by the names of its claims, without their ordinals."""
    namespace, name = namespace_of(stateful_set), name_of(stateful_set)
    return [(namespace, f"{volume}-{name}") for volume in identity.claim_templates(stateful_set)]


class Claims:
    def __init__(self, stateful_set: Object, informer: Informer) -> None:
        self._set = stateful_set
        self._informer = informer
        self._templates = identity.claim_templates(stateful_set)

    def create_missing(self, ordinal: int) -> Iterator[Step]:
        for name, template, stored in self._of(ordinal):
            if stored is None:
                report = claim_report(self._set, name, identity.pod_name(self._set, ordinal))
                yield Create(PERSISTENT_VOLUME_CLAIMS, self._new(name, template), report)

    def obstacles(self, ordinal: int) -> Iterator[Event]:
        """An event for each claim that is going with the last pod. A new pod must not use it."""
        pod = identity.pod_name(self._set, ordinal)
        for name, _, stored in self._of(ordinal):
            if stored and (is_terminating(stored) or self._is_doomed(stored, pod)):
                yield failure("create", self._set, f"Pod {pod}", f"pvc {name} is being deleted")

    def apply_retention(self, pod: Object, *, may_scale_down: bool) -> Iterator[Update | Event]:
        """Gives the pod's claims the owners that the retention policy calls for.

        A surplus pod takes its claims with it only once the scale-down is under way. Until then it
        may be evicted like any other, and the scale-down may yet be called off.
        """
        for name, _, stored in self._of(identity.ordinal_of(pod)):
            if stored is None or is_terminating(stored):
                continue
            freed = without_owners(stored, {uid_of(self._set), uid_of(pod)})
            is_leaving = may_scale_down or uid_of(pod) in (o["uid"] for o in owners_of(stored))
            ours = self._references_for(pod) if is_leaving else self._references_to_set()
            if ours and controller_of(freed):
                message = _CONFLICT.format(name)
                yield Event(self._set, "ConflictingController", message, warning=True)
                ours = []
            had, owners = owners_of(stored), [*owners_of(freed), *ours]
            if len(owners) != len(had) or any(each not in had for each in owners):
                owned = with_metadata(stored, ownerReferences=owners or None)
                yield Update(PERSISTENT_VOLUME_CLAIMS, owned)

    def _of(self, ordinal: int) -> Iterator[tuple[str, Object, Object | None]]:
        for volume, template in self._templates.items():
            name = f"{volume}-{identity.pod_name(self._set, ordinal)}"
            yield name, template, self._informer.get((namespace_of(self._set), name))

    def _deletes(self, when: str) -> bool:
        return text_at(self._set, "spec", "persistentVolumeClaimRetentionPolicy", when) == "Delete"

    def _references_for(self, pod: Object) -> list[Object]:
        is_surplus = identity.ordinal_of(pod) not in identity.ordinals_of(self._set)
        if is_surplus and self._deletes("whenScaled"):
            # The claim is protected until its pod is gone, so the pod must not wait for the claim.
            return [controller_reference(pod) | {"blockOwnerDeletion": False}]
        return self._references_to_set()

    def _references_to_set(self) -> list[Object]:
        return [controller_reference(self._set)] if self._deletes("whenDeleted") else []

    def _is_doomed(self, claim: Object, pod: str) -> bool:
        owners = ((each["kind"], each["name"]) for each in owners_of(claim))
        return self._deletes("whenScaled") and (PODS.kind, pod) in owners

    def _new(self, name: str, template: Object) -> Object:
        labels = labels_of(template) | self._set["spec"]["selector"].get("matchLabels", EMPTY)
        # An object can have only one controller. If the template names one, the policy is ignored.
        ours = [] if controller_of(template) else self._references_to_set()
        return with_metadata(
            template,
            name=name,
            namespace=namespace_of(self._set),
            labels=labels or None,
            ownerReferences=[*owners_of(template), *ours] or None,
        )
