"""Containers that are only records. They start at once, and end when their pod's script says so."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from ipaddress import ip_network

from kubeling.clock import Clock
from kubeling.model.objects import Object, annotations_of, controller_of, key_of, name_of, text_at
from kubeling.model.pods import is_finished, is_sidecar
from kubeling.model.quantity import parse_quantity
from kubeling.model.times import parse_duration
from kubeling.model.usage import Statistics, Usage, total_usage
from kubeling.runtime.protocol import Files, Launch, LogLine, LogReader, RuntimeFailure
from kubeling.runtime.state import Container, PodRef, PodState, Sandbox, reported_runs

RUN_FOR, EXIT_CODE, LOG = "kubeling.io/run-for", "kubeling.io/exit-code", "kubeling.io/log"
CPU, MEMORY = "kubeling.io/cpu", "kubeling.io/memory"


@dataclass
class Simulation:
    """All of the runtime's state. A running container already carries the end that it will have."""

    pods: dict[str, PodState] = field(default_factory=dict)
    addresses: set[str] = field(default_factory=set)
    last_host: dict[str, int] = field(default_factory=dict)


class SimulatedRuntime:
    name = "simulated"
    takes_time = has_files = False

    def __init__(self, clock: Clock, simulation: Simulation) -> None:
        self._clock = clock
        self._simulation = simulation
        self._pods = simulation.pods

    async def start(self, pods: Iterable[Object], changed: Callable[[PodRef], None]) -> None:
        """Pods outlive the process, as real ones would: they go on as their status left them."""
        for pod in pods:
            uid, ip = PodRef.of(pod).uid, pod["status"].get("podIP")
            if ip and uid not in self._pods:
                done = is_finished(pod)
                sandbox = Sandbox(_digest(uid, 0), 0, not done, ip, stopped=done)
                runs = (replace(run, sandbox_id=sandbox.id) for run in reported_runs(pod))
                resumed = (_scripted(pod, run) if run.state == "running" else run for run in runs)
                self._pods[uid] = PodState(sandbox, tuple(resumed))
                self._simulation.addresses.update(() if done else (ip,))

    async def inspect(self, pod: PodRef) -> PodState:
        state, now = self._pods.get(pod.uid, PodState()), self._clock.now()
        ends = [run.finished_at for run in state.containers if run.state == "running"]
        if not any(ends):
            return state
        runs = tuple(
            replace(run, state="exited") if 0 < run.finished_at <= now else run
            for run in state.containers
        )
        self._pods[pod.uid] = PodState(state.sandbox, runs)
        return PodState(state.sandbox, runs, min((end for end in ends if end > now), default=None))

    async def prepare_volume(self, pod: Object, volume: Object, files: Files | None) -> None:
        """Every volume mounts."""

    async def run_sandbox(self, pod: Object, node: Object, attempt: int) -> None:
        uid = PodRef.of(pod).uid
        ip = "" if pod["spec"].get("hostNetwork") else self._allocate(node)
        sandbox = Sandbox(_digest(uid, attempt), attempt, ready=True, ip=ip)
        self._pods[uid] = replace(self._pods.get(uid, PodState()), sandbox=sandbox)

    async def stop_sandbox(self, pod: PodRef, sandbox: Sandbox) -> None:
        self._simulation.addresses.discard(sandbox.ip)
        stopped = replace(sandbox, ready=False, stopped=True)
        self._pods[pod.uid] = replace(self._pods[pod.uid], sandbox=stopped)

    async def remove_pod(self, pod: PodRef) -> None:
        self._pods.pop(pod.uid, None)

    async def has_image(self, image: str) -> bool:
        return True

    async def pull_image(self, image: str) -> None:
        """Every image exists."""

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
            back_off=launch.back_off,
        )
        state = self._pods[uid]
        self._pods[uid] = PodState(state.sandbox, (*state.containers, _scripted(launch.pod, run)))

    async def stop_container(self, pod: PodRef, container: Container, kill_at: float) -> None:
        ended = replace(
            container,
            state="exited",
            finished_at=self._clock.now(),
            exit_code=0,
            reason="Completed",
        )
        self._swap(pod, container, ended)

    async def remove_container(self, pod: PodRef, container: Container) -> None:
        self._swap(pod, container)

    def open_log(self, pod: Object, container: Container) -> LogReader:
        text = _script_value(pod, LOG, container.name) or ""
        lines = [LogLine(container.started_at, f"{line}\n".encode()) for line in text.splitlines()]
        batches = iter([lines])
        return lambda: next(batches, [])

    async def measure(self, pods: Sequence[Object]) -> Statistics:
        now, found = self._clock.now(), {}
        for pod in pods:
            runs = (await self.inspect(PodRef.of(pod))).containers
            if usages := {r.name: _usage(pod, r, now) for r in runs if r.state == "running"}:
                found[key_of(pod)] = usages
        node = total_usage(usage for usages in found.values() for usage in usages.values())
        return Statistics(now, node, found)

    async def stream_url(self, method: str, **fields: object) -> str:
        message = "a simulated pod has no processes or ports; for real ones, start a cluster with"
        raise RuntimeFailure("Simulated", f"{message} `kubeling up --runtime containerd`")

    def _swap(self, pod: PodRef, old: Container, *new: Container) -> None:
        state = self._pods[pod.uid]
        others = (run for run in state.containers if run.id != old.id)
        self._pods[pod.uid] = PodState(state.sandbox, (*others, *new))

    def _allocate(self, node: Object) -> str:
        """Goes round the node's range, so that an address is not given again at once."""
        network, simulation = _network(node["spec"].get("podCIDR", "0.0.0.0/32")), self._simulation
        size, last = network.num_addresses - 3, simulation.last_host.get(name_of(node), -1)
        for step in range(1, size + 1):
            host = (last + step) % size
            if (ip := str(network[host + 2])) not in simulation.addresses:
                simulation.last_host[name_of(node)] = host
                simulation.addresses.add(ip)
                return ip
        raise RuntimeFailure("CreatePodSandboxError", f"{name_of(node)} has no pod address left")


