"""The kubelet's runtime on containerd. It keeps nothing that containerd does not also know."""

import asyncio
import contextlib
import logging
import math
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from kubeling.clock import Clock
from kubeling.model.objects import Object, uid_of
from kubeling.model.setup_error import SetupError
from kubeling.model.usage import Statistics
from kubeling.runtime.containerd import configs, volumes
from kubeling.runtime.containerd.configs import BACK_OFF_NOTE, IMAGE_NOTE, POD_LABELS
from kubeling.runtime.containerd.cri import Cri
from kubeling.runtime.containerd.layout import Layout, remove_cgroup
from kubeling.runtime.containerd.logs import LogFile
from kubeling.runtime.containerd.meter import Meter
from kubeling.runtime.protocol import Files, Launch, LogReader, Mount, RuntimeFailure
from kubeling.runtime.state import Container, PodRef, PodState, Sandbox
from kubeling.transport.rpc import RpcError

_RELIST_SECONDS = 0.5  # containerd 1.6 has no stream of container events
_PULL_SECONDS = 3600
_SANDBOX_READY = 0
_CREATED, _RUNNING = 0, 1
_HOSTS = "# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost\n"
_log = logging.getLogger(__name__)


class ContainerdRuntime:
    name = "containerd"
    takes_time = has_files = True

    def __init__(self, layout: Layout, cri: Cri, clock: Clock) -> None:
        self._layout = layout
        self._cri = cri
        self._clock = clock
        self._meter = Meter(cri)
        self._tasks: set[asyncio.Task[None]] = set()
        self._kill_times: dict[str, float] = {}

    async def start(self, pods: Iterable[Object], changed: Callable[[PodRef], None]) -> None:
        self._changed = changed
        # Folders of pods that were deleted while their containers were down.
        sandboxes = (await self._cri.call("ListPodSandbox")).items
        wanted = {*map(uid_of, pods), *(sandbox.metadata.uid for sandbox in sandboxes)}
        for folder in self._layout.pods.glob("*"):
            if folder.name not in wanted:
                await self.remove_pod(PodRef("", "", folder.name))
        self._keep(asyncio.create_task(self._relist()))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def inspect(self, pod: PodRef) -> PodState:
        listed = (await self._cri.call("ListContainers", filter=_only(pod))).containers
        containers = tuple([await self._container(entry) for entry in listed])
        sandboxes = (await self._cri.call("ListPodSandbox", filter=_only(pod))).items
        if not sandboxes:
            return PodState(None, containers)
        latest = max(sandboxes, key=lambda entry: entry.metadata.attempt)
        ip = (await self._cri.call("PodSandboxStatus", pod_sandbox_id=latest.id)).status.network.ip
        ready, stopped = latest.state == _SANDBOX_READY, self._stop_mark(pod, latest.id).exists()
        return PodState(Sandbox(latest.id, latest.metadata.attempt, ready, ip, stopped), containers)

    async def prepare_volume(self, pod: Object, volume: Object, files: Files | None) -> None:
        with _failing_as("FailedMount"):
            await volumes.prepare_volume(self._layout, pod, volume, files)

    async def run_sandbox(self, pod: Object, node: Object, attempt: int) -> None:
        if feature := next(configs.unsupported_features(pod["spec"]), None):
            message = f"Kubeling does not support {feature} with real containers"
            raise RuntimeFailure("CreatePodSandboxError", message)
        (self._layout.pod(PodRef.of(pod).uid) / "logs").mkdir(parents=True, exist_ok=True)
        with _failing_as("CreatePodSandboxError"):
            config = configs.sandbox_config(self._layout, pod, attempt)
            await self._cri.call("RunPodSandbox", config=config)

    async def stop_sandbox(self, pod: PodRef, sandbox: Sandbox) -> None:
        await self._cri.call("StopPodSandbox", pod_sandbox_id=sandbox.id)
        self._layout.pod(pod.uid).mkdir(parents=True, exist_ok=True)
        self._stop_mark(pod, sandbox.id).touch()

    async def remove_pod(self, pod: PodRef) -> None:
        for sandbox in (await self._cri.call("ListPodSandbox", filter=_only(pod))).items:
            await remove_sandbox(self._cri, sandbox.id)
        await volumes.remove_mounted(self._layout.pod_run(pod.uid))
        remove_cgroup(self._layout.pod_cgroup(pod.uid))
        if self._layout.pod(pod.uid).exists():
            await asyncio.to_thread(shutil.rmtree, self._layout.pod(pod.uid))

    async def has_image(self, image: str) -> bool:
        with _failing_as("InvalidImageName"):
            return await self._cri.image(image) is not None

    async def pull_image(self, image: str) -> None:
        with _failing_as("ErrImagePull"):
            await self._cri.call("PullImage", _PULL_SECONDS, image={"image": image})

    async def start_container(self, launch: Launch) -> None:
        with _failing_as("CreateContainerError"):
            if (image := await self._cri.image(launch.spec["image"])) is None:
                raise RuntimeFailure("ErrImagePull", f"{launch.spec['image']} has been removed")
            mounts = await volumes.mounts_for(self._layout, launch)
            if all(mount.target != "/etc/hosts" for mount in mounts):
                mounts.append(self._hosts_file(launch))
            created = await self._cri.call(
                "CreateContainer",
                pod_sandbox_id=launch.sandbox.id,
                config=configs.container_config(launch, image, mounts),
                sandbox_config=configs.sandbox_config(
                    self._layout, launch.pod, launch.sandbox.attempt
                ),
            )
        with _failing_as("RunContainerError"):
            await self._cri.call("StartContainer", container_id=created.container_id)

    async def stop_container(self, pod: PodRef, container: Container, kill_at: float) -> None:
        if kill_at < self._kill_times.get(container.id, math.inf):
            self._kill_times[container.id] = kill_at
            self._keep(asyncio.create_task(self._stop(pod, container.id, kill_at)))

    async def remove_container(self, pod: PodRef, container: Container) -> None:
        await self._cri.call("RemoveContainer", container_id=container.id)
        self._log_path(pod, container).unlink(missing_ok=True)

    def open_log(self, pod: Object, container: Container) -> LogReader:
        return LogFile(self._log_path(PodRef.of(pod), container)).read

    async def measure(self, pods: Sequence[Object]) -> Statistics:
        with _failing_as("StatisticsError"):
            return await self._meter.measure(pods, self._clock.now())

    async def stream_url(self, method: str, **fields: object) -> str:
        with _failing_as("StreamError"):
            return str((await self._cri.call(method, **fields)).url)

    def _log_path(self, pod: PodRef, run: Container) -> Path:
        return self._layout.pod(pod.uid) / "logs" / configs.log_name(run.name, run.attempt)

    def _stop_mark(self, pod: PodRef, sandbox_id: str) -> Path:
        """CRI does not tell a sandbox that was stopped from one that died."""
        return self._layout.pod(pod.uid) / f"stopped-{sandbox_id}"

    def _hosts_file(self, launch: Launch) -> Mount:
        pod, path = launch.pod, self._layout.pod(PodRef.of(launch.pod).uid) / "hosts"
        own = f"{_HOSTS}{launch.sandbox.ip}\t{configs.host_name(pod)}\n"
        lines = [Path("/etc/hosts").read_text() if pod["spec"].get("hostNetwork") else own]
        for alias in pod["spec"].get("hostAliases", ()):
            lines.append("\t".join([alias["ip"], *alias.get("hostnames", ())]) + "\n")
        path.write_text("".join(lines))
        path.chmod(0o644)
        return Mount(str(path), "/etc/hosts")

    def _keep(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _container(self, entry: Any) -> Container:
        status = (await self._cri.call("ContainerStatus", container_id=entry.id)).status
        return Container(
            id=entry.id,
            sandbox_id=entry.pod_sandbox_id,
            name=status.metadata.name,
            attempt=status.metadata.attempt,
            image=entry.annotations[IMAGE_NOTE],
            image_id=status.image_ref,
            state="created"
            if status.state == _CREATED
            else "running"
            if status.state == _RUNNING
            else "exited",
            started_at=status.started_at / 1e9,
            finished_at=status.finished_at / 1e9,
            exit_code=status.exit_code,
            reason=status.reason,
            message=status.message,
            back_off=float(entry.annotations[BACK_OFF_NOTE]),
        )

    async def _stop(self, pod: PodRef, container_id: str, kill_at: float) -> None:
        grace = min(math.ceil(kill_at - self._clock.now()), 2**31)
        try:
            await self._cri.call(
                "StopContainer", grace + 120, container_id=container_id, timeout=grace
            )
        except RpcError as error:
            _log.warning("could not stop a container of %s/%s: %s", pod.namespace, pod.name, error)
            await asyncio.sleep(_RELIST_SECONDS)
        self._kill_times.pop(container_id, None)
        self._changed(pod)

    async def _relist(self) -> None:
        before: set[tuple[PodRef, str, int]] = set()
        while True:
            with contextlib.suppress(RpcError):
                entries = [
                    *(await self._cri.call("ListPodSandbox")).items,
                    *(await self._cri.call("ListContainers")).containers,
                ]
                now = {(_owner(entry), entry.id, entry.state) for entry in entries}
                for pod, _, _ in sorted(now ^ before):
                    self._changed(pod)
                before = now
            await asyncio.sleep(_RELIST_SECONDS)


async def remove_sandbox(cri: Cri, sandbox_id: str) -> None:
    """Kills whatever still runs in it."""
    await cri.call("StopPodSandbox", pod_sandbox_id=sandbox_id)
    await cri.call("RemovePodSandbox", pod_sandbox_id=sandbox_id)


def _only(pod: PodRef) -> Object:
    return {"label_selector": {POD_LABELS[2]: pod.uid}}


def _owner(entry: Any) -> PodRef:
    return PodRef(*(entry.labels[label] for label in POD_LABELS))


@contextlib.contextmanager
def _failing_as(reason: str) -> Iterator[None]:
    try:
        yield
    except (RpcError, OSError, SetupError) as error:
        raise RuntimeFailure(reason, str(error)) from None
