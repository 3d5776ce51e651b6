"""Makes the claims that a pod's generic ephemeral volumes describe.

Such a volume has a claim's template inside the pod. The claim is named `POD-VOLUME` and is owned by
the pod, so the garbage collector deletes it with the pod. From its creation on it is an ordinary
claim.

That name is not unique: the pod `a-b` with the volume `c` and the pod `a` with `b-c` give the same.
A claim that the pod does not own is therefore never used, and the pod waits with a warning.

Upstream: `ephemeralController`, in pkg/controller/volume/ephemeral.
Differs: a claim that is in the way gives one warning and is waited for. Kubernetes retries it as an
error.
"""

from kubeling.machinery.objects import (
    Key,
    Object,
    controller_of,
    controller_reference,
    dig,
    filled,
    is_terminating,
    key_of,
    name_of,
    namespace_of,
    uid_of,
)
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS, PODS
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Create, Plan


class EphemeralVolumeController(Controller[Key]):
    name = "ephemeral-volume-controller"
    event_source = "ephemeral_volume"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._pods = self.watch(PODS, lambda pod: [key_of(pod)] if _claim_keys(pod) else [])
        self._pods.expect(_claim_keys)
        self._claims = self.watch(PERSISTENT_VOLUME_CLAIMS, self._pods_that_want)

    def plan(self, key: Key, now: float) -> Plan:
        pod = self._pods.get(key)
        if pod is None or is_terminating(pod):
            return NOTHING_TO_DO
        for claim_key, volume in _ephemeral_volumes(pod):
            claim = self._claims.get(claim_key)
            if claim is None:
                return _creating(pod, claim_key, volume)
            if dig(controller_of(claim), "uid") != uid_of(pod):
                why = f"PVC {'/'.join(claim_key)} was not created for pod {'/'.join(key)}"
                return Plan([_failure(pod, volume, f"{why} (pod is not owner)")])
        return NOTHING_TO_DO

    def _pods_that_want(self, claim: Object) -> list[Key]:
        return [key_of(pod) for pod in self._pods.find(_claim_keys, key_of(claim))]


def _ephemeral_volumes(pod: Object) -> list[tuple[Key, Object]]:
    volumes = (volume for volume in pod["spec"].get("volumes", ()) if "ephemeral" in volume)
    return [((namespace_of(pod), f"{name_of(pod)}-{each['name']}"), each) for each in volumes]


def _claim_keys(pod: Object) -> list[Key]:
    return [key for key, _ in _ephemeral_volumes(pod)]


def _creating(pod: Object, key: Key, volume: Object) -> Plan:
    """The claim's arrival wakes the pod for its next volume."""
    template = volume["ephemeral"]["volumeClaimTemplate"]
    meta = filled(
        {"namespace": key[0], "name": key[1], "ownerReferences": [controller_reference(pod)]},
        **{field: dig(template, "metadata", field) for field in ("labels", "annotations")},
    )
    claim = PERSISTENT_VOLUME_CLAIMS.type_meta | {"metadata": meta, "spec": template["spec"]}
    return Plan(
        [Create(PERSISTENT_VOLUME_CLAIMS, claim)],
        on_error=lambda error: [_failure(pod, volume, f"create PVC {key[1]}: {error}")],
    )


def _failure(pod: Object, volume: Object, why: str) -> Event:
    return Event(pod, "FailedBinding", f"ephemeral volume {volume['name']}: {why}", warning=True)
