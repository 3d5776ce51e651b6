"""The names by which the control plane, a node and a CSI attacher know an attached volume.

The controller creates a VolumeAttachment, and the kubelet must find it without a search. So its
name is a hash of the volume, the driver and the node.

Upstream: `getAttachmentName`, in pkg/volume/csi.
"""

import hashlib
from typing import NamedTuple

from kubeling.machinery.objects import Object

_PREFIX = "kubernetes.io/csi/"


class Disk(NamedTuple):
    """What a driver attaches. Several PersistentVolumes may stand for one."""

    driver: str
    handle: str

    @classmethod
    def of(cls, volume: Object | None) -> "Disk | None":
        """The disk behind a PersistentVolume, or None if it is not of a CSI driver."""
        source = volume["spec"].get("csi") if volume else None
        return cls(source["driver"], source["volumeHandle"]) if source else None

    @classmethod
    def named(cls, unique_name: str) -> "Disk | None":
        """Parses a `unique_name`. None if it is not that of a CSI volume."""
        driver, separator, handle = unique_name.removeprefix(_PREFIX).partition("^")
        return cls(driver, handle) if separator and unique_name.startswith(_PREFIX) else None

    @property
    def unique_name(self) -> str:
        """As a node's `volumesAttached` and `volumesInUse` have it."""
        return f"{_PREFIX}{self.driver}^{self.handle}"

    def attachment_name(self, node: str) -> str:
        return "csi-" + hashlib.sha256(f"{self.handle}{self.driver}{node}".encode()).hexdigest()
