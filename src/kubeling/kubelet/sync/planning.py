"""What a pod needs next, given its spec and what the runtime has. Nothing here does any of it."""

from collections.abc import Iterator

from kubeling.clock.backoff import backoff_seconds
from kubeling.kubelet.sync.input import RUNS_KEPT, SyncInput, has_succeeded
from kubeling.kubelet.sync.plan import (
    POST_START,
    Action,
    PodPlan,
    Remove,
    Resize,
    RunSandbox,
    Start,
    Stop,
    StopSandbox,
    hook_of,
)
from kubeling.kubelet.sync.resizing import needs_restart
from kubeling.kubelet.sync.worker_state import RESIZE, SANDBOX, PodFailure
from kubeling.machinery.objects import EMPTY, Object, dig, is_terminating
from kubeling.machinery.times import parse_timestamp
from kubeling.rules.pods import all_containers, is_finished, is_sidecar
from kubeling.runtime.state import Container, PodState, Sandbox

FIRST_BACK_OFF, LONGEST_BACK_OFF = 10.0, 300.0
SHORTEST_GRACE = 2

_EXPIRED = PodFailure(
    "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"
)


def _next_restart_delay(delay: float) -> float:
    return backoff_seconds(2, first=delay, longest=LONGEST_BACK_OFF) if delay else FIRST_BACK_OFF


def plan_orphan(state: PodState, now: float) -> list[Action]:
    """For a pod that the API no longer has."""
    return list(_stopping(EMPTY, state, now + SHORTEST_GRACE))


def plan_pod(at: SyncInput) -> PodPlan:
    pod, spec, state, now = at.pod, at.pod["spec"], at.state, at.now
    deadline = _active_deadline(pod, now)
    sentence = at.sentence or (_EXPIRED if deadline is not None and now >= deadline else None)
    if sentence or is_terminating(pod) or is_finished(pod) or _has_run_its_course(at):
        return _plan_end(at, None if is_finished(pod) else sentence)
    plan, sandbox = PodPlan(deadlines=[deadline] if deadline else []), state.sandbox
    if sandbox is None or not sandbox.ready:
        plan.actions += _stopping(spec, state, now + spec["terminationGracePeriodSeconds"])
        if not plan.actions and not _is_held_back(plan, at, SANDBOX):
            plan.actions.append(RunSandbox(sandbox.attempt + 1 if sandbox else 0))
        return plan
    _plan_running(plan, at)
    for container in _due_containers(at, sandbox):
        runs = state.runs_of(container["name"])
        plan.actions += [Remove(run) for run in runs[RUNS_KEPT:] if run.sandbox_id]
        last = runs[0] if runs else None
        if _should_start(at, container, last, sandbox):
            _plan_start(plan, at, container, last)
    for container in spec.get("ephemeralContainers", ()):
        if (last := state.latest(container["name"])) is None or last.state == "created":
            _plan_start(plan, at, container, last)
    return plan


def _plan_end(at: SyncInput, sentence: PodFailure | None) -> PodPlan:
    pod, grace = at.pod, at.pod["spec"]["terminationGracePeriodSeconds"]
    kill_at = at.now + (grace if sentence is None or sentence.grace is None else sentence.grace)
    if is_terminating(pod):
        by = deletion_deadline(pod)
        asked = min(by, at.now + pod["metadata"].get("deletionGracePeriodSeconds", grace))
        kill_at = min(kill_at, asked) if sentence else asked
    kill_at = min(kill_at, at.notes.kill_at or kill_at)
    actions = list(_stopping(pod["spec"], at.state, kill_at))
    if not actions and is_finished(pod) and pod["status"].get("reason") == "Evicted":
        actions += [Remove(run) for run in at.state.containers if run.sandbox_id]
    return PodPlan(actions, kill_at=kill_at, sentence=sentence)


def deletion_deadline(pod: Object) -> float:
    """The timestamp is cut to the second, which must not cut the grace short."""
    return parse_timestamp(pod["metadata"]["deletionTimestamp"]) + 1


def next_to_stop(spec: Object, alive: list[Container]) -> list[Container]:
    """The main containers together, and then the sidecars from the last to the first."""
    sidecars = [each["name"] for each in spec.get("initContainers", ()) if is_sidecar(each)]
    mains = [run for run in alive if run.name not in sidecars]
    return mains or sorted(alive, key=lambda run: sidecars.index(run.name))[-1:]


def _stopping(spec: Object, state: PodState, kill_at: float) -> Iterator[Action]:
    """The containers in their turns, and then the sandbox."""
    if alive := [run for run in state.containers if run.is_alive]:
        for run in next_to_stop(spec, alive):
            yield Stop(run, kill_at)
    elif state.sandbox and not state.sandbox.stopped:
        yield StopSandbox(state.sandbox)