_network = lru_cache(maxsize=8192)(ip_network)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@lru_cache(maxsize=256)
def _image_id(image: str) -> str:
    return f"sha256:{_digest(image)}"


def _script_value(pod: Object, key: str, container: str) -> str | None:
    """`KEY.CONTAINER` speaks of one container, and `KEY` of all but the init containers."""
    notes = annotations_of(pod)
    is_main = any(each["name"] == container for each in pod["spec"]["containers"])
    return notes.get(f"{key}.{container}", notes.get(key) if is_main else None)


def _usage(pod: Object, run: Container, now: float) -> Usage:
    """The annotations are read each time, so that editing them changes the load."""
    try:
        cpu, memory = (
            parse_quantity(_script_value(pod, k, run.name) or "0") for k in (CPU, MEMORY)
        )
    except ValueError:
        return Usage()
    nano_cores = max(0, cpu.nanos)
    return Usage(nano_cores, max(0, memory.value), nano_cores * int(now - run.started_at))


def _scripted(pod: Object, run: Container) -> Container:
    run_for, code = (_script_value(pod, key, run.name) for key in (RUN_FOR, EXIT_CODE))
    if run_for is None and code is None and not _ends_by_nature(pod, run.name):
        return run
    try:
        seconds, exit_code = parse_duration(run_for or "0"), int(code or 0)
        if not (0 <= seconds < 1e10 and 0 <= exit_code <= 255):
            raise ValueError
    except ValueError:
        message = f"{RUN_FOR} must be a duration such as 90s, and {EXIT_CODE} from 0 to 255"
        raise RuntimeFailure("CreateContainerConfigError", message) from None
    reason = "Error" if exit_code else "Completed"
    return replace(run, finished_at=run.started_at + seconds, exit_code=exit_code, reason=reason)


def _ends_by_nature(pod: Object, container: str) -> bool:
    for init in pod["spec"].get("initContainers", ()):
        if init["name"] == container:
            return not is_sidecar(init)
    return text_at(controller_of(pod), "kind") == "Job"
