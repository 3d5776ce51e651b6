"""The cgroups of pods and of their QoS classes, in version 1 or 2. runc makes the containers'.

A CPU request becomes a weight, which counts only when CPUs are busy. A CPU limit becomes a quota
for each 100 ms, and a memory limit the point at which the kernel kills. The tree makes the QoS
classes real, since weights are compared among siblings:

    kubeling-TAG/podUID              a Guaranteed pod
    kubeling-TAG/burstable/podUID    the class weighs as much as its pods request
    kubeling-TAG/besteffort/podUID   the class has the least weight there is

Under systemd the tree lies in a scope instead: see `scope.py`. A pod cannot move, so one that was
started outside the scope stays in a second tree until it ends.

Upstream: `podContainerManagerImpl` and `qosContainerManagerImpl`, in pkg/kubelet/cm.
Differs: writes the files itself, where the kubelet can have systemd write them.
"""

import contextlib
import os
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from kubeling.machinery.metrics import USUAL_BOUNDS, Histogram
from kubeling.machinery.objects import EMPTY, Object, dig
from kubeling.machinery.quantity import Quantity
from kubeling.rules.pods import Amounts, amounts, container_totals, pod_requests, qos_class
from kubeling.runtime.containerd.host import CGROUPS
from kubeling.runtime.state import PodRef

CPU_PERIOD = 100_000

_CONTROLLERS = ("cpu", "memory", "pids")
_CLASSES = {"Guaranteed": "", "Burstable": "burstable", "BestEffort": "besteffort"}
_LEAST_SHARES, _MOST_SHARES, _MOST_WEIGHT = 2, 262_144, 10_000
_LEAST_QUOTA, _LARGEST = 1000, 2**62
_NONE = Quantity()


class Limits(NamedTuple):
    """In the kernel's units. Zero is no limit."""

    shares: int = _LEAST_SHARES
    quota: int = 0
    memory: int = 0

    @classmethod
    def of(cls, requests: Amounts, limits: Amounts) -> Self:
        shares = requests.get("cpu", _NONE).milli * 1024 // 1000
        quota = limits.get("cpu", _NONE).milli * CPU_PERIOD // 1000
        return cls(
            min(_MOST_SHARES, max(_LEAST_SHARES, shares)),
            min(_LARGEST, max(_LEAST_QUOTA, quota)) if quota else 0,
            min(_LARGEST, limits.get("memory", _NONE).value),
        )

    @classmethod
    def of_container(cls, resources: Object) -> Self:
        return cls.of(*(amounts(resources.get(side, EMPTY)) for side in ("requests", "limits")))

    @classmethod
    def of_pod(cls, spec: Object) -> Self:
        """A pod has a limit only if it names one itself, or each of its containers does."""
        containers = (*spec.get("initContainers", ()), *spec["containers"])
        limits = {
            name: total
            for name, total in container_totals(spec, "limits").items()
            if all(dig(each, "resources", "limits", name) for each in containers)
        }
        limits |= amounts(dig(spec, "resources", "limits", default=EMPTY))
        overhead = amounts(spec.get("overhead", EMPTY))
        limits = {name: amount + overhead.get(name, _NONE) for name, amount in limits.items()}
        return cls.of(pod_requests(spec), limits)


