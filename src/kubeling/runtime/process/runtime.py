"""Runs the containers of some images as local processes, and leaves the rest to the simulation.

The simulation keeps the records of all containers. For one with a command, a process decides when
the run ends, and answers its network probes.

The trap is that a process lives in real time, while the cluster's clock may jump. Three probes
could fail in the instant before a server has bound its port. So a probe first waits until the
process listens, for up to 15 real seconds from its start.

Upstream: none; the nearest is `kubeGenericRuntimeManager`, in pkg/kubelet/kuberuntime.
"""

import asyncio
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kubeling.clock import Clock
from kubeling.machinery.objects import Object
from kubeling.machinery.release import Release
from kubeling.rules.pods import all_containers, node_of
from kubeling.runtime.by_image import ByImage
from kubeling.runtime.network_checks import check_over_network
from kubeling.runtime.process.api_relay import ApiRelay
from kubeling.runtime.process.folders import ApiAddress, Folders, write_pods_kubeconfig
from kubeling.runtime.process.ports import LOOPBACK, NETWORK_CHECKS
from kubeling.runtime.process.process import Notice, Process, Surroundings
from kubeling.runtime.process.settings import LocalCommands
from kubeling.runtime.protocol import Check, CheckResult, Files, Launch, LogReader, RuntimeFailure
from kubeling.runtime.simulated import SimulatedRuntime, Simulation
from kubeling.runtime.state import Container, PodRef, PodState
from kubeling.transport.client import HttpClient, Unreachable

_KILLED = 137


@dataclass
class LocalPod:
    """What it takes to start a pod's processes anew, as a fork must."""

    volumes: dict[str, tuple[Object, Files | None]] = field(default_factory=dict)
    launches: dict[str, Launch] = field(default_factory=dict)
    """By the container's name."""
    listeners: set[tuple[str, int | str]] = field(default_factory=set)
    """The IDs of runs, each with a port on which it has come to listen."""


