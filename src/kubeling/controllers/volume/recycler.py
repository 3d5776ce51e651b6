"""The pod that removes a reclaimed volume's files.

The files are on a node, which the control plane may not be. So it creates a pod,
`recycler-for-VOLUME`, and waits for that to succeed. An annotation says which release of the volume
the pod is for, so that an old success is never taken for a new one.

Upstream: pkg/volume/util/recyclerclient.
Differs: the pod also serves the policy `Delete`, and Kubeling's kubelet does its work without an
image.
"""

import posixpath

from kubeling.controllers.volume.storage import Storage, claim_uid_of
from kubeling.machinery.objects import (
    Key,
    Object,
    annotations_of,
    controller_of,
    controller_reference,
    dig,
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
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_SHORTEST_DEADLINE, _SECONDS_A_GIB = 300, 30


def is_recycled(volume: Object) -> bool:
    return _policy(volume) == "Recycle"


def is_ours_to_reclaim(volume: Object) -> bool:
    """False for `Retain`, and for a volume that its provisioner or CSI driver deletes."""
    provisioner = annotations_of(volume).get(PROVISIONED_BY) or "kubernetes.io/"
    is_external = "csi" in volume["spec"] or not provisioner.startswith("kubernetes.io/")
    is_external = is_external and not directory_of(volume)
    return is_recycled(volume) or (_policy(volume) == "Delete" and not is_external)


def obstacle(volume: Object) -> str:
    """Why the volume cannot be reclaimed as its policy says, or the empty string if it can."""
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


def pod_key(volume: Object) -> Key:
    name = f"recycler-for-{name_of(volume)}"
    namespace = _OWN_NAMESPACE if directory_of(volume) else _NAMESPACE
    return namespace, name if len(name) <= _LONGEST_NAME else f"recycler-for-{uid_of(volume)}"


def volume_reclaimed_by(pod: Object) -> str:
    """The name of the volume that this pod is the recycler of, or the empty string."""
    owner = controller_of(pod) if namespace_of(pod) in (_NAMESPACE, _OWN_NAMESPACE) else None
    return text_at(owner, "name") if dig(owner, "kind") == PERSISTENT_VOLUMES.kind else ""


def is_due(pod: Object, volume: Object) -> bool:
    """Whether the pod was made for the volume's present policy and its last claim."""
    return annotations_of(pod).get(RECLAIMS) == _purpose(volume)


def recycler_pod(volume: Object, home: Object | None = None) -> Object:
    """`home` is the node that has the files of a built-in volume."""
    work = _recycler_at(home, volume) if home else _recycler(volume)
    gibibytes = capacity_of(volume).nanos // 10**9 // 2**30
    deadline = min(max(_SHORTEST_DEADLINE, _SECONDS_A_GIB * gibibytes), 2**31 - 1)
    spec = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": deadline,
        "automountServiceAccountToken": False,
        "volumes": [{"name": "vol"} | work.source],
        "containers": [work.container],
    }
    if home:
        spec |= {"nodeName": name_of(home), "tolerations": [{"operator": "Exists"}]}
    elif (nodes := dig(volume, "spec", "nodeAffinity", "required")) is not None:
        spec["affinity"] = {"nodeAffinity": {_REQUIRED: nodes}}
    namespace, name = pod_key(volume)
    meta = {
        "namespace": namespace,
        "name": name,
        "ownerReferences": [controller_reference(volume)],
        # The second lets it succeed at once on a simulated node.
        "annotations": {RECLAIMS: _purpose(volume), "kubeling.io/run-for": "0s"},
    }
    return PODS.type_meta | {"metadata": meta, "spec": spec}


def _recycler(volume: Object) -> Recycler:
    spec = volume["spec"]
    if "nfs" in spec:
        return Recycler({"nfs": {field: spec["nfs"][field] for field in ("server", "path")}})
    return _of_directory(posixpath.normpath(spec["hostPath"]["path"]), volume)


def _recycler_at(home: Object, volume: Object) -> Recycler:
    return _of_directory(f"{annotations_of(home)[VOLUME_FOLDER]}/{directory_of(volume)}", volume)


def _of_directory(path: str, volume: Object) -> Recycler:
    parent, name = (path, "") if is_recycled(volume) else posixpath.split(path)
    return Recycler({"hostPath": {"path": parent, "type": "DirectoryOrCreate"}}, name)


def _policy(volume: Object) -> str:
    return text_at(volume, "spec", "persistentVolumeReclaimPolicy")


def _purpose(volume: Object) -> str:
    return f"{_policy(volume)} {uid_of(volume)} after {claim_uid_of(volume)}"