class Cgroups:
    def __init__(self, tops: Sequence[str], most_pids: int = -1, mount: Path = CGROUPS) -> None:
        """`tops` are those of the trees that may hold pods. New pods go into the first."""
        self.are_available = bool(tops)
        """A rootless node may have none. Its pods then have no limits, and are not measured."""
        self.is_unified = (mount / "cgroup.controllers").exists()
        self._tops = [Path(each) for each in tops]
        self._most_pids = most_pids
        self._mount = mount
        self.seconds = {each: Histogram(USUAL_BOUNDS) for each in ("create", "update", "destroy")}
        """How long each sort of change to a pod's cgroup has taken."""

    def of_pod(self, pod: Object) -> Path:
        """The pod's cgroup, relative to the top of a hierarchy."""
        below_top = Path(_CLASSES[qos_class(pod["spec"])], f"pod{PodRef.of(pod).uid}")
        usual, *others = (top / below_top for top in self._tops)
        return next((each for each in others if self._exists(each)), usual)

    def limit_pod(self, pod: Object) -> None:
        """Creates the pod's cgroup if need be, and gives it the limits of the whole pod."""
        if not self.are_available:
            return
        group, limits = self.of_pod(pod), Limits.of_pod(pod["spec"])
        with self.seconds["update" if self._exists(group) else "create"].timing():
            self._create(group)
            self.check_room(group, limits, "pod")
            self._apply(group, limits)
            if self._most_pids > 0:
                self._write("pids", group, "pids.max", self._most_pids)
            self._weigh_classes()

    def lift_pod_limits(self, pod: Object) -> None:
        """For a resize: version 1 refuses a container more than its pod has, even for a moment."""
        self._apply(self.of_pod(pod), Limits(Limits.of_pod(pod["spec"]).shares))

    def check_room(self, group: Path, limits: Limits, subject: str) -> None:
        """Raises OSError for a memory limit below what is in use, which would be met by killing."""
        if limits.memory and limits.memory < (used := self._working_set(group)):
            why = f"{subject} memory limit ({limits.memory}) below current usage ({used})"
            raise OSError(f"cannot decrease memory limits: attempting to set {why}")

    def counts_swap(self, pod: Object) -> bool:
        """Whether the kernel can limit swap in the pod's cgroup, which must exist."""
        file = "memory.swap.max" if self.is_unified else "memory.memsw.limit_in_bytes"
        return (self.folder("memory", self.of_pod(pod)) / file).exists()

    def remove_pod(self, uid: str) -> None:
        with self.seconds["destroy"].timing():
            for class_ in self._classes():
                remove_cgroup(class_ / f"pod{uid}", self._mount)
            self._weigh_classes()

    def pod_uids(self) -> Iterator[str]:
        for class_ in self._classes():
            for folder in self.folder("memory", class_).glob("pod*"):
                yield folder.name.removeprefix("pod")

    def _classes(self) -> list[Path]:
        return [top / class_ for top in self._tops for class_ in _CLASSES.values()]

    def _exists(self, group: Path) -> bool:
        return self.folder("memory", group).exists()

    def folder(self, controller: str, group: Path) -> Path:
        return self._mount / ("" if self.is_unified else controller) / group

    def _write(self, controller: str, group: Path, file: str, value: object) -> None:
        (self.folder(controller, group) / file).write_text(str(value))

    def _create(self, group: Path) -> None:
        """Makes nothing above the top of the tree, since what is there may be systemd's."""
        if self._exists(group):
            return
        steps = [each for each in (group, *group.parents) if each.is_relative_to(self._tops[0])]
        for step in reversed(steps):
            if self.is_unified:
                self._hand_down_controllers(step.parent)
            for controller in _CONTROLLERS:
                self.folder(controller, step).mkdir(exist_ok=True)

    def _hand_down_controllers(self, group: Path) -> None:
        offered = (self.folder("", group) / "cgroup.controllers").read_text().split()
        wanted = " ".join(f"+{each}" for each in _CONTROLLERS if each in offered)
        self._write("", group, "cgroup.subtree_control", wanted)

    def _apply(self, group: Path, limits: Limits) -> None:
        self._write("cpu", group, *self._share(limits.shares))
        if self.is_unified:
            self._write("cpu", group, "cpu.max", f"{limits.quota or 'max'} {CPU_PERIOD}")
            self._write("memory", group, "memory.max", limits.memory or "max")
        else:
            self._write("cpu", group, "cpu.cfs_quota_us", limits.quota or -1)
            self._write("memory", group, "memory.limit_in_bytes", limits.memory or -1)

    def _share(self, shares: int) -> tuple[str, int]:
        """The file for a CPU weight, and the value in the scale of this version of cgroups."""
        if not self.is_unified:
            return "cpu.shares", min(_MOST_SHARES, shares)
        return "cpu.weight", _weight(shares)

    def _weigh_classes(self) -> None:
        for top in filter(self._exists, self._tops):
            self._weigh_classes_in(top)

    def _weigh_classes_in(self, top: Path) -> None:
        """Best-effort pods get only what is idle, and burstable ones as much as they request."""
        file, least = self._share(_LEAST_SHARES)
        self._write("cpu", top, *self._share(_shares_of_node()))
        requested = self.folder("cpu", top / "burstable").glob(f"pod*/{file}")
        total = min(self._share(_MOST_SHARES)[1], sum(int(each.read_text()) for each in requested))
        for class_, share in (("burstable", max(least, total)), ("besteffort", least)):
            with contextlib.suppress(FileNotFoundError):  # no pod of the class has run
                self._write("cpu", top / class_, file, share)

    def _working_set(self, group: Path) -> int:
        folder = self.folder("memory", group)
        usage = "memory.current" if self.is_unified else "memory.usage_in_bytes"
        idle = "inactive_file" if self.is_unified else "total_inactive_file"
        try:
            counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            return int((folder / usage).read_text()) - int(counts.get(idle, 0))
        except FileNotFoundError:
            return 0


def weight_of_node() -> int:
    """What all pods together weigh in version 2, beside the rest of the machine."""
    return _weight(_shares_of_node())


def _shares_of_node() -> int:
    return 1024 * (os.cpu_count() or 1)


def _weight(shares: int) -> int:
    above_least = (shares - _LEAST_SHARES) * (_MOST_WEIGHT - 1) // (_MOST_SHARES - 2)
    return min(_MOST_WEIGHT, 1 + above_least)


def remove_cgroup(group: Path | str, mount: Path = CGROUPS) -> None:
    """Kills what still runs in it, and removes it. Raises OSError until all has ended."""
    kill_members(group, mount)
    for folder in _folders(group, mount):
        with contextlib.suppress(FileNotFoundError):  # systemd removes a scope that is empty
            os.rmdir(folder)


def kill_members(group: Path | str, mount: Path = CGROUPS) -> bool:
    """Sends SIGKILL to every process in or below the cgroup. Returns whether there were any."""
    pids: set[int] = set()
    for folder in _folders(group, mount):
        with contextlib.suppress(OSError):
            pids.update(map(int, Path(folder, "cgroup.procs").read_text().split()))
    pids.discard(0)  # stands for those of other PID namespaces
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return bool(pids)


def _folders(group: Path | str, mount: Path) -> Iterator[str]:
    """The deepest first, in the unified hierarchy or in each of version 1's."""
    hierarchies = [mount] if (mount / "cgroup.controllers").exists() else mount.iterdir()
    for hierarchy in hierarchies:
        yield from (folder for folder, _, _ in os.walk(hierarchy / group, topdown=False))
