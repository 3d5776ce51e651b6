"""Finds a pod's PersistentVolumeClaims, for the four volume plugins.

The claim of a generic ephemeral volume is named after the pod and the volume. Anybody could have
made a claim of that name, so it counts only if the pod owns it.

Upstream: `VolumeIsForPod`, in staging/src/k8s.io/component-helpers/storage/ephemeral.
"""

from collections.abc import Iterator

from kubeling.machinery import resources
from kubeling.machinery.objects import Key, Object, controller_of, dig, key_of, name_of, uid_of
from kubeling.rules.pod_references import claim_names
from kubeling.rules.volumes import storage_class_of
from kubeling.scheduler.cluster_events import ClusterEvent
from kubeling.scheduler.framework import Plugin, PodInfo, Unresolvable


def uses_claim(pod: Object, claim: Key) -> bool:
    namespace, name = claim
    return namespace == key_of(pod)[0] and name in claim_names(pod)


class VolumePlugin(Plugin):
    """A plugin that reads claims. A change to a claim retries only the pods that use it."""

    def queueing_hint(self, pod: Object, event: ClusterEvent) -> bool:
        is_about_claim = event.cause is resources.PERSISTENT_VOLUME_CLAIMS
        return not is_about_claim or uses_claim(pod, key_of(event.objects[0]))

    def claims(self, pod: PodInfo, *, ephemeral: bool = True) -> Iterator[Object]:
        """Yields the pod's claims. Raises Unresolvable at one that is missing or is not its own."""
        namespace = pod.shape.namespace
        informer = self.informers[resources.PERSISTENT_VOLUME_CLAIMS]
        for volume in pod.spec.get("volumes", ()) if pod.shape.claims else ():
            if source := volume.get("persistentVolumeClaim"):
                if (claim := informer.get((namespace, source["claimName"]))) is None:
                    raise Unresolvable(f'persistentvolumeclaim "{source["claimName"]}" not found')
                yield claim
            elif ephemeral and "ephemeral" in volume:
                name = f"{name_of(pod.pod)}-{volume['name']}"
                if (claim := informer.get((namespace, name))) is None:
                    awaited = f'the persistentvolumeclaim "{name}"'
                    raise Unresolvable(
                        f"waiting for ephemeral volume controller to create {awaited}"
                    )
                if dig(controller_of(claim), "uid") != uid_of(pod.pod):
                    owner = f"pod {namespace}/{name_of(pod.pod)} (pod is not owner)"
                    raise Unresolvable(f"PVC {namespace}/{name} was not created for {owner}")
                yield claim

    def volume_of(self, claim: Object) -> Object | None:
        name = claim["spec"].get("volumeName", "")
        return self.informers[resources.PERSISTENT_VOLUMES].get(("", name))

    def class_of(self, claim: Object) -> Object | None:
        return self.informers[resources.STORAGE_CLASSES].get(("", storage_class_of(claim)))
