"""The kubelet's runtime on containerd: it turns each of the kubelet's steps into CRI calls.

A new pod takes these:

    RunPodSandbox     makes the pod's namespaces, and has the CNI plugins give it an address
    PullImage         if the pull policy asks for it
    CreateContainer   prepares the root file system, with the mounts, limits and user
    StartContainer    runs the process

Containers outlive Kubeling, so this class keeps nothing that a restart would lose. Labels say which
pod a container belongs to, annotations hold its back-off and size, and `inspect` reads them back.
After `kill -9`, the next start finds the pods as they are, and restarts none.

The trap is `StopContainer`, which returns only when the container has ended, perhaps minutes later.
It runs in the background, so that the pod's worker stays free to shorten the grace period.

Upstream: `kubeGenericRuntimeManager`, in pkg/kubelet/kuberuntime.
Differs: does no planning, which is the kubelet's job here. It also prepares volumes and the pod's
cgroup, which other managers do there.
"""

import asyncio
import contextlib
import logging
import math
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from kubeling.clock import Clock
from kubeling.machinery.objects import Object, uid_of
from kubeling.machinery.release import Release
from kubeling.rules.usage import Statistics
from kubeling.runtime.containerd import configs, volumes
from kubeling.runtime.containerd.cgroups import Cgroups, Limits
from kubeling.runtime.containerd.command_checks import check_by_command
from kubeling.runtime.containerd.cri import LONGEST_WAIT, WAIT_SECONDS, Cri, failing_as
from kubeling.runtime.containerd.freezer import kept_running, was_paused
from kubeling.runtime.containerd.health import Health
from kubeling.runtime.containerd.host_resources import ContainerdHostResources
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.logs import LogFile
from kubeling.runtime.containerd.meter import Meter
from kubeling.runtime.containerd.pleg import Pleg
from kubeling.runtime.containerd.rootless.refusals import check_pod, explaining_pull
from kubeling.runtime.containerd.runs import Runs, only
from kubeling.runtime.containerd.settings import ContainerdConfiguration
from kubeling.runtime.containerd.source_filters import SourceFilters
from kubeling.runtime.host_resources import HostResources
from kubeling.runtime.image_names import full_name
from kubeling.runtime.mounts import remove_mounted
from kubeling.runtime.network_checks import check_over_network
from kubeling.runtime.protocol import (
    Check,
    CheckResult,
    Files,
    Launch,
    LogReader,
    Mount,
    PullCredential,
    RuntimeFailure,
    SandboxConfig,
)
from kubeling.runtime.state import Container, PodRef, PodState, Sandbox
from kubeling.transport.client import HttpClient
from kubeling.transport.rpc import RpcError

T = TypeVar("T")

_PULL_SECONDS = 3600
_RETRY_SECONDS = 0.5
_UNAVAILABLE = "RuntimeUnavailable"
_log = logging.getLogger(__name__)


