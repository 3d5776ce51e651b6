"""What a pod needs next, given its spec and what the runtime has. Nothing here does any of it.

`plan_pod` asks four questions in order: is the pod to end, does it need a sandbox, must a running
container be stopped or resized, and which containers are to start?

Containers start in the order of the spec. An init container must succeed before the next begins,
while a sidecar (an init container with `restartPolicy: Always`) only has to start. They stop the
other way round: the main containers together, and then the sidecars from the last to the first.

A container that exits is restarted at once the first time, and then after 10, 20, 40 seconds and so
on, up to five minutes. That wait is `CrashLoopBackOff`. Each run carries the delay that is to
follow it, and the runtime stores that, so the planner needs no memory of crashes.

The trap is that a plan is made anew at each sync, while a stop may last for many. A new plan must
not begin the grace period again, or spare a container that has had SIGTERM. So the worker's state
remembers the stops that have begun, and the planner repeats them.

Upstream: `computePodActions` and `doBackOff`, in pkg/kubelet/kuberuntime/kuberuntime_manager.go.
Differs: on containerd, the back-off of a crash loop survives a restart of the kubelet. Kubernetes
keeps it in memory.
"""

from collections.abc import Iterator

from msgspec import Struct, field

from kubeling.clock.backoff import backoff_seconds
from kubeling.kubelet.shared.container_specs import POST_START, hook_of
from kubeling.kubelet.sync.input import RUNS_KEPT, SyncInput, has_succeeded
from kubeling.kubelet.sync.plan import Action, Remove, Resize, RunSandbox, Start, Stop, StopSandbox
from kubeling.kubelet.sync.resizing import needs_restart
from kubeling.kubelet.sync.worker_state import RESIZE, SANDBOX, PodFailure
from kubeling.machinery.objects import EMPTY, Object, dig, is_terminating
from kubeling.machinery.times import parse_timestamp
from kubeling.rules.pods import all_containers, is_finished, is_sidecar
from kubeling.runtime.state import Container, PodState, Sandbox

FIRST_BACKOFF, LONGEST_BACKOFF = 10.0, 300.0
SHORTEST_GRACE = 2
"""The seconds that a container always gets between SIGTERM and SIGKILL."""

_EXPIRED = "Pod was active on the node longer than the specified deadline"


class PodPlan(Struct):
    """The next actions for a pod, and what the planner has learnt that its status will show."""

    actions: list[Action] = field(default_factory=list)
    crash_looping: dict[str, float] = field(default_factory=dict)
    """The containers that wait for a restart, and for how many seconds in all."""
    deadlines: list[float] = field(default_factory=list)
    """The times at which the plan will change, even if nothing else does."""
    kill_at: float | None = None
    """Set if the pod is ending: nothing will be started again."""
    failure: PodFailure | None = None

    @property
    def is_over(self) -> bool:
        """Whether the pod is ending, and nothing of it is left to stop."""
        return self.kill_at is not None and not self.actions


def plan_pod(sync: SyncInput) -> PodPlan:
    """Decides the next step only: a container is started by a later plan than its sandbox."""
    pod, spec, state = sync.pod, sync.pod["spec"], sync.state

    # 1. Is the pod to end?
    if is_finished(pod):
        return _plan_end(sync, failure=None)
    deadline = _active_deadline(pod, sync.now)
    failure = sync.failure
    if failure is None and deadline is not None and sync.now >= deadline:
        failure = PodFailure("DeadlineExceeded", _EXPIRED)
    if failure or is_terminating(pod) or _has_run_to_completion(sync):
        return _plan_end(sync, failure)

    # 2. Does it need a sandbox? What still runs in one that has died must stop first.
    plan = PodPlan(deadlines=[deadline] if deadline else [])
    sandbox = state.sandbox
    if sandbox is None or not sandbox.ready:
        plan.actions += _stop_actions(spec, state, sync.now + spec["terminationGracePeriodSeconds"])
        if not plan.actions and not _is_backing_off(plan, sync, SANDBOX):
            plan.actions.append(RunSandbox(sandbox.attempt + 1 if sandbox else 0))
        return plan

    # 3. Must a running container be stopped or resized?
    _plan_running(plan, sync)

    # 4. Which containers are to start?
    for container in _due_containers(sync, sandbox):
        runs = state.runs_of(container["name"])
        # A run without a sandbox is known only from the status, so there is nothing to remove.
        plan.actions += [Remove(run) for run in runs[RUNS_KEPT:] if run.sandbox_id]
        last = runs[0] if runs else None
        if _should_start(sync, container, last, sandbox):
            _plan_start(plan, sync, container, last)
    for container in spec.get("ephemeralContainers", ()):  # these never restart
        if (last := state.latest(container["name"])) is None or last.state == "created":
            _plan_start(plan, sync, container, last)
    return plan


