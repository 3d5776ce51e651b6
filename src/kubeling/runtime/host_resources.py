"""What a kubelet asks of a real machine, whose memory and disks can run out.

A simulated node has none of this, and so no eviction, image clean-up or mounts.

Upstream: `Provider`, in pkg/kubelet/stats, and `ImageService`, in pkg/kubelet/container/runtime.go.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from kubeling.machinery.metrics import Metric
from kubeling.machinery.objects import Object
from kubeling.runtime.state import PodRef

if TYPE_CHECKING:
    from kubeling.runtime.volume_folders import VolumeFolders


class SignalObservation(NamedTuple):
    """One reading of an eviction signal, in bytes, inodes or processes."""

    available: int
    capacity: int


class DiskUse(NamedTuple):
    """The bytes that one pod takes on the node's disk."""

    containers: Mapping[str, int]
    """What each has written outside its volumes, and its logs."""
    volumes: Mapping[str, int]
    """The `emptyDir` volumes that are on the disk."""

    @property
    def total(self) -> int:
        return sum(self.containers.values()) + sum(self.volumes.values())


class Image(NamedTuple):
    id: str
    names: Sequence[str]
    size: int
    idle_since: float | None
    """None for one that must stay: it is in use, or it was loaded and no registry has it."""


class Figure(NamedTuple):
    """One number about a container, under cAdvisor's name for it without `container_`."""

    name: str
    value: float
    labels: Mapping[str, str] = {}


class HostResources(Protocol):
    folders: "VolumeFolders"
    sandbox_image: str

    def metrics(self) -> Iterable[Metric]:
        """What the runtime has counted of its own work."""

    def container_figures(self, pod: Object, container_id: str) -> Iterable[Figure]: ...

    def network_figures(self, pod: Object, container_id: str) -> Iterable[Figure]:
        """Of the whole pod. It takes any one of its running containers."""

    def runtime_fault(self) -> str:
        """Why the runtime cannot start pods at present. Empty if it can."""

    def signals(self) -> Mapping[str, SignalObservation]:
        """The readings, by the name of the signal, such as `memory.available`."""

    async def disk_use(self, pods: Sequence[Object]) -> list[DiskUse]: ...

    async def images(self) -> list[Image]: ...

    async def remove_image(self, image: Image) -> None: ...

    async def rotate_logs(self, largest: int, most_files: int) -> None:
        """Begins a new file for each log of `largest` bytes or more, and removes the oldest."""

    async def pods(self) -> list[PodRef]:
        """Every pod of which anything is on the machine. Of some, only the uid is still known."""
