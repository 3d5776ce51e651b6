"""What may be mounted on this node. It is written down before a driver is asked to mount it.

A pod may be deleted by force while the kubelet is down. Then nothing in the API says which driver
must unmount what. So each volume has a file in its pod's folder, and these files are all that a
restart needs.

Upstream: `saveVolumeData`, in pkg/volume/csi/csi_util.go.
Differs: the file has the same name, but other fields.
"""

import logging
from collections.abc import Iterator
from pathlib import Path

import msgspec

from kubeling.rules.attachments import Disk

_FILE = "vol_data.json"
_log = logging.getLogger(__name__)


class MountRecord(msgspec.Struct, frozen=True):
    """One volume of one pod. Paths are relative to the kubelet's directory."""

    pod_uid: str
    name: str
    driver: str
    handle: str
    target: str
    attaches: bool = False
    staging: str = ""
    """Set while the volume may be staged for this pod."""
    published: bool = False
    """Set while the volume may be published: from before the call until it is undone."""
    size: int = 0
    """In bytes: the capacity that this node last knew the volume to have."""
    lost: bool = False
    """Its mount was broken, and has been removed without the driver."""

    @property
    def disk(self) -> Disk:
        return Disk(self.driver, self.handle)


def folder_of(pod_uid: str, name: str) -> str:
    """Drivers read the pod and the volume out of this path, so it is as in Kubernetes."""
    return f"pods/{pod_uid}/volumes/kubernetes.io~csi/{name}"


class Records:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[tuple[str, str], MountRecord] = {}
        for file in sorted(root.glob(f"{folder_of('*', '*')}/{_FILE}")):
            try:
                record = msgspec.json.decode(file.read_bytes(), type=MountRecord)
            except (OSError, ValueError) as error:
                _log.warning("%s is damaged, so no driver will hear of its end: %s", file, error)
            else:
                self._known[record.pod_uid, record.name] = record

    def __iter__(self) -> Iterator[MountRecord]:
        return iter(list(self._known.values()))

    def get(self, pod_uid: str, name: str) -> MountRecord | None:
        return self._known.get((pod_uid, name))

    def save(self, record: MountRecord, **changes: object) -> MountRecord:
        record = msgspec.structs.replace(record, **changes)
        if record != self.get(record.pod_uid, record.name):
            file = self._file(record)
            file.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
            # It need not outlive a loss of power, which no mount does.
            (draft := file.with_suffix(".new")).write_bytes(msgspec.json.encode(record))
            draft.replace(file)
            self._known[record.pod_uid, record.name] = record
        return record

    def remove(self, record: MountRecord) -> None:
        self._file(record).unlink(missing_ok=True)
        del self._known[record.pod_uid, record.name]

    def _file(self, record: MountRecord) -> Path:
        return self._root / folder_of(record.pod_uid, record.name) / _FILE
