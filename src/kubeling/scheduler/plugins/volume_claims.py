"""A pod's PersistentVolumeClaims, as all the volume plugins find them."""

from collections.abc import Iterator

from kubeling.machinery.objects import (
    EMPTY,
    Key,
    Object,
    controller_of,
    key_of,
    name_of,
    namespace_of,
    uid_of,
)
from kubeling.machinery.resources import (
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    STORAGE_CLASSES,
)
from kubeling.rules.pod_references import claim_names
from kubeling.rules.volumes import storage_class_of
from kubeling.scheduler.changes import ClusterEvent
from kubeling.scheduler.plugin import Applicant, Plugin, Rejected


def uses_claim(pod: Object, claim: Key) -> bool:
    return claim[0] == namespace_of(pod) and claim[1] in claim_names(pod)


class VolumePlugin(Plugin):
    def may_help(self, pod: Object, change: ClusterEvent) -> bool:
        is_about_claim = change.cause is PERSISTENT_VOLUME_CLAIMS
        return not is_about_claim or uses_claim(pod, key_of(change.objects[0]))

    def claims(self, pod: Applicant, *, ephemeral: bool = True) -> Iterator[Object]:
        """Raises Rejected on coming to one that is not there, or is not the pod's to use."""
        namespace, informer = pod.shape.namespace, self.world.informers[PERSISTENT_VOLUME_CLAIMS]
        for volume in pod.spec.get("volumes", ()) if pod.shape.claims else ():
            if source := volume.get("persistentVolumeClaim"):
                if (claim := informer.get((namespace, source["claimName"]))) is None:
                    raise Rejected(f'persistentvolumeclaim "{source["claimName"]}" not found')
                yield claim
            elif ephemeral and "ephemeral" in volume:
                name = f"{name_of(pod.pod)}-{volume['name']}"
                if (claim := informer.get((namespace, name))) is None:
                    maker = "ephemeral volume controller"
                    raise Rejected(
                        f'waiting for {maker} to create the persistentvolumeclaim "{name}"'
                    )
                if (controller_of(claim) or EMPTY).get("uid") != uid_of(pod.pod):
                    owner = f"pod {namespace}/{name_of(pod.pod)} (pod is not owner)"
                    raise Rejected(f"PVC {namespace}/{name} was not created for {owner}")
                yield claim

    def volume_of(self, claim: Object) -> Object | None:
        return self.world.informers[PERSISTENT_VOLUMES].get(
            ("", claim["spec"].get("volumeName", ""))
        )

    def class_of(self, claim: Object) -> Object | None:
        return self.world.informers[STORAGE_CLASSES].get(("", storage_class_of(claim)))
