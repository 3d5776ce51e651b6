"""The pod that removes the files of a released volume.

Any kubelet can run its container. Kubeling's does the same work itself, and so needs no image.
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
    """The one name in it that is to go. With none, they all do."""

    @classmethod
    def of(cls, pod: Object) -> "Recycler | None":
        """Only for a pod that would have the right to do just this by running its container."""
        spec = pod["spec"]
        if RECLAIMS not in annotations_of(pod) or "volumes" not in spec or spec["securityContext"]:
            return None
        container, source = spec["containers"][0], spec["volumes"][0]
        last_word = container.get("command", [""])[-1]
        is_removal = last_word.startswith(f"{_PLACE}/")
        entry = last_word.removeprefix(f"{_PLACE}/").replace("$$", "$") if is_removal else ""
        scrub = cls({kind: source[kind] for kind in ("hostPath", "nfs") if kind in source}, entry)
        wanted = scrub.container
        is_plain = "securityContext" not in container and "/" not in entry
        is_ours = source["name"] == "vol" and all(container.get(f) == wanted[f] for f in wanted)
        return scrub if scrub.source and is_plain and is_ours and entry not in (".", "..") else None

    @property
    def container(self) -> Object:
        target = f"{_PLACE}/{self.entry}".replace("$", "$$")
        return {
            "name": "pv-recycler",
            "image": _IMAGE,
            "command": [*_REMOVE_ENTRY, target] if self.entry else list(_EMPTY_DIRECTORY),
            "volumeMounts": [{"name": "vol", "mountPath": _PLACE}],
        }
