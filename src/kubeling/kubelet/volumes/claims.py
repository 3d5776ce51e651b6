"""Finds the PersistentVolume behind a pod's volume, and checks that the pod may use it.

A claim names its volume, but a user can write any name there. So the volume must name the claim
too.

Upstream: `createVolumeSpec`, in pkg/kubelet/volumemanager/populator.
"""

from collections.abc import Iterator
from typing import NamedTuple

from kubeling.clock.backoff import backoff_seconds
from kubeling.kubelet.shared.sources import Sources
from kubeling.machinery.objects import Object, name_of, namespace_of, owners_of, uid_of
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES
from kubeling.rules.pods import all_containers
from kubeling.rules.volume_matching import is_reachable_from, is_reserved_for
from kubeling.runtime.protocol import mount_failure

MOUNTED_KINDS = frozenset(("persistentVolumeClaim", "ephemeral", "nfs", "csi"))
"""The volume manager mounts these. The runtime makes the others."""


class Backing(NamedTuple):
    """A bound claim, and its PersistentVolume."""

    claim: Object
    volume: Object

    @property
    def is_block(self) -> bool:
        return bool(self.volume["spec"]["volumeMode"] == "Block")


def retry_seconds(failures: int) -> float:
    """The wait after a failed mount or registration: Kubernetes' own, from 0.5s to 2m2s."""
    return backoff_seconds(failures, first=0.5, longest=122)


def volumes_to_mount(pod: Object) -> list[Object]:
    """Those of `MOUNTED_KINDS`. As in Kubernetes, one that no container uses is left out."""
    found = [each for each in pod["spec"].get("volumes", ()) if each.keys() & MOUNTED_KINDS]
    used = {*_uses(pod, "volumeMounts"), *_uses(pod, "volumeDevices")} if found else ()
    return [each for each in found if each["name"] in used]


def claim_name(pod: Object, volume: Object) -> str:
    """Empty for a volume that has no claim."""
    if "ephemeral" in volume:
        return f"{name_of(pod)}-{volume['name']}"
    return str(volume.get("persistentVolumeClaim", {}).get("claimName", ""))


async def backing_of(sources: Sources, pod: Object, node: Object, volume: Object) -> Backing:
    """Raises RuntimeFailure with the reason if the pod cannot use the claim, or not yet."""
    key = namespace_of(pod), claim_name(pod, volume)
    claim = await sources.get(pod, PERSISTENT_VOLUME_CLAIMS, key)
    problem = f"error processing PVC {'/'.join(key)}"
    if claim is None:
        raise mount_failure(f'{problem}: persistentvolumeclaims "{key[1]}" not found')
    if "ephemeral" in volume and all(each["uid"] != uid_of(pod) for each in owners_of(claim)):
        raise mount_failure(f"{problem}: it was not created for this pod (pod is not owner)")
    if claim["status"]["phase"] != "Bound":
        raise mount_failure(f"{problem}: PVC is not bound")
    name = claim["spec"].get("volumeName", "")
    found = await sources.get(pod, PERSISTENT_VOLUMES, ("", name))
    if found is None or not is_reserved_for(found, claim):
        raise mount_failure(f'{problem}: persistentvolume "{name}" is not bound to it')
    if not is_reachable_from(found, node):
        raise mount_failure(f'NodeAffinity check failed for volume "{name}"')
    backing = Backing(claim, found)
    wrong = "volumeMounts" if backing.is_block else "volumeDevices"
    if volume["name"] in _uses(pod, wrong):
        mode = found["spec"]["volumeMode"]
        raise mount_failure(f"it has volumeMode {mode}, but is specified in {wrong}")
    return backing


def _uses(pod: Object, field: str) -> Iterator[str]:
    return (use["name"] for each in all_containers(pod["spec"]) for use in each.get(field, ()))
