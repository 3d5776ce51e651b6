"""Carries out the actions of a pod's plan. This is where the kubelet starts and stops containers.

To start a container is to make sure of its image, look up its environment and mounts, and hand all
that to the runtime. To stop one is to run its preStop hook, send SIGTERM, and have it killed when
the grace period ends.

No action waits for a pull, a hook or an exit, since a pod that is deleted in mid-pull must go at
once. It begins the work and returns. The planner asks for the same action at each sync until it has
taken effect, so every action must be safe to repeat.

A start or a resize that fails becomes a `Backoff` in the worker's state. The planner reads there
when to try again, and the status what to show, such as `ImagePullBackOff`.

Upstream: `kubeGenericRuntimeManager.SyncPod`, `startContainer` and `killContainer`, in
pkg/kubelet/kuberuntime.
Differs: a failed pull shows `ErrImagePull` until the second try, and `ImagePullBackOff` after that.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from kubeling.clock.backoff import backoff_seconds
from kubeling.kubelet.containers.hooks import Hook
from kubeling.kubelet.containers.images import ensure_image
from kubeling.kubelet.containers.launching import launch_of, sandbox_config_of
from kubeling.kubelet.shared.container_specs import PRE_STOP, container_spec
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.sync.plan import Action, Remove, Resize, RunSandbox, Start, Stop, StopSandbox
from kubeling.kubelet.sync.planning import FIRST_BACKOFF, LONGEST_BACKOFF, SHORTEST_GRACE
from kubeling.kubelet.sync.worker_state import RESIZE, SANDBOX, Backoff, Termination, WorkerState
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import EMPTY, Object
from kubeling.runtime.protocol import Runtime, RuntimeFailure, misconfigured
from kubeling.runtime.state import PodRef, PodState

_ABOUT_IMAGES = ("ErrImagePull", "ErrImageNeverPull", "InvalidImageName")


async def tear_down(runtime: Runtime, ref: PodRef, action: Action) -> None:
    """Carries out an action without the pod's spec, which an orphan lacks. So it runs no hook."""
    match action:
        case Stop(container, kill_at):
            await runtime.stop_container(ref, container, kill_at)
        case StopSandbox(sandbox):
            await runtime.stop_sandbox(ref, sandbox)
        case Remove(container):
            await runtime.remove_container(ref, container)


class ActionRunner:
    def __init__(self, deps: Dependencies, pod: Object, node: Object, state: WorkerState) -> None:
        self._deps = deps
        self._pod = pod
        self._node = node
        self._worker_state = state
        self._deadlines: list[float] = []

    async def run(self, actions: Sequence[Action], state: PodState) -> list[float]:
        """Returns the times at which the actions that are still under way need another sync."""
        is_pulling = False
        for action in actions:
            match action:
                case RunSandbox() | Start() if self._worker_state.mounted is None:
                    pass  # the volume manager wakes the pod when its volumes are there
                case Start() if is_pulling:
                    pass  # containers start in their order, so a pull holds up those that follow
                case RunSandbox(attempt):
                    await self._run_sandbox(attempt)
                case Start():
                    is_pulling = not await self._start(action, state)
                case Stop():
                    await self._stop(action)
                case Resize():
                    await self._resize(action)
                case _:
                    await tear_down(self._deps.runtime, PodRef.of(self._pod), action)
        return self._deadlines

    async def _run_sandbox(self, attempt: int) -> None:
        deps, pod = self._deps, self._pod
        if attempt and SANDBOX not in self._worker_state.backoffs:
            message = "Pod sandbox changed, it will be killed and re-created."
            deps.event(pod, SANDBOX, "SandboxChanged", message)
        try:
            await deps.runtime.run_sandbox(await sandbox_config_of(deps, pod, self._node, attempt))
        except RuntimeFailure as failure:
            message = f"Failed to create pod sandbox: {failure}"
            deps.warn(pod, SANDBOX, "FailedCreatePodSandBox", message)
            self._back_off(SANDBOX, failure)
        else:
            self._worker_state.backoffs.pop(SANDBOX, None)

    async def _start(self, start: Start, state: PodState) -> bool:
        """False while the image is being pulled. True once the start has succeeded or failed."""
        deps, pod, name = self._deps, self._pod, start.spec["name"]
        try:
            if not await ensure_image(deps, pod, start.spec):
                return False
            launch = await launch_of(deps, pod, self._node, start, state)
            launch = replace(launch, mounted=self._worker_state.mounted or EMPTY)
            await deps.runtime.start_container(launch)
        except (RuntimeFailure, ApiError) as error:
            failure = error if isinstance(error, RuntimeFailure) else misconfigured(str(error))
            why = failure.reason if failure.reason in _ABOUT_IMAGES else failure
            deps.warn(pod, name, "Failed", f"Error: {why}")
            self._back_off(name, failure, start.spec["image"])
        else:
            self._worker_state.backoffs.pop(name, None)
            deps.event(pod, name, "Created", f"Created container: {name}")
            deps.event(pod, name, "Started", f"Started container {name}")
        return True

    async def _stop(self, stop: Stop) -> None:
        """The preStop hook, then SIGTERM, and at the end of the grace period SIGKILL."""
        deps, pod, run = self._deps, self._pod, stop.container
        stops = self._worker_state.stops
        if (stopping := stops.get(run.id)) is None:
            deps.event(pod, run.name, "Killing", stop.why or f"Stopping container {run.name}")
            stopping = Termination(deps.now(), stop.kill_at, stop.again)
        # A second deletion can shorten the grace period, but nothing lengthens it.
        stopping = stops[run.id] = stopping._replace(kill_at=min(stopping.kill_at, stop.kill_at))
        if not stopping.signalled and run.state == "running":
            hook = Hook(pod, container_spec(pod, run.name), run, PRE_STOP)
            passed, recheck_at = await hook.progress(deps, stopping.begun_at, stopping.kill_at)
            if passed is None:
                self._deadlines.append(recheck_at)
                return
        stops[run.id] = stopping._replace(signalled=True)
        # Even if the hook has used up the grace period, the program gets a moment to end.
        kill_at = max(stopping.kill_at, deps.now() + SHORTEST_GRACE)
        await deps.runtime.stop_container(PodRef.of(pod), run, kill_at)

    async def _resize(self, resize: Resize) -> None:
        try:
            await self._deps.runtime.resize(self._pod, resize.sizes)
        except RuntimeFailure as failure:
            self._deps.warn(self._pod, "", "ResizeError", f"Pod resize error: {failure}")
            self._back_off(RESIZE, failure)
        else:
            self._worker_state.backoffs.pop(RESIZE, None)

    def _back_off(self, name: str, failure: RuntimeFailure, image: str = "") -> None:
        """Only pulls wait longer each time. A missing Secret, say, may come at any moment."""
        reason, message, failures = failure.reason, str(failure), 1
        before = self._worker_state.backoffs.get(name)
        if reason == "ErrImagePull" and before and before.image == image:
            failures = before.failures + 1
            reason = "ImagePullBackOff"
            message = f'Back-off pulling image "{image}": ErrImagePull: {message}'
            self._deps.event(self._pod, name, "BackOff", f'Back-off pulling image "{image}"')
            self._deps.warn(self._pod, name, "Failed", f"Error: {reason}")
        retry_at = self._deps.now() + backoff_seconds(failures, FIRST_BACKOFF, LONGEST_BACKOFF)
        self._worker_state.backoffs[name] = Backoff(reason, message, retry_at, failures, image)