class ContainerdRuntime:
    """A `Runtime`. That protocol says what each method is for."""

    name = "containerd"
    takes_time = True

    def __init__(
        self,
        layout: Layout,
        cri: Cri,
        clock: Clock,
        settings: ContainerdConfiguration,
        most_pids: int,
        release: Release,
    ) -> None:
        self._release = release
        self._layout = layout
        self._cri = cri
        self._clock = clock
        self._cgroups = Cgroups(layout.cgroups, most_pids)
        self._cgroup_thread = ThreadPoolExecutor(1, thread_name_prefix="kubeling-cgroups")
        self._health = Health(layout, cri)
        self._pleg = Pleg(layout, cri, settings)
        self._host_resources = ContainerdHostResources(
            layout, cri, self._cgroups, self._health, self._pleg
        )
        self.host_resources: HostResources | None = self._host_resources
        self._runs = Runs(layout, cri, self._pleg.full_disk.unrecorded_exits)
        self._meter = Meter(cri)
        self._http = HttpClient()
        self._source_filters = SourceFilters(layout, cri)
        self._tasks: set[asyncio.Task[None]] = set()
        self._kill_times: dict[str, float] = {}
        """By the ID of each container that is being stopped."""

    async def start(self, pods: Iterable[Object], changed: Callable[[PodRef], None]) -> None:
        self._changed = changed
        self._offered = await self._cri.call("Status")
        await self._source_filters.adopt()
        self._in_background(self._pleg.watch(changed))
        self._in_background(self._health.watch())

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._http.close()
        self._cgroup_thread.shutdown()

    def has_files(self, pod: Object) -> bool:
        return True

    def simulates(self, image: str) -> bool:
        return False

    async def inspect(self, pod: PodRef) -> PodState:
        with failing_as(_UNAVAILABLE):
            return await self._runs.inspect(pod)

    async def prepare_volume(self, pod: Object, volume: Object, files: Files | None) -> None:
        with failing_as("FailedMount"):
            check_pod(pod["spec"])
            folders = self._host_resources.folders
            await volumes.prepare_volume(self._layout, folders, pod, volume, files)

    async def run_sandbox(self, config: SandboxConfig) -> None:
        """Makes the pod's cgroup first, since the sandbox is started in it."""
        pod, ref = config.pod, PodRef.of(config.pod)
        if feature := next(configs.unsupported_features(pod["spec"], self._offered), None):
            message = f"Kubeling does not support {feature} with real containers"
            raise RuntimeFailure("CreatePodSandboxError", message)
        with failing_as("CreatePodSandboxError"):
            check_pod(pod["spec"])
            self._layout.logs(ref.uid).mkdir(parents=True, exist_ok=True)
            await self._change_cgroups(self._cgroups.limit_pod, pod)
            for_cri = self._sandbox_config(pod, config.attempt, config.host_name)
            for_cri["dns_config"] = config.resolver._asdict() if config.resolver else None
            for_cri["linux"]["sysctls"] = config.sysctls
            await self._cri.call("RunPodSandbox", config=for_cri, runtime_handler=config.handler)

    async def stop_sandbox(self, pod: PodRef, sandbox: Sandbox) -> None:
        with failing_as(_UNAVAILABLE):
            await self._cri.call("StopPodSandbox", pod_sandbox_id=sandbox.id)
            self._layout.pod(pod.uid).mkdir(parents=True, exist_ok=True)
            self._runs.stop_mark(pod, sandbox.id).touch()

    async def retire_pod(self, pod: PodRef) -> None:
        with failing_as("CleanUpError"):
            await remove_mounted(self._layout.pod_run(pod.uid))
            await remove_mounted(self._layout.pod(pod.uid) / "volumes")
            await self._change_cgroups(self._cgroups.remove_pod, pod.uid)

    async def remove_pod(self, pod: PodRef) -> None:
        with failing_as("CleanUpError"):
            for sandbox in (await self._cri.call("ListPodSandbox", filter=only(pod))).items:
                await remove_sandbox(self._cri, sandbox.id)
            await self.retire_pod(pod)
            await remove_mounted(self._layout.pod(pod.uid))
        self._runs.forget(pod)

    async def has_image(self, pod: Object, spec: Object) -> bool:
        with failing_as("ImageInspectError"):
            return await self._cri.image(spec["image"]) is not None

    async def pull_image(self, pod: Object, spec: Object, credential: PullCredential | None) -> int:
        name = spec["image"]
        request = {"image": {"image": name}, "auth": credential._asdict() if credential else None}
        with failing_as("ErrImagePull"), explaining_pull(name):
            pulled = await self._cri.call("PullImage", _PULL_SECONDS, **request)
            self._host_resources.mark_pulled(pulled.image_ref, full_name(name))
            image = await self._cri.image(name)
        return image.size if image else 0

    async def start_container(self, launch: Launch) -> None:
        """Creates and starts one run. A failure's reason tells the user which of the two failed."""
        layout, pod = self._layout, launch.pod
        with failing_as("CreateContainerError"):
            if (image := await self._cri.image(launch.spec["image"])) is None:
                raise RuntimeFailure("ErrImagePull", f"{launch.spec['image']} has been removed")
            self._host_resources.mark_used(image.id)
            with contextlib.suppress(OSError):  # a resize that cannot be made reports itself
                await self._change_cgroups(self._cgroups.limit_pod, pod)
            await self._source_filters.ensure(PodRef.of(pod), launch.sandbox.id)
            mounts = await self._mounts(launch)
            created = await self._cri.call(
                "CreateContainer",
                pod_sandbox_id=launch.sandbox.id,
                config=configs.container_config(layout, self._cgroups, launch, image, mounts),
                sandbox_config=self._sandbox_config(pod, launch.sandbox.attempt, launch.host_name),
            )
        with failing_as("RunContainerError"):
            await self._cri.call("StartContainer", container_id=created.container_id)

    async def stop_container(self, pod: PodRef, container: Container, kill_at: float) -> None:
        """A second call with an earlier `kill_at` runs beside the first, and kills sooner."""
        if kill_at < self._kill_times.get(container.id, math.inf):
            self._kill_times[container.id] = kill_at
            self._in_background(self._stop(pod, container.id, kill_at))

    async def remove_container(self, pod: PodRef, container: Container) -> None:
        with failing_as(_UNAVAILABLE):
            await self._cri.call("RemoveContainer", container_id=container.id)
            self._runs.remove_files(pod, container)
            await volumes.release_sub_paths(self._layout, pod, container)

    async def resize(self, pod: Object, sizes: Mapping[Container, Object]) -> None:
        with failing_as("ResizeError"):
            if self._cgroups.are_available:
                await self._change_limits(pod, sizes)
            for run, resources in sizes.items():
                self._runs.save_size(PodRef.of(pod), run, resources)

    async def _change_limits(self, pod: Object, sizes: Mapping[Container, Object]) -> None:
        """Lifts the pod's limits, changes those of its containers, and sets the pod's again.

        A memory limit below what is in use is refused first, since the kernel would kill to meet
        it.
        """
        cgroups, group = self._cgroups, self._cgroups.of_pod(pod)
        limits = {run: Limits.of_container(resources) for run, resources in sizes.items()}
        cgroups.check_room(group, Limits.of_pod(pod["spec"]), "pod")
        for run in sizes:
            cgroups.check_room(group / run.id, limits[run], f'container "{run.name}"')
        await self._change_cgroups(cgroups.lift_pod_limits, pod)
        for run in sizes:
            linux = configs.cri_resources(cgroups, pod, limits[run])
            await self._cri.call("UpdateContainerResources", container_id=run.id, linux=linux)
        await self._change_cgroups(cgroups.limit_pod, pod)

    async def _change_cgroups(self, change: Callable[[T], None], subject: T) -> None:
        """Makes one change at a time, and not on the event loop.

        The kernel has one lock for all cgroups. While a hundred containers start, a `mkdir` can
        wait a second for it, and every request to the API would wait too.
        """
        await asyncio.get_running_loop().run_in_executor(self._cgroup_thread, change, subject)

    async def check(self, check: Check) -> CheckResult:
        """Runs a probe or a hook, and allows for a backup that has paused the pod.

        A hook thaws the pod. A probe gives no result, so that no container is restarted for the
        pause.
        """
        if not check.purpose.endswith("Probe"):
            async with kept_running(self._layout, uid_of(check.pod)):
                return await self._check(check)
        is_paused = partial(was_paused, self._layout, uid_of(check.pod), self._clock.now())
        if not is_paused():
            result = await self._check(check)
            if result.passed or not is_paused():
                return result
        raise RuntimeFailure("Paused", "the pod is paused for a backup")

    async def _check(self, check: Check) -> CheckResult:
        if "exec" not in check.handler:
            return await check_over_network(self._http, check, self._release)
        result = await check_by_command(self._cri, check)
        if not result.passed and self._health.is_silent:  # what timed out is containerd
            raise RuntimeFailure(_UNAVAILABLE, self._health.fault)
        return result

    def implied_probe(self, pod: Object, container: str) -> Object | None:
        return None

    def open_log(self, pod: Object, container: Container, last: int | None = None) -> LogReader:
        return LogFile(self._runs.log(PodRef.of(pod), container.name, container.attempt), last).read

    async def measure(self, pods: Sequence[Object]) -> Statistics:
        """Without cgroups, containerd would give each container the figures of the user's login."""
        measurable = pods if self._cgroups.are_available else ()
        with failing_as("StatisticsError"):
            return await self._meter.measure(measurable, self._clock.now())

    async def stream_url(self, method: str, **fields: object) -> str:
        with failing_as("StreamError"):
            return str((await self._cri.call(method, **fields)).url)

    def _sandbox_config(self, pod: Object, attempt: int, host_name: str) -> Object:
        return configs.sandbox_config(self._layout, self._cgroups, pod, attempt, host_name)

    async def _mounts(self, launch: Launch) -> list[Mount]:
        """The container's volumes, with `/etc/hosts` and the file for its termination message.

        A volume that is mounted in the place of one of those two wins.
        """
        ref, spec = PodRef.of(launch.pod), launch.spec
        hosts = self._layout.pod(ref.uid) / "hosts"
        if not hosts.exists() or hosts.read_text() != launch.hosts:  # others may be reading it
            hosts.write_text(launch.hosts)
            hosts.chmod(0o644)
        message_file = self._runs.message_file(ref, spec["name"], launch.attempt)
        message_file.touch()
        message_file.chmod(0o666)
        own = [
            Mount(str(hosts), "/etc/hosts"),
            Mount(str(message_file), str(Path("/", spec["terminationMessagePath"]))),
        ]
        mounts = await volumes.mounts_for(self._layout, self._host_resources.folders, launch)
        return mounts + [each for each in own if all(m.target != each.target for m in mounts)]

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _stop(self, pod: PodRef, container_id: str, kill_at: float) -> None:
        """Wakes the pod afterwards. If the stop failed, its worker then asks again."""
        grace = min(math.ceil(kill_at - self._clock.now()), LONGEST_WAIT)
        request = {"container_id": container_id, "timeout": grace}
        try:
            async with kept_running(self._layout, pod.uid):
                await self._cri.call("StopContainer", grace + WAIT_SECONDS, **request)
        except RpcError as error:
            _log.warning("could not stop a container of %s/%s: %s", pod.namespace, pod.name, error)
            await asyncio.sleep(_RETRY_SECONDS)
        self._kill_times.pop(container_id, None)
        self._changed(pod)


async def remove_sandbox(cri: Cri, sandbox_id: str) -> None:
    """Removes a sandbox with its containers, and kills whatever still runs in it."""
    await cri.call("StopPodSandbox", pod_sandbox_id=sandbox_id)
    await cri.call("RemovePodSandbox", pod_sandbox_id=sandbox_id)