def plan_orphan(state: PodState, now: float) -> list[Action]:
    """Stops a pod that the API no longer has, as after `kubectl delete --force`."""
    return list(_stop_actions(EMPTY, state, now + SHORTEST_GRACE))


def _plan_end(sync: SyncInput, failure: PodFailure | None) -> PodPlan:
    pod, kill_at = sync.pod, _kill_time(sync, failure)
    actions = list(_stop_actions(pod["spec"], sync.state, kill_at))
    if not actions and is_finished(pod) and pod["status"].get("reason") == "Evicted":
        # Other pods keep their containers for the logs. This one must give its disk space back.
        actions += [Remove(run) for run in sync.state.containers if run.sandbox_id]
    return PodPlan(actions, kill_at=kill_at, failure=failure)


def _kill_time(sync: SyncInput, failure: PodFailure | None) -> float:
    """When the grace period ends. A later plan can bring that forward, but never put it off."""
    pod, now = sync.pod, sync.now
    grace = pod["spec"]["terminationGracePeriodSeconds"]
    kill_at: float = now + (grace if failure is None or failure.grace is None else failure.grace)
    if is_terminating(pod):  # a deletion may ask for more time than the spec does, or for less
        asked = now + pod["metadata"].get("deletionGracePeriodSeconds", grace)
        by_deletion = min(asked, deletion_deadline(pod))
        kill_at = min(kill_at, by_deletion) if failure else by_deletion
    return min(kill_at, sync.worker_state.kill_at or kill_at)


def deletion_deadline(pod: Object) -> float:
    """When a deleted pod is killed. Its timestamp is rounded down, so a second is added."""
    return parse_timestamp(pod["metadata"]["deletionTimestamp"]) + 1


def next_to_stop(spec: Object, alive: list[Container]) -> list[Container]:
    """The main containers together, and then the sidecars from the last to the first."""
    sidecars = [each["name"] for each in spec.get("initContainers", ()) if is_sidecar(each)]
    mains = [run for run in alive if run.name not in sidecars]
    return mains or sorted(alive, key=lambda run: sidecars.index(run.name))[-1:]


def _stop_actions(spec: Object, state: PodState, kill_at: float) -> Iterator[Action]:
    """Stops the containers whose turn it is, or once all have ended, the sandbox."""
    if alive := [run for run in state.containers if run.is_alive]:
        for run in next_to_stop(spec, alive):
            yield Stop(run, kill_at)
    elif state.sandbox and not state.sandbox.stopped:
        yield StopSandbox(state.sandbox)


def _plan_running(plan: PodPlan, sync: SyncInput) -> None:
    """Stops the containers that have failed a check or are outdated, and resizes the others."""
    sizes = {}
    for container in all_containers(sync.pod["spec"]):
        if (run := sync.state.latest(container["name"])) and run.is_alive:
            if stop := _reason_to_stop(sync, container, run):
                plan.actions.append(stop)
            elif run.resources != container["resources"]:
                sizes[run] = container["resources"]
    # The pod's own limits cannot come down while a container that is to restart holds the old.
    if sizes and not plan.actions and not _is_backing_off(plan, sync, RESIZE):
        plan.actions.append(Resize(sizes))


def _reason_to_stop(sync: SyncInput, container: Object, run: Container) -> Stop | None:
    spec, name, failed = sync.pod["spec"], run.name, sync.health_of(run).failed
    grace = spec["terminationGracePeriodSeconds"]
    may_restart = container.get("restartPolicy", spec["restartPolicy"]) != "Never"
    if begun := sync.worker_state.stops.get(run.id):
        return Stop(run, begun.kill_at)
    if failed == POST_START:
        return Stop(run, sync.now + grace, "FailedPostStartHook")
    if failed:
        grace = dig(container, failed, "terminationGracePeriodSeconds", default=grace)
        why = f"Container {name} failed {failed.removesuffix('Probe')} probe"
        why += ", will be restarted" if may_restart else ""
        return Stop(run, sync.now + grace, why, may_restart)
    if run.image != container["image"]:
        why = f"Container {name} definition changed, will be restarted"
        return Stop(run, sync.now + grace, why, again=True)
    if needs_restart(container, run):
        return Stop(run, sync.now + grace, f"Container {name} resize requires restart", again=True)
    return None


