"""One pod's use of one CSI volume, and what a driver is told of it. Nothing here does any I/O.

A volume comes through a claim, or is written inline in the pod and lives only as long. `VolumeUse`
hides that difference. Its paths are relative to the kubelet's directory, and are those of
Kubernetes, since some drivers read meaning into them.

Upstream: `csiMountMgr`, in pkg/volume/csi/csi_mounter.go, and pkg/volume/csi/csi_block.go.
"""

import hashlib
from typing import NamedTuple

from kubeling.kubelet.volumes.claims import Backing, claim_name
from kubeling.kubelet.volumes.csi.records import folder_of
from kubeling.machinery.objects import EMPTY, Key, Object, dig, name_of, namespace_of, uid_of
from kubeling.rules.attachments import Disk
from kubeling.rules.volume_matching import capacity_of

_PLUGIN = "plugins/kubernetes.io/csi"
_PREFIX = "csi.storage.k8s.io/"
_MODES = {"ReadWriteOnce": 1, "ReadWriteOncePod": 1, "ReadOnlyMany": 3, "ReadWriteMany": 5}
"""The numbers of CSI's access modes. A driver that can count writers gets the finer ones below."""
_MODES_BY_WRITERS = _MODES | {"ReadWriteOncePod": 6, "ReadWriteOnce": 7}


class VolumeUse(NamedTuple):
    pod: Object
    volume: Object
    """As the pod's spec has it."""
    backing: Backing | None
    """None for an inline volume."""

    @property
    def source(self) -> Object:
        source: Object = (self._spec or self.volume)["csi"]
        return source

    @property
    def name(self) -> str:
        return name_of(self.backing.volume) if self.backing else str(self.volume["name"])

    @property
    def disk(self) -> Disk:
        inline = f"csi-{_digest(uid_of(self.pod) + self.name)}"
        return Disk(self.source["driver"], self.source.get("volumeHandle", inline))

    @property
    def size(self) -> int:
        return capacity_of(self.backing.volume).value if self.backing else 0

    @property
    def is_block(self) -> bool:
        return self.backing is not None and self.backing.is_block

    @property
    def is_read_only(self) -> bool:
        """A claim that the pod names twice is published once, and read-only only if both are."""
        claim = claim_name(self.pod, self.volume)
        alike = (v for v in self.pod["spec"]["volumes"] if claim_name(self.pod, v) == claim)
        only_reads = claim and all(dig(v, "persistentVolumeClaim", "readOnly") for v in alike)
        return bool(only_reads or self.source.get("readOnly"))

    @property
    def staging(self) -> str:
        """Where the volume is mounted once for the whole node."""
        if self.is_block:
            return f"{_PLUGIN}/volumeDevices/staging/{self.name}"
        return f"{_PLUGIN}/{self.disk.driver}/{_digest(self.disk.handle)}/globalmount"

    @property
    def target(self) -> str:
        """Where the volume is published for this pod."""
        if self.is_block:
            return f"{_PLUGIN}/volumeDevices/publish/{self.name}/{uid_of(self.pod)}"
        return f"{folder_of(uid_of(self.pod), self.name)}/mount"

    def secret(self, field: str) -> Key | None:
        """The key of the Secret that a field such as `nodePublishSecretRef` names."""
        if not (reference := self.source.get(field)):
            return None
        return reference.get("namespace", namespace_of(self.pod)), reference.get("name", "")

    def capability(self, *, counts_writers: bool, mounts_for_group: bool) -> Object:
        """CSI's `VolumeCapability`: the access mode, and how the volume is to be mounted."""
        modes = _MODES_BY_WRITERS if counts_writers else _MODES
        access = {"access_mode": {"mode": modes[self._access_modes[0]]}}
        if self.is_block:
            return access | {"block": {}}
        group = self.pod["spec"]["securityContext"].get("fsGroup") if mounts_for_group else None
        mount = {
            "fs_type": self.source.get("fsType", ""),
            "mount_flags": self._spec.get("mountOptions", ()),
            "volume_mount_group": "" if group is None else str(group),
        }
        return access | {"mount": mount}

    def pod_information(self) -> dict[str, str]:
        """What a driver with `podInfoOnMount` is told."""
        facts = {
            "pod.name": name_of(self.pod),
            "pod.namespace": namespace_of(self.pod),
            "pod.uid": uid_of(self.pod),
            "serviceAccount.name": self.pod["spec"].get("serviceAccountName", ""),
            "ephemeral": "false" if self.backing else "true",
        }
        return {_PREFIX + name: value for name, value in facts.items()}

    def takes_fs_group(self, policy: str) -> bool:
        """Whether the kubelet is to change the owner of its files, by a CSIDriver's policy."""
        if self.is_block or self.is_read_only or policy == "None":
            return False
        has_one_writer = any(mode.startswith("ReadWriteOnce") for mode in self._access_modes)
        return policy == "File" or (has_one_writer and bool(self.source.get("fsType")))

    @property
    def _spec(self) -> Object:
        return self.backing.volume["spec"] if self.backing else EMPTY

    @property
    def _access_modes(self) -> list[str]:
        return list(self._spec.get("accessModes", ["ReadWriteOnce"]))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
