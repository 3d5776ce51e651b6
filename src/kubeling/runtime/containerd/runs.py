"""Reads a pod's state from CRI, and from the files that Kubeling keeps beside it.

The files hold what CRI cannot: a container's termination message, its size after a resize, and
whether a sandbox was stopped on purpose.

Upstream: `GetPodStatus`, in pkg/kubelet/kuberuntime/kuberuntime_manager.go.
"""

import json
import os
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from kubeling.machinery.objects import Object
from kubeling.runtime.containerd import configs
from kubeling.runtime.containerd.cri import Cri, Exit
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.logs import LogFile
from kubeling.runtime.state import Container, PodRef, PodState, Sandbox

SANDBOX_READY, RUNNING, EXITED = 0, 1, 2

_STATES: tuple[Literal["created", "running", "exited"], ...] = ("created", "running", "exited")
_KILLED = 137
_MESSAGE_BYTES, _FALLBACK_BYTES, _FALLBACK_LINES = 4096, 2048, 80


def only(pod: PodRef) -> Object:
    """A filter that narrows CRI's lists to one pod."""
    return {"label_selector": {configs.POD_LABELS[2]: pod.uid}}


def owner(entry: Any) -> PodRef:
    """The pod that a sandbox or container of CRI belongs to, by its labels."""
    return PodRef(*(entry.labels[label] for label in configs.POD_LABELS))


class Runs:
    """A run does not change while it stays in one state, so each state is read only once."""

    def __init__(self, layout: Layout, cri: Cri, unrecorded_exits: Mapping[str, Exit]) -> None:
        self._layout = layout
        self._cri = cri
        self._unrecorded_exits = unrecorded_exits
        self._known: dict[PodRef, dict[str, Container]] = {}

    async def inspect(self, pod: PodRef) -> PodState:
        listed = (await self._cri.call("ListContainers", filter=only(pod))).containers
        known = self._known.get(pod, {})
        runs = tuple([await self._run(pod, entry, known.get(entry.id)) for entry in listed])
        if runs:
            self._known[pod] = {run.id: run for run in runs}
        sandboxes = (await self._cri.call("ListPodSandbox", filter=only(pod))).items
        if not sandboxes:
            return PodState(None, runs)
        latest = max(sandboxes, key=lambda entry: entry.metadata.attempt)
        ip = (await self._cri.call("PodSandboxStatus", pod_sandbox_id=latest.id)).status.network.ip
        ready, stopped = latest.state == SANDBOX_READY, self.stop_mark(pod, latest.id).exists()
        return PodState(Sandbox(latest.id, latest.metadata.attempt, ready, ip, stopped), runs)

    def forget(self, pod: PodRef) -> None:
        self._known.pop(pod, None)

    def log(self, pod: PodRef, container: str, attempt: int) -> Path:
        return self._layout.logs(pod.uid) / configs.log_name(container, attempt)

    def message_file(self, pod: PodRef, container: str, attempt: int) -> Path:
        """The file that is mounted at the container's `terminationMessagePath`."""
        return self.log(pod, container, attempt).with_suffix(".message")

    def stop_mark(self, pod: PodRef, sandbox_id: str) -> Path:
        """The file that tells a sandbox that was stopped from one that died, as CRI does not."""
        return self._layout.pod(pod.uid) / f"stopped-{sandbox_id}"

    def save_size(self, pod: PodRef, run: Container, resources: Object) -> None:
        """Records a resize. An annotation cannot be changed, so a file overrides it."""
        path = self._size_file(pod, run.name, run.attempt)
        path.with_suffix(".draft").write_text(json.dumps(resources))
        path.with_suffix(".draft").replace(path)
        self.forget(pod)

    def remove_files(self, pod: PodRef, run: Container) -> None:
        for path in self._layout.logs(pod.uid).glob(f"{run.name}.{run.attempt}.*"):
            path.unlink(missing_ok=True)

    def _size_file(self, pod: PodRef, container: str, attempt: int) -> Path:
        return self.log(pod, container, attempt).with_suffix(".size")

    async def _run(self, pod: PodRef, entry: Any, known: Container | None) -> Container:
        ended = self._unrecorded_exits.get(entry.id) if entry.state == RUNNING else None
        if ended:
            entry.state = EXITED
        # The news that a kill was for want of memory may come after that of the exit.
        if known and _STATES.index(known.state) == entry.state and known.exit_code != _KILLED:
            return known
        if entry.state >= len(_STATES):  # containerd has lost track of it, and a stop settles that
            await self._cri.call("StopContainer", container_id=entry.id)
        status = (await self._cri.call("ContainerStatus", container_id=entry.id)).status
        if ended and status.state == RUNNING:
            status.state, status.exit_code = EXITED, ended.code
            status.finished_at = int(ended.time * 1e9)
            status.reason = status.reason or ("Error" if ended.code else "Completed")
        name, attempt = entry.metadata.name, entry.metadata.attempt
        state = _STATES[min(status.state, EXITED)]
        resources = entry.annotations.get(configs.RESOURCES_ANNOTATION, "{}")
        if (resized := self._size_file(pod, name, attempt)).exists():
            resources = resized.read_text()
        message = self._message(pod, entry, status.exit_code) if state == "exited" else ""
        return Container(
            id=entry.id,
            sandbox_id=entry.pod_sandbox_id,
            name=name,
            attempt=attempt,
            image=entry.annotations[configs.IMAGE_ANNOTATION],
            image_id=status.image_ref,
            state=state,
            started_at=status.started_at / 1e9,
            finished_at=status.finished_at / 1e9,
            exit_code=status.exit_code,
            reason=status.reason,
            message=": ".join(filter(None, (status.message, message))),
            restart_delay=float(entry.annotations[configs.BACKOFF_ANNOTATION]),
            resources=json.loads(resources),
        )

    def _message(self, pod: PodRef, entry: Any, exit_code: int) -> str:
        """The termination message, or if the policy allows, the end of a failed run's log."""
        run = pod, entry.metadata.name, entry.metadata.attempt
        message = _tail(self.message_file(*run), _MESSAGE_BYTES)
        falls_back = entry.annotations.get(configs.MESSAGE_ANNOTATION) == "FallbackToLogsOnError"
        if not message and exit_code and falls_back:
            log, lines = LogFile(self.log(*run)), deque[bytes](maxlen=_FALLBACK_LINES)
            while batch := log.read():
                lines.extend(line.text for line in batch)
            message = b"".join(lines)[-_FALLBACK_BYTES:]
        return message.decode(errors="replace")


def _tail(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            return file.read(size)
    except FileNotFoundError:
        return b""
