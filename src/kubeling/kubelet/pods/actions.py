"""Carries out the actions of a pod's plan, and notes those that fail as setbacks."""

from collections.abc import Sequence

from msgspec.structs import replace

from kubeling.clock.backoff import backoff_seconds
from kubeling.kubelet.containers.hooks import Hook
from kubeling.kubelet.containers.images import image_is_here
from kubeling.kubelet.containers.launching import launch_of, site_of
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.sync.plan import (
    PRE_STOP,
    Action,
    Remove,
    Resize,
    RunSandbox,
    Start,
    Stop,
    StopSandbox,
)
from kubeling.kubelet.sync.planning import FIRST_BACK_OFF, LONGEST_BACK_OFF, SHORTEST_GRACE
from kubeling.kubelet.sync.worker_state import RESIZE, SANDBOX, Backoff, Termination, WorkerState
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import EMPTY, Object
from kubeling.rules.pods import all_containers
from kubeling.runtime.protocol import Runtime, RuntimeFailure, misconfigured
from kubeling.runtime.state import PodRef, PodState

_ABOUT_IMAGES = ("ErrImagePull", "ErrImageNeverPull", "InvalidImageName")


async def tear_down(runtime: Runtime, ref: PodRef, action: Action) -> None:
    """The actions that need no pod object."""
    match action:
        case Stop(container, kill_at):
            await runtime.stop_container(ref, container, kill_at)
        case StopSandbox(sandbox):
            await runtime.stop_sandbox(ref, sandbox)
        case Remove(container):
            await runtime.remove_container(ref, container)


class Actor:
    def __init__(self, kit: Dependencies, pod: Object, node: Object, notes: WorkerState) -> None:
        self._kit = kit
        self._pod = pod
        self._node = node
        self._notes = notes
        self._deadlines: list[float] = []

    async def act(self, actions: Sequence[Action], state: PodState) -> list[float]:
        """Returns the times at which those that are under way need looking at again."""
        pulling = False
        for action in actions:
            match action:
                case RunSandbox() | Start() if self._notes.placed is None:
                    pass
                case RunSandbox(attempt):
                    await self._run_sandbox(attempt)
                case Start():
                    # Containers start in their order, so a pull holds up those that follow.
                    pulling = pulling or not await self._start(action, state)
                case Stop():
                    await self._stop(action)
                case Resize():
                    await self._resize(action)
                case _:
                    await tear_down(self._kit.runtime, PodRef.of(self._pod), action)
        return self._deadlines

    async def _run_sandbox(self, attempt: int) -> None:
        kit, pod = self._kit, self._pod
        if attempt and SANDBOX not in self._notes.setbacks:
            message = "Pod sandbox changed, it will be killed and re-created."
            kit.tell(pod, SANDBOX, "SandboxChanged", message)
        try:
            await kit.runtime.run_sandbox(await site_of(kit, pod, self._node, attempt))
        except RuntimeFailure as failure:
            message = f"Failed to create pod sandbox: {failure}"
            kit.warn(pod, SANDBOX, "FailedCreatePodSandBox", message)
            self._note(SANDBOX, failure)
        else:
            self._notes.setbacks.pop(SANDBOX, None)

    async def _start(self, start: Start, state: PodState) -> bool:
        """False while the outcome is still to come."""
        kit, pod, name = self._kit, self._pod, start.spec["name"]
        try:
            if not await image_is_here(kit, pod, start.spec):
                return False
            launch = await launch_of(kit, pod, self._node, start, state)
            await kit.runtime.start_container(replace(launch, placed=self._notes.placed or EMPTY))
        except (RuntimeFailure, ApiError) as error:
            failure = error if isinstance(error, RuntimeFailure) else misconfigured(str(error))
            why = failure.reason if failure.reason in _ABOUT_IMAGES else failure
            kit.warn(pod, name, "Failed", f"Error: {why}")
            self._note(name, failure, start.spec["image"])
        else:
            self._notes.setbacks.pop(name, None)
            kit.tell(pod, name, "Created", f"Created container: {name}")
            kit.tell(pod, name, "Started", f"Started container {name}")
        return True

    async def _stop(self, stop: Stop) -> None:
        """The preStop hook, then the signal, and at the end of the grace period the kill."""
        kit, pod, run, stops = self._kit, self._pod, stop.container, self._notes.stops
        if (stopping := stops.get(run.id)) is None:
            kit.tell(pod, run.name, "Killing", stop.why or f"Stopping container {run.name}")
            stopping = Termination(kit.now(), stop.kill_at, stop.again)
        stopping = stops[run.id] = stopping._replace(kill_at=min(stopping.kill_at, stop.kill_at))
        if not stopping.signalled and run.state == "running":
            spec = next((c for c in all_containers(pod["spec"]) if c["name"] == run.name), EMPTY)
            hook = Hook(pod, spec, run, PRE_STOP)
            passed, recheck_at = await hook.progress(kit, stopping.begun_at, stopping.kill_at)
            if passed is None:
                self._deadlines.append(recheck_at)
                return
        stops[run.id] = stopping._replace(signalled=True)
        kill_at = max(stopping.kill_at, kit.now() + SHORTEST_GRACE)
        await kit.runtime.stop_container(PodRef.of(pod), run, kill_at)

    async def _resize(self, resize: Resize) -> None:
        try:
            await self._kit.runtime.resize(self._pod, resize.sizes)
        except RuntimeFailure as failure:
            self._kit.warn(self._pod, "", "ResizeError", f"Pod resize error: {failure}")
            self._note(RESIZE, failure)
        else:
            self._notes.setbacks.pop(RESIZE, None)

    def _note(self, name: str, failure: RuntimeFailure, image: str = "") -> None:
        """Only pulls back off further and further. Anything else may be put right at any moment."""
        reason, message, failures = failure.reason, str(failure), 1
        before = self._notes.setbacks.get(name)
        if reason == "ErrImagePull" and before and before.image == image:
            reason, failures = "ImagePullBackOff", before.failures + 1
            message = f'Back-off pulling image "{image}": ErrImagePull: {message}'
            self._kit.tell(self._pod, name, "BackOff", f'Back-off pulling image "{image}"')
            self._kit.warn(self._pod, name, "Failed", f"Error: {reason}")
        retry_at = self._kit.now() + backoff_seconds(failures, FIRST_BACK_OFF, LONGEST_BACK_OFF)
        self._notes.setbacks[name] = Backoff(reason, message, retry_at, failures, image)
