"""The part of reclaiming that touches files. It must happen on a node, so a pod does it."""

import posixpath

from kubeling.controllers.volumes.storage import claim_uid_of
from kubeling.model.objects import (
    Key,
    Object,
    annotations_of,
    controller_of,
    controller_reference,
    dig,
    filled,
    name_of,
    namespace_of,
    text_at,
    uid_of,
)
from kubeling.model.resources import PERSISTENT_VOLUMES, PODS
from kubeling.model.volume_matching import PROVISIONED_BY, capacity_of

_NAMESPACE, _IMAGE = "default", "busybox:1.37"
_TASK = "kubeling.io/reclaims"
_LONGEST_NAME = 253
_SHORTEST_DEADLINE, _SECONDS_A_GIB = 300, 30
# Neither crosses a mount point, and a path is only ever an argument.
_EMPTY_DIRECTORY = ("find", "/scrub", "-xdev", "-mindepth", "1", "-delete")
_REMOVE_DIRECTORY = ("sh", "-c", 'test ! -e "$0" || find "$0" -xdev -delete')


def is_recycled(volume: Object) -> bool:
    return _policy(volume) == "Recycle"


def is_ours_to_reclaim(volume: Object) -> bool:
    """A provisioner or a CSI driver deletes its own volumes once they are Released."""
    provisioner = annotations_of(volume).get(PROVISIONED_BY) or "kubernetes.io/"
    is_external = "csi" in volume["spec"] or not provisioner.startswith("kubernetes.io/")
    return is_recycled(volume) or (_policy(volume) == "Delete" and not is_external)


def obstacle(volume: Object) -> str:
    """Why it cannot be reclaimed as its policy says; empty if it can."""
    spec = volume["spec"]
    if is_recycled(volume):
        can = "hostPath" in spec or "nfs" in spec
        return "" if can else "No recycler plugin found for the volume!"
    if "hostPath" not in spec:
        why = "no deletable volume plugin matched"
        return f'error getting deleter volume plugin for volume "{name_of(volume)}": {why}'
    if not posixpath.normpath(path := spec["hostPath"]["path"]).startswith("/tmp/"):
        return f"host_path deleter only supports /tmp/.+ but received provided {path}"
    return ""


def scrubber_key(volume: Object) -> Key:
    name = f"recycler-for-{name_of(volume)}"
    return _NAMESPACE, name if len(name) <= _LONGEST_NAME else f"recycler-for-{uid_of(volume)}"


def volume_scrubbed_by(pod: Object) -> str:
    owner = controller_of(pod) if namespace_of(pod) == _NAMESPACE else None
    return text_at(owner, "name") if dig(owner, "kind") == PERSISTENT_VOLUMES.kind else ""


def is_due(scrubber: Object, volume: Object) -> bool:
    """One that was made for an earlier claim or another policy says nothing about the files now."""
    return annotations_of(scrubber).get(_TASK) == _task(volume)


def scrubber_for(volume: Object) -> Object:
    source, command = _work(volume)
    container = {"name": "pv-recycler", "image": _IMAGE, "command": command}
    gibibytes = capacity_of(volume).nanos // 10**9 // 2**30
    where = dig(volume, "spec", "nodeAffinity", "required")
    spec = filled(
        {
            "restartPolicy": "Never",
            "activeDeadlineSeconds": min(
                max(_SHORTEST_DEADLINE, _SECONDS_A_GIB * gibibytes), 2**31 - 1
            ),
            "automountServiceAccountToken": False,
            "volumes": [{"name": "vol"} | source],
            "containers": [container | {"volumeMounts": [{"name": "vol", "mountPath": "/scrub"}]}],
        },
        affinity=where
        and {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": where}},
    )
    meta = {
        "namespace": _NAMESPACE,
        "name": scrubber_key(volume)[1],
        "ownerReferences": [controller_reference(volume)],
        "annotations": {_TASK: _task(volume), "kubeling.io/run-for": "0s"},  # on a simulated node
    }
    return PODS.type_meta | {"metadata": meta, "spec": spec}


def _work(volume: Object) -> tuple[Object, list[str]]:
    """What to mount, and what to run."""
    spec = volume["spec"]
    if "nfs" in spec:
        share = {field: spec["nfs"][field] for field in ("server", "path")}
        return {"nfs": share}, list(_EMPTY_DIRECTORY)
    path = posixpath.normpath(spec["hostPath"]["path"])
    if is_recycled(volume):
        return _host_directory(path), list(_EMPTY_DIRECTORY)
    parent, name = posixpath.split(path)
    return _host_directory(parent), [*_REMOVE_DIRECTORY, f"/scrub/{name}".replace("$", "$$")]


def _host_directory(path: str) -> Object:
    return {"hostPath": {"path": path, "type": "DirectoryOrCreate"}}


def _policy(volume: Object) -> str:
    return text_at(volume, "spec", "persistentVolumeReclaimPolicy")


def _task(volume: Object) -> str:
    return f"{_policy(volume)} {uid_of(volume)} after {claim_uid_of(volume)}"
