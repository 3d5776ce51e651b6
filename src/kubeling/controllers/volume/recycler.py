"""The part of reclaiming that touches files. It must happen on a node, so a pod does it."""

import posixpath

from kubeling.controllers.volume.storage import Storage, claim_uid_of
from kubeling.machinery.objects import (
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
from kubeling.machinery.resources import PERSISTENT_VOLUMES, PODS
from kubeling.rules.local_storage import VOLUME_FOLDER, directory_of
from kubeling.rules.recycler import RECLAIMS, Recycler
from kubeling.rules.volume_matching import PROVISIONED_BY, SELECTED_NODE, capacity_of

_NAMESPACE, _OWN_NAMESPACE = "default", "kube-system"
_LONGEST_NAME = 253
_SHORTEST_DEADLINE, _SECONDS_A_GIB = 300, 30


def is_recycled(volume: Object) -> bool:
    return _policy(volume) == "Recycle"


def is_ours_to_reclaim(volume: Object) -> bool:
    """A provisioner or a CSI driver deletes its own volumes once they are Released."""
    provisioner = annotations_of(volume).get(PROVISIONED_BY) or "kubernetes.io/"
    is_external = "csi" in volume["spec"] or not provisioner.startswith("kubernetes.io/")
    is_external = is_external and not directory_of(volume)
    return is_recycled(volume) or (_policy(volume) == "Delete" and not is_external)


def obstacle(volume: Object) -> str:
    """Why it cannot be reclaimed as its policy says; empty if it can."""
    spec = volume["spec"]
    if directory_of(volume):
        return ""
    if is_recycled(volume):
        can = "hostPath" in spec or "nfs" in spec
        return "" if can else "No recycler plugin found for the volume!"
    if "hostPath" not in spec:
        why = "no deletable volume plugin matched"
        return f'error getting deleter volume plugin for volume "{name_of(volume)}": {why}'
    if not posixpath.normpath(path := spec["hostPath"]["path"]).startswith("/tmp/"):
        return f"host_path deleter only supports /tmp/.+ but received provided {path}"
    return ""


def home_of(volume: Object, storage: Storage) -> Object | None:
    """The node that has the files of a built-in volume, unless it is simulated or gone."""
    node = storage.nodes.get(("", annotations_of(volume).get(SELECTED_NODE, "")))
    return node if node and directory_of(volume) and VOLUME_FOLDER in annotations_of(node) else None


def scrubber_key(volume: Object) -> Key:
    name = f"recycler-for-{name_of(volume)}"
    namespace = _OWN_NAMESPACE if directory_of(volume) else _NAMESPACE
    return namespace, name if len(name) <= _LONGEST_NAME else f"recycler-for-{uid_of(volume)}"


def volume_scrubbed_by(pod: Object) -> str:
    owner = controller_of(pod) if namespace_of(pod) in (_NAMESPACE, _OWN_NAMESPACE) else None
    return text_at(owner, "name") if dig(owner, "kind") == PERSISTENT_VOLUMES.kind else ""


def is_due(scrubber: Object, volume: Object) -> bool:
    """One that was made for an earlier claim or another policy says nothing about the files now."""
    return annotations_of(scrubber).get(RECLAIMS) == _task(volume)


def scrubber_for(volume: Object, home: Object | None = None) -> Object:
    scrub = _scrub_at(home, volume) if home else _scrub(volume)
    gibibytes = capacity_of(volume).nanos // 10**9 // 2**30
    where = None if home else dig(volume, "spec", "nodeAffinity", "required")
    spec = filled(
        {
            "restartPolicy": "Never",
            "activeDeadlineSeconds": min(
                max(_SHORTEST_DEADLINE, _SECONDS_A_GIB * gibibytes), 2**31 - 1
            ),
            "automountServiceAccountToken": False,
            "volumes": [{"name": "vol"} | scrub.source],
            "containers": [scrub.container],
        },
        nodeName=name_of(home) if home else None,
        tolerations=[{"operator": "Exists"}] if home else None,
        affinity=where
        and {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": where}},
    )
    namespace, name = scrubber_key(volume)
    meta = {
        "namespace": namespace,
        "name": name,
        "ownerReferences": [controller_reference(volume)],
        "annotations": {
            RECLAIMS: _task(volume),
            "kubeling.io/run-for": "0s",
        },  # on a simulated node
    }
    return PODS.type_meta | {"metadata": meta, "spec": spec}


def _scrub(volume: Object) -> Recycler:
    spec = volume["spec"]
    if "nfs" in spec:
        return Recycler({"nfs": {field: spec["nfs"][field] for field in ("server", "path")}})
    return _of_directory(posixpath.normpath(spec["hostPath"]["path"]), volume)


def _scrub_at(home: Object, volume: Object) -> Recycler:
    return _of_directory(f"{annotations_of(home)[VOLUME_FOLDER]}/{directory_of(volume)}", volume)


def _of_directory(path: str, volume: Object) -> Recycler:
    parent, name = (path, "") if is_recycled(volume) else posixpath.split(path)
    return Recycler(_host_directory(parent), name)


def _host_directory(path: str) -> Object:
    return {"hostPath": {"path": path, "type": "DirectoryOrCreate"}}


def _policy(volume: Object) -> str:
    return text_at(volume, "spec", "persistentVolumeReclaimPolicy")


def _task(volume: Object) -> str:
    return f"{_policy(volume)} {uid_of(volume)} after {claim_uid_of(volume)}"
