"""Containers that are only records, for clusters that start in a moment and need no root.

A container starts at once, and does what its pod's annotations say (see `script.py`). No task
stands behind it. A run that is to crash after a minute carries that time and its exit code from the
start, and `inspect` compares the time with the clock. So the whole state is plain data, which a
fork can copy.

Upstream: none; kubemark's `HollowKubelet`, in pkg/kubemark, runs the real kubelet on a fake
runtime.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from ipaddress import ip_network
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from kubeling.clock import Clock
from kubeling.machinery.objects import Object, key_of, name_of
from kubeling.rules.pods import all_containers, is_finished, servers_of
from kubeling.rules.pretence import SimulatedServer
from kubeling.rules.usage import Statistics, Usage, total_usage
from kubeling.runtime.by_image import ByImage
from kubeling.runtime.creations import REFUSED, Creation, Creator
from kubeling.runtime.host_resources import HostResources
from kubeling.runtime.protocol import (
    Check,
    CheckResult,
    Files,
    Launch,
    LogLine,
    LogReader,
    PullCredential,
    RuntimeFailure,
    SandboxConfig,
)
from kubeling.runtime.script import Script
from kubeling.runtime.state import Container, PodRef, PodState, Sandbox, reported_runs
from kubeling.transport.client import Unreachable

_MOST_RELEASED = 1024


class Simulation(Struct):
    """All of the runtime's state. A running container already carries the end that it will have."""

    pods: dict[str, PodState] = {}
    addresses: set[str] = set()
    """The pod IPs that are in use."""
    released: dict[str, None] = {}
    """The last pod IPs to be given up. A stale endpoint may name one, and must not be called."""
    last_host: dict[str, int] = {}
    """By node, the place in its range of the address that was given last."""
    scripts: ByImage[dict[str, str]] = field(default_factory=ByImage)
    """By image, the annotations that hold where a pod has none."""
    images: set[str] = set()
    """Every image that a container has asked for so far."""
    creations: dict[str, Creation] = {}
    """By the ID of the run."""
    cpu_times: dict[str, tuple[float, int]] = {}
    """By the ID of each run that has been measured: when that was, and its nanoseconds then."""


