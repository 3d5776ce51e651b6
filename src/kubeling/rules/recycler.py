"""The pod that removes the files of a released volume.

Only a volume's node can reach its files, so the control plane sends a pod there. Any kubelet can
run its container. Kubeling's recognises the pod and does the same work itself, and so needs no
image. Anybody can write such a pod, so it must then do no more than the container could have.

Upstream: `RecycleVolumeByWatchingPodUntilCompletion`, in pkg/volume/util/recyclerclient.
"""

from typing import NamedTuple

from kubeling.machinery.objects import Object, annotations_of

RECLAIMS = "kubeling.io/reclaims"

_IMAGE, _PLACE = "busybox:1.37", "/scrub"
# Neither crosses a mount point, and a path is only ever an argument.
_EMPTY_DIRECTORY = ["find", _PLACE, "-xdev", "-mindepth", "1", "-delete"]
_REMOVE_ENTRY = ["sh", "-c", 'test ! -e "$0" || find "$0" -xdev -delete']


class Recycler(NamedTuple):
    source: Object
    """A pod's volume without its name: a `hostPath` or an `nfs` share."""
    entry: str = ""
    """The one name in the volume that is to be removed. If empty, all of its contents are."""

    @classmethod
    def of(cls, pod: Object) -> "Recycler | None":
        """What a pod is to remove, or None unless it is exactly such a pod as `container` makes."""
        spec = pod["spec"]
        if RECLAIMS not in annotations_of(pod) or "volumes" not in spec or spec["securityContext"]:
            return None
        container, source = spec["containers"][0], spec["volumes"][0]
        last_word = container.get("command", [""])[-1]
        is_removal = last_word.startswith(f"{_PLACE}/")
        entry = last_word.removeprefix(f"{_PLACE}/").replace("$$", "$") if is_removal else ""
        if "/" in entry or entry in (".", "..") or "securityContext" in container:
            return None
        found = cls({kind: source[kind] for kind in ("hostPath", "nfs") if kind in source}, entry)
        is_ours = all(container.get(name) == value for name, value in found.container.items())
        return found if is_ours and found.source and source["name"] == "vol" else None

    @property
    def container(self) -> Object:
        target = f"{_PLACE}/{self.entry}".replace("$", "$$")
        return {
            "name": "pv-recycler",
            "image": _IMAGE,
            "command": [*_REMOVE_ENTRY, target] if self.entry else list(_EMPTY_DIRECTORY),
            "volumeMounts": [{"name": "vol", "mountPath": _PLACE}],
        }