class ProcessRuntime(SimulatedRuntime):
    def __init__(
        self,
        clock: Clock,
        simulation: Simulation,
        local_pods: dict[str, LocalPod],
        commands: LocalCommands,
        api: ApiAddress,
        failed_nodes: Collection[str],
        release: Release,
        tell: Callable[[Notice], None],
    ) -> None:
        super().__init__(clock, simulation)
        self._local_pods = local_pods
        self._commands = ByImage(commands.images)
        self._api = api
        self._release = release
        self._tell = tell
        self._failed_nodes = failed_nodes
        self._relays: dict[str, ApiRelay] = {}
        self._processes: dict[str, Process] = {}
        self._folders, self._http = Folders(), HttpClient()
        self._working_folder = Path(commands.working_dir).absolute()
        self._resuming: asyncio.Task[None] | None = None

    async def start(self, pods: Iterable[Object], changed: Callable[[PodRef], None]) -> None:
        is_first_start = self._resuming is None
        self._changed, pods = changed, list(pods)
        await super().start(pods, changed)
        for pod in filter(self.has_files, pods):
            self._resume(pod)
        if not is_first_start:
            return
        # They may need the API first, so it is `settle` that waits for them, and not the start.
        self._clock.activity.begin()
        self._resuming = asyncio.create_task(self._listen_as_before())
        self._resuming.add_done_callback(lambda _: self._clock.activity.end())

    async def close(self) -> None:
        await asyncio.gather(*(process.child.kill() for process in self._processes.values()))
        if self._resuming:
            await self._resuming
        for relay in self._relays.values():
            await relay.close()
        await self._http.close()
        self._folders.remove()

    def has_files(self, pod: Object) -> bool:
        return any(self._command(each["image"]) for each in all_containers(pod["spec"]))

    def simulates(self, image: str) -> bool:
        return not self._command(image)

    async def prepare_volume(self, pod: Object, volume: Object, files: Files | None) -> None:
        if self.has_files(pod):
            self._local(pod).volumes[volume["name"]] = volume, files
            self._folders.fill_volume(pod, volume, files)

    async def inspect(self, pod: PodRef) -> PodState:
        deadlines = []
        for run, process in self._running(pod.uid):
            if process.child.kill_at <= self._clock.now():
                await process.child.kill()
            if process.child.exit_code.done():
                self._replace_run(pod, run, self._ended(run, process.child.exit_code.result()))
            elif process.child.kill_at < math.inf:
                deadlines.append(process.child.kill_at)
        state = await super().inspect(pod)
        changes_at = min(filter(None, (state.changes_at, *deadlines)), default=None)
        return replace(state, changes_at=changes_at) if deadlines else state

    async def stop_container(self, pod: PodRef, container: Container, kill_at: float) -> None:
        if process := self._processes.get(container.id):
            process.child.terminate(kill_at)
        else:
            await super().stop_container(pod, container, kill_at)

    async def kill(self, pod: PodRef, runs: Sequence[Container]) -> None:
        await super().kill(pod, [run for run in runs if run.id not in self._processes])
        processes = filter(None, (self._processes.get(run.id) for run in runs))
        await asyncio.gather(*(process.child.kill() for process in processes))
        await self.inspect(pod)  # notes when they ended

    async def remove_container(self, pod: PodRef, container: Container) -> None:
        await self._discard(container)
        await super().remove_container(pod, container)

    async def retire_pod(self, pod: PodRef) -> None:
        if self._local_pods.pop(pod.uid, None):
            self._folders.remove_pod(pod)

    async def remove_pod(self, pod: PodRef) -> None:
        for run in self._pods.get(pod.uid, PodState()).containers:
            await self._discard(run)
        await self.retire_pod(pod)
        await super().remove_pod(pod)

    async def check(self, check: Check) -> CheckResult:
        """An `exec` was written for the image, not for this machine, so it is only simulated."""
        kind = next((kind for kind in NETWORK_CHECKS if kind in check.handler), None)
        if kind is None or (process := self._processes.get(check.container.id)) is None:
            return await super().check(check)
        action = check.handler[kind]
        if process.stand_ins.local(wanted := action["port"]) is None and isinstance(wanted, str):
            raise RuntimeFailure("ProbeError", f"the container declares no port {wanted}")
        listeners, listener = self._local(check.pod).listeners, (check.container.id, wanted)
        if listener not in listeners and await process.await_listener(wanted):
            listeners.add(listener)
        own = process.own_port(wanted)
        if (port := own or process.stand_ins.local(wanted)) is None:
            return CheckResult(False, f"the process does not listen on port {wanted}")
        handler = {kind: action | {"host": LOOPBACK, "port": port}}
        result = await check_over_network(
            self._http, check._replace(handler=handler), self._release
        )
        if result.passed or own:
            return result
        why = f"the process has neither port {wanted} to itself, nor {port}, which stands for it"
        return CheckResult(False, f"{result.output}; {why}")

    def open_log(self, pod: Object, container: Container, last: int | None = None) -> LogReader:
        process = self._processes.get(container.id)
        return process.child.open_log() if process else super().open_log(pod, container, last)

    def reach(self, host: str, port: int) -> tuple[str, int]:
        for uid in self._local_pods:
            sandbox = self._pods.get(uid, PodState()).sandbox
            if sandbox is None or sandbox.ip != host:
                continue
            processes = [process for _, process in self._running(uid)]
            if processes and (node := processes[0].node) in self._failed_nodes:
                raise Unreachable(f'no route to {host}: node "{node}" is cut off')
            own = (process.own_port(port) for process in processes)
            stand_ins = (process.stand_ins.local(port) for process in processes)
            if local := next(filter(None, chain(own, stand_ins)), None):
                return LOOPBACK, local
            if processes:
                raise Unreachable(
                    f"nothing listens on {host}:{port}: no local process has that port"
                )
        return super().reach(host, port)

    def drop_connections(self, node: str) -> None:
        if relay := self._relays.get(node):
            relay.drop_connections()

    def servers_on(self, node: str) -> set[str]:
        processes = (each for each in self._processes.values() if each.node == node)
        return {f"{LOOPBACK}:{port}" for process in processes for port in process.local_ports()}

    def _image_settings(self) -> dict[str, ByImage[Any]]:
        return super()._image_settings() | {"commands": self._commands}

    def _start_run(self, launch: Launch, run: Container) -> Container:
        if not self._command(run.image):
            return super()._start_run(launch, run)
        self._spawn(launch, run)
        self._local(launch.pod).launches[run.name] = launch
        return run

    def _resume(self, pod: Object) -> None:
        """A fork starts each process again. After a restart, the kubelet learns of its end."""
        ref, local = PodRef.of(pod), self._local(pod)
        for volume, files in local.volumes.values():
            self._folders.fill_volume(pod, volume, files)
        for run in self._pods.get(ref.uid, PodState()).containers:
            if run.id in self._processes:
                continue
            if run.is_alive and run.name in local.launches:
                self._spawn(local.launches[run.name], run)
            elif run.is_alive and self._command(run.image):
                self._replace_run(ref, run, self._ended(run, _KILLED))

    async def _listen_as_before(self) -> None:
        for run_id, port in [each for pod in self._local_pods.values() for each in pod.listeners]:
            if process := self._processes.get(run_id):
                await process.await_listener(port)

    def _spawn(self, launch: Launch, run: Container) -> None:
        ref = PodRef.of(launch.pod)
        try:
            api_port = self._relay(node_of(launch.pod)).port
            api = self._api._replace(url=f"https://{LOOPBACK}:{api_port}")
            root = self._folders.make_root(launch)
            around = Surroundings(
                root,
                write_pods_kubeconfig(root, ref.namespace, api),
                api_port,
                self._working_folder,
                self._clock.now,
                self._tell,
                partial(self._port_in_pod, ref.uid),
            )
            process = self._processes[run.id] = Process(self._command(run.image), launch, around)
        except (OSError, ValueError) as error:
            raise RuntimeFailure("RunContainerError", f"cannot run {run.image}: {error}") from None
        process.child.exit_code.add_done_callback(lambda _: self._changed(ref))

    def _relay(self, node: str) -> ApiRelay:
        if node not in self._relays:
            self._relays[node] = ApiRelay(self._api.url, lambda: node in self._failed_nodes)
        return self._relays[node]

    def _port_in_pod(self, uid: str, port: int) -> int:
        bound = (process.bound.given for _, process in self._running(uid))
        return next((given[port] for given in bound if port in given), port)

    async def _discard(self, run: Container) -> None:
        if process := self._processes.get(run.id):
            await process.child.kill()
            del self._processes[run.id]

    def _running(self, uid: str) -> list[tuple[Container, Process]]:
        runs = (run for run in self._pods.get(uid, PodState()).containers if run.is_alive)
        return [(run, self._processes[run.id]) for run in runs if run.id in self._processes]

    def _command(self, image: str) -> tuple[str, ...]:
        return self._commands.get(image) or ()

    def _local(self, pod: Object) -> LocalPod:
        return self._local_pods.setdefault(PodRef.of(pod).uid, LocalPod())