class SimulatedRuntime:
    name = "simulated"
    takes_time = False
    host_resources: HostResources | None = None

    def __init__(self, clock: Clock, simulation: Simulation) -> None:
        self._clock = clock
        self._simulation = simulation
        self._pods = simulation.pods
        self.creator = Creator(simulation.creations)

    async def start(self, pods: Iterable[Object], changed: Callable[[PodRef], None]) -> None:
        """Pods outlive the process, as real ones would: they go on as their status left them."""
        for pod in pods:
            uid, ip = PodRef.of(pod).uid, pod["status"].get("podIP")
            if ip and uid not in self._pods:
                done = is_finished(pod)
                sandbox = Sandbox(_digest(uid, 0), 0, not done, ip, stopped=done)
                runs = (replace(run, sandbox_id=sandbox.id) for run in reported_runs(pod))
                resumed = (self._script(pod, r.name).resumed(r) if r.is_alive else r for r in runs)
                self._pods[uid] = PodState(sandbox, tuple(resumed))
                self._simulation.addresses.update(() if done else (ip,))

    def has_files(self, pod: Object) -> bool:
        return False

    def simulates(self, image: str) -> bool:
        return True

    async def inspect(self, pod: PodRef) -> PodState:
        if self._simulation.creations:
            for run in self._pods.get(pod.uid, PodState()).containers:
                await self.creator.create_if_due(
                    run, self._clock.now(), partial(self._fail, pod, run)
                )
        state, now = self._pods.get(pod.uid, PodState()), self._clock.now()
        if not any(map(_next_change, state.containers)):
            return state
        runs = tuple(_as_of(now, run) for run in state.containers)
        self._pods[pod.uid] = PodState(state.sandbox, runs)
        changes_at = min(filter(None, map(_next_change, runs)), default=None)
        return PodState(state.sandbox, runs, changes_at)

    async def prepare_volume(self, pod: Object, volume: Object, files: Files | None) -> None:
        """Every volume mounts."""

    async def run_sandbox(self, config: SandboxConfig) -> None:
        uid = PodRef.of(config.pod).uid
        ip = "" if config.pod["spec"].get("hostNetwork") else self._allocate(config.node)
        sandbox = Sandbox(_digest(uid, config.attempt), config.attempt, ready=True, ip=ip)
        self._pods[uid] = replace(self._pods.get(uid, PodState()), sandbox=sandbox)

    async def stop_sandbox(self, pod: PodRef, sandbox: Sandbox) -> None:
        self._simulation.addresses.discard(sandbox.ip)
        released = self._simulation.released
        released.pop(sandbox.ip, None)
        released[sandbox.ip] = None
        if len(released) > _MOST_RELEASED:
            del released[next(iter(released))]
        stopped = replace(sandbox, ready=False, stopped=True)
        self._pods[pod.uid] = replace(self._pods[pod.uid], sandbox=stopped)

    async def retire_pod(self, pod: PodRef) -> None:
        """It holds nothing."""

    async def remove_pod(self, pod: PodRef) -> None:
        for run in self._pods.pop(pod.uid, PodState()).containers:
            self.creator.forget(run)
            self._simulation.cpu_times.pop(run.id, None)

    async def has_image(self, pod: Object, spec: Object) -> bool:
        return self._script(pod, spec["name"]).pull_error() is None

    async def pull_image(self, pod: Object, spec: Object, credential: PullCredential | None) -> int:
        self._simulation.images.add(spec["image"])
        if (error := self._script(pod, spec["name"]).pull_error()) is not None:
            raise RuntimeFailure("ErrImagePull", error)
        return 0

    async def start_container(self, launch: Launch) -> None:
        uid, name, image = PodRef.of(launch.pod).uid, launch.spec["name"], launch.spec["image"]
        run = Container(
            id=_digest(uid, name, launch.attempt),
            sandbox_id=launch.sandbox.id,
            name=name,
            attempt=launch.attempt,
            image=image,
            image_id=_image_id(image),
            state="running",
            started_at=self._clock.now(),
            restart_delay=launch.restart_delay,
            resources=launch.spec["resources"],
        )
        self._simulation.images.add(image)
        run = self._start_run(launch, run)
        state = self._pods[uid]
        self._pods[uid] = PodState(state.sandbox, (*state.containers, run))

    async def stop_container(self, pod: PodRef, container: Container, kill_at: float) -> None:
        started_at = min(container.started_at, self._clock.now())  # it may still be starting
        self._replace_run(pod, container, self._ended(replace(container, started_at=started_at), 0))

    async def kill(self, pod: PodRef, runs: Sequence[Container]) -> None:
        """Ends the runs as SIGKILL would."""
        for run in runs:
            self._replace_run(pod, run, self._ended(run, 137))

    async def remove_container(self, pod: PodRef, container: Container) -> None:
        self.creator.forget(container)
        self._simulation.cpu_times.pop(container.id, None)
        self._replace_run(pod, container)

    async def resize(self, pod: Object, sizes: Mapping[Container, Object]) -> None:
        for run, resources in sizes.items():
            self._replace_run(PodRef.of(pod), run, replace(run, resources=resources))

    async def check(self, check: Check) -> CheckResult:
        run = check.container
        return self._script(check.pod, run.name).result(check.purpose, run, self._clock.now())

    def implied_probe(self, pod: Object, container: str) -> Object | None:
        return self._script(pod, container).implied_probe()

    def open_log(self, pod: Object, container: Container, last: int | None = None) -> LogReader:
        texts = self._script(pod, container.name).log().splitlines()
        if container.message.startswith(REFUSED):
            texts += container.message.splitlines()
        lines = [LogLine(container.started_at, f"{text}\n".encode()) for text in texts]
        batches = iter([lines])
        return lambda: next(batches, [])

    async def measure(self, pods: Sequence[Object]) -> Statistics:
        now, found = self._clock.now(), {}
        for pod in pods:
            runs = (await self.inspect(PodRef.of(pod))).containers
            running = (run for run in runs if run.state == "running")
            if usages := {run.name: self._usage(pod, run, now) for run in running}:
                found[key_of(pod)] = usages
        node = total_usage(usage for usages in found.values() for usage in usages.values())
        return Statistics(now, node, found)

    def _usage(self, pod: Object, run: Container, now: float) -> Usage:
        cpu_times = self._simulation.cpu_times
        usage = self._script(pod, run.name).usage(run, now, cpu_times.get(run.id))
        cpu_times[run.id] = now, usage.cpu_nanoseconds
        return usage

    async def stream_url(self, method: str, **fields: object) -> str:
        message = "a simulated pod has no processes or ports; for real ones, start a cluster with"
        raise RuntimeFailure("Simulated", f"{message} `kubeling up --runtime containerd`")

    def reach(self, host: str, port: int) -> tuple[str, int]:
        """Where to connect for a port at an address. A simulated pod's is not on any network."""
        if host in self._simulation.addresses:
            why = "the pod is simulated; to run a program in it, map its image to a command"
            raise Unreachable(f"nothing listens on {host}:{port}: {why}")
        if host in self._simulation.released:
            raise Unreachable(f"nothing listens on {host}:{port}: the pod has stopped")
        return host, port

    def server(self, pod: Object, port: int) -> SimulatedServer | None:
        """What stands behind a port of a simulated pod. None while no such container runs."""
        state, now = self._pods.get(PodRef.of(pod).uid, PodState()), self._clock.now()
        runs = filter(None, (state.latest(each["name"]) for each in servers_of(pod, port)))
        running = (run for run in runs if _as_of(now, run).state == "running")
        verdicts = [self._script(pod, run.name).webhook() for run in running]
        if not verdicts:
            return None
        scripted = next((each for each in verdicts if each[0]), ("", ""))
        return SimulatedServer(f"{pod['status']['podIP']}:{port}", *scripted)

    def drop_connections(self, node: str) -> None:
        """Cuts the connections of a node that has failed. A simulated pod has none."""

    def servers_on(self, node: str) -> set[str]:
        """Each `host:port` at which a process of the node may listen."""
        return set()

    def keys_without_match(self, pods: Iterable[Object]) -> list[str]:
        """The scripts and commands whose image no container has had, here or in these pods.

        Such a key is probably a typo.
        """
        waiting = (each["image"] for pod in pods for each in all_containers(pod["spec"]))
        images = self._simulation.images.union(waiting)
        return [
            f"{what} {key!r}"
            for what, by_image in self._image_settings().items()
            for key in by_image.keys_without_match(images)
        ]

    async def close(self) -> None:
        """It holds nothing."""

    def _image_settings(self) -> dict[str, ByImage[Any]]:
        return {"script": self._simulation.scripts}

    def _start_run(self, launch: Launch, run: Container) -> Container:
        script = self._script(launch.pod, run.name)
        run = script.begun(run)
        if manifest := script.creates():
            self.creator.expect(run, Creation(launch.pod, manifest))
        return run

    def _fail(self, pod: PodRef, run: Container, message: str) -> None:
        """Ends the run as a program that gives up would, unless it was stopped meanwhile."""
        if run in self._pods.get(pod.uid, PodState()).containers:
            self._replace_run(pod, run, replace(self._ended(run, 1), message=message))

    def _ended(self, run: Container, code: int) -> Container:
        reason = "Error" if code else "Completed"
        now = self._clock.now()
        return replace(run, state="exited", finished_at=now, exit_code=code, reason=reason)

    def _script(self, pod: Object, container: str) -> Script:
        return Script(pod, container, self._simulation.scripts)

    def _replace_run(self, pod: PodRef, old: Container, *new: Container) -> None:
        """With no new run, the old one is only removed."""
        state = self._pods[pod.uid]
        others = (run for run in state.containers if run.id != old.id)
        self._pods[pod.uid] = PodState(state.sandbox, (*others, *new))

    def _allocate(self, node: Object) -> str:
        """Goes round the node's range, so that an address is not given again at once."""
        simulation = self._simulation
        network = _network(node["spec"].get("podCIDR", "0.0.0.0/32"))
        size = network.num_addresses - 3  # less its own address, the gateway and the broadcast
        last = simulation.last_host.get(name_of(node), -1)
        for step in range(1, size + 1):
            host = (last + step) % size
            if (ip := str(network[host + 2])) not in simulation.addresses:
                simulation.last_host[name_of(node)] = host
                simulation.addresses.add(ip)
                return ip
        raise RuntimeFailure("CreatePodSandboxError", f"{name_of(node)} has no pod address left")


_network = lru_cache(maxsize=8192)(ip_network)


def _next_change(run: Container) -> float:
    """When the run will start or end by itself. Zero is never."""
    if run.state == "starting":
        return run.started_at
    return run.finished_at if run.is_alive else 0


def _as_of(now: float, run: Container) -> Container:
    while 0 < _next_change(run) <= now:
        run = replace(run, state="running" if run.state == "starting" else "exited")
    return run


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@lru_cache(maxsize=256)
def _image_id(image: str) -> str:
    return f"sha256:{_digest(image)}"