def _due_containers(sync: SyncInput, sandbox: Sandbox) -> Iterator[Object]:
    """The containers whose turn has come, up to the first that the rest must wait for.

    Once a later one has begun in this sandbox, an earlier one never holds it back again. So a
    sidecar that crashes does not keep the main container from restarting.
    """
    inits = sync.pod["spec"].get("initContainers", ())
    ordered = [*inits, *sync.pod["spec"]["containers"]]
    begun = {run.name for run in sync.state.containers if run.sandbox_id == sandbox.id}
    reached = max((i for i, each in enumerate(ordered) if each["name"] in begun), default=0)
    for index, container in enumerate(ordered):
        run = sync.state.latest(container["name"]) if container["name"] in begun else None
        if index >= len(inits):
            lets_next_start = _is_past_post_start(sync, container, run)
        elif is_sidecar(container):
            lets_next_start = sync.has_started(run)
        elif index < reached or has_succeeded(run):
            continue  # an init container that is done
        else:
            lets_next_start = False
        yield container
        if not lets_next_start and index >= reached:
            return


def _is_past_post_start(sync: SyncInput, container: Object, run: Container | None) -> bool:
    """A main container holds up the next only for its hook, and not once it has failed."""
    if not hook_of(container, POST_START):
        return True
    if run is None:
        return container["name"] in sync.worker_state.backoffs
    health = sync.health_of(run)
    return health.post_start_done or bool(health.failed)


def _should_start(
    sync: SyncInput, container: Object, last: Container | None, sandbox: Sandbox
) -> bool:
    if last is None:
        return True
    if last.state != "exited":
        return last.state == "created"
    # A new sandbox has to be initialized again.
    is_init = container in sync.pod["spec"].get("initContainers", ())
    return sync.restarts(container, last) or (is_init and last.sandbox_id != sandbox.id)


def _has_run_to_completion(sync: SyncInput) -> bool:
    """Whether an init container has failed for good, or all main ones have ended for good."""

    def final_run(container: Object) -> Container | None:
        run = sync.state.latest(container["name"])
        return run if run and run.state == "exited" and not sync.restarts(container, run) else None

    spec = sync.pod["spec"]
    if any(run and run.exit_code for run in map(final_run, spec.get("initContainers", ()))):
        return True
    return all(map(final_run, spec["containers"]))


def _plan_start(plan: PodPlan, sync: SyncInput, container: Object, last: Container | None) -> None:
    """Starts the container, unless a failed start or a crash is still being waited out."""
    backoff = sync.worker_state.backoffs.get(container["name"])
    same_image = backoff and backoff.image == container["image"]  # another is tried at once
    if same_image and _is_backing_off(plan, sync, container["name"]):
        return
    if last is None:
        plan.actions.append(Start(container, attempt=0, restart_delay=0))
        return
    # A run of over ten minutes, or another image or size, resets the back-off.
    ran_long = last.started_at and last.finished_at - last.started_at > 2 * LONGEST_BACKOFF
    changed = last.image != container["image"] or last.resources != container["resources"]
    delay = 0 if ran_long or changed else last.restart_delay
    if sync.now < last.finished_at + delay:
        plan.crash_looping[last.name] = delay
        plan.deadlines.append(last.finished_at + delay)
    else:
        plan.actions.append(Start(container, last.attempt + 1, _next_restart_delay(delay)))


def _next_restart_delay(delay: float) -> float:
    """A run carries a delay instead of a count of failures, so the back-off goes on from that."""
    return backoff_seconds(2, first=delay, longest=LONGEST_BACKOFF) if delay else FIRST_BACKOFF


def _is_backing_off(plan: PodPlan, sync: SyncInput, name: str) -> bool:
    """Whether an earlier failure forbids another try yet. If so, the plan gets the deadline."""
    if (backoff := sync.worker_state.backoffs.get(name)) and sync.now < backoff.retry_at:
        plan.deadlines.append(backoff.retry_at)
        return True
    return False


def _active_deadline(pod: Object, now: float) -> float | None:
    """When `activeDeadlineSeconds` is over. It counts from the pod's start on its node."""
    if not (seconds := pod["spec"].get("activeDeadlineSeconds")):
        return None
    started = pod["status"].get("startTime")  # if unset, it is about to be set to this second
    return (parse_timestamp(started) if started else now // 1) + float(seconds)