def _plan_running(plan: PodPlan, at: SyncInput) -> None:
    """Stops the containers that are unwell or outdated, and resizes the others."""
    sizes = {}
    for container in all_containers(at.pod["spec"]):
        if (run := at.state.latest(container["name"])) and run.is_alive:
            if stop := _reason_to_stop(at, container, run):
                plan.actions.append(stop)
            elif run.resources != container["resources"]:
                sizes[run] = container["resources"]
    # The pod's own limits cannot come down while a container that is to restart holds the old.
    if sizes and not plan.actions and not _is_held_back(plan, at, RESIZE):
        plan.actions.append(Resize(sizes))


def _reason_to_stop(at: SyncInput, container: Object, run: Container) -> Stop | None:
    spec, name, failed = at.pod["spec"], run.name, at.health_of(run).failed
    grace = spec["terminationGracePeriodSeconds"]
    may_restart = container.get("restartPolicy", spec["restartPolicy"]) != "Never"
    if begun := at.notes.stops.get(run.id):
        return Stop(run, begun.kill_at)
    if failed == POST_START:
        return Stop(run, at.now + grace, "FailedPostStartHook")
    if failed:
        grace = dig(container, failed, "terminationGracePeriodSeconds", default=grace)
        why = f"Container {name} failed {failed.removesuffix('Probe')} probe"
        why += ", will be restarted" if may_restart else ""
        return Stop(run, at.now + grace, why, may_restart)
    if run.image != container["image"]:
        why = f"Container {name} definition changed, will be restarted"
        return Stop(run, at.now + grace, why, again=True)
    if needs_restart(container, run):
        return Stop(run, at.now + grace, f"Container {name} resize requires restart", again=True)
    return None


def _due_containers(at: SyncInput, sandbox: Sandbox) -> Iterator[Object]:
    """In order, up to the first that those after it have to wait for.

    Once a later one has begun, nothing that becomes of an earlier one holds it back again.
    """
    inits = at.pod["spec"].get("initContainers", ())
    ordered = [*inits, *at.pod["spec"]["containers"]]
    here = {run.name for run in at.state.containers if run.sandbox_id == sandbox.id}
    reached = max((i for i, each in enumerate(ordered) if each["name"] in here), default=0)
    for index, container in enumerate(ordered):
        run = at.state.latest(container["name"]) if container["name"] in here else None
        if index >= len(inits):
            through = not hook_of(container, POST_START) or _is_past_its_hook(at, container, run)
        elif is_sidecar(container):
            through = at.has_started(run)
        elif through := index < reached or has_succeeded(run):
            continue
        yield container
        if not through and index >= reached:
            return


def _is_past_its_hook(at: SyncInput, container: Object, run: Container | None) -> bool:
    if run is None:
        return container["name"] in at.notes.setbacks
    health = at.health_of(run)
    return health.hooked or bool(health.failed)


def _should_start(
    at: SyncInput, container: Object, last: Container | None, sandbox: Sandbox
) -> bool:
    if last is None or last.state != "exited":
        return last is None or last.state == "created"
    # A new sandbox has to be initialized again.
    is_init = container in at.pod["spec"].get("initContainers", ())
    return at.restarts(container, last) or (is_init and last.sandbox_id != sandbox.id)


def _has_run_its_course(at: SyncInput) -> bool:
    def final_run(container: Object) -> Container | None:
        run = at.state.latest(container["name"])
        return run if run and run.state == "exited" and not at.restarts(container, run) else None

    spec = at.pod["spec"]
    if any(run and run.exit_code for run in map(final_run, spec.get("initContainers", ()))):
        return True
    return all(map(final_run, spec["containers"]))


def _plan_start(plan: PodPlan, at: SyncInput, container: Object, last: Container | None) -> None:
    setback = at.notes.setbacks.get(container["name"])
    same_image = setback and setback.image == container["image"]  # another is tried at once
    if same_image and _is_held_back(plan, at, container["name"]):
        return
    if last is None:
        plan.actions.append(Start(container, 0, 0))
        return
    # A long run, or another image or size, earns a fresh start.
    healthy = last.started_at and last.finished_at - last.started_at > 2 * LONGEST_BACK_OFF
    changed = last.image != container["image"] or last.resources != container["resources"]
    waited = 0 if healthy or changed else last.back_off
    if at.now < last.finished_at + waited:
        plan.resting[last.name] = waited
        plan.deadlines.append(last.finished_at + waited)
    else:
        plan.actions.append(Start(container, last.attempt + 1, _next_restart_delay(waited)))


def _is_held_back(plan: PodPlan, at: SyncInput, name: str) -> bool:
    if (setback := at.notes.setbacks.get(name)) and at.now < setback.retry_at:
        plan.deadlines.append(setback.retry_at)
        return True
    return False


def _active_deadline(pod: Object, now: float) -> float | None:
    seconds, started = pod["spec"].get("activeDeadlineSeconds"), pod["status"].get("startTime")
    return (parse_timestamp(started) if started else now // 1) + seconds if seconds else None
