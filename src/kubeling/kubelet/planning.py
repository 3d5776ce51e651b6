"""What a pod needs next, given its spec and what the runtime has. Nothing here does any of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kubeling.model.objects import Object, is_terminating
from kubeling.model.pods import is_finished, is_sidecar
from kubeling.model.times import parse_timestamp
from kubeling.runtime.state import Container, PodState, Sandbox, reported_runs

FIRST_BACK_OFF, LONGEST_BACK_OFF = 10.0, 300.0
SANDBOX = ""
"""Stands for the sandbox where setbacks are listed by container name."""

_SHORTEST_GRACE = 2
_RUNS_KEPT = 2


class Setback(NamedTuple):
    """Why a container could not be started, and when to try again."""

    reason: str
    message: str
    retry_at: float
    delay: float
    image: str = ""


class RunSandbox(NamedTuple):
    attempt: int


class StopSandbox(NamedTuple):
    sandbox: Sandbox


class Start(NamedTuple):
    spec: Object
    attempt: int
    back_off: float


class Stop(NamedTuple):
    container: Container
    kill_at: float


class Remove(NamedTuple):
    container: Container


Action = RunSandbox | StopSandbox | Start | Stop | Remove


@dataclass
class PodPlan:
    actions: list[Action] = field(default_factory=list)
    resting: dict[str, float] = field(default_factory=dict)
    """The containers in a crash loop, and the back-off of each."""
    deadlines: list[float] = field(default_factory=list)
    ending: bool = False
    """Nothing will be started again."""
    expired: bool = False


def with_lost_runs(pod: Object, state: PodState) -> PodState:
    """Adds what the status tells of and the runtime has lost, as when the machine was restarted."""
    known = {(run.name, run.attempt) for run in state.containers}
    lost = [
        _as_lost(run)
        for run in reported_runs(pod)
        if (run.name, run.attempt) not in known and len(state.runs_of(run.name)) < _RUNS_KEPT
    ]
    return replace(state, containers=(*state.containers, *lost)) if lost else state


def _as_lost(run: Container) -> Container:
    if run.state == "exited":
        return run
    message = "The container could not be located when the pod was terminated"
    return replace(
        run, state="exited", exit_code=137, reason="ContainerStatusUnknown", message=message
    )


def plan_orphan(state: PodState, now: float) -> PodPlan:
    """For a pod that the API no longer has."""
    return PodPlan(list(_stopping(state, [], now + _SHORTEST_GRACE)), ending=True)


def plan_pod(pod: Object, state: PodState, setbacks: Mapping[str, Setback], now: float) -> PodPlan:
    spec, deadline = pod["spec"], _active_deadline(pod, now)
    expired = deadline is not None and now >= deadline and not is_finished(pod)
    sidecars = [each["name"] for each in spec.get("initContainers", ()) if is_sidecar(each)]
    grace_ends = now + max(_SHORTEST_GRACE, spec["terminationGracePeriodSeconds"])
    if is_terminating(pod):
        grace_ends = max(
            now + _SHORTEST_GRACE, parse_timestamp(pod["metadata"]["deletionTimestamp"])
        )
    if expired or is_terminating(pod) or is_finished(pod) or _has_run_its_course(spec, state):
        return PodPlan(list(_stopping(state, sidecars, grace_ends)), ending=True, expired=expired)
    plan, sandbox = PodPlan(deadlines=[deadline] if deadline else []), state.sandbox
    if sandbox is None or not sandbox.ready:
        plan.actions += _stopping(state, sidecars, grace_ends)
        if not plan.actions and not _is_held_back(plan, setbacks.get(SANDBOX), now):
            plan.actions.append(RunSandbox(sandbox.attempt + 1 if sandbox else 0))
        return plan
    for container in due_containers(spec, state):
        runs = state.runs_of(container["name"])
        plan.actions += [Remove(run) for run in runs[_RUNS_KEPT:] if run.sandbox_id]
        if runs and runs[0].state == "running":
            if runs[0].image != container["image"]:
                plan.actions.append(Stop(runs[0], grace_ends))
        elif _should_start(spec, container, runs[0] if runs else None, sandbox):
            _plan_start(plan, container, runs[0] if runs else None, setbacks, now)
    return plan


def due_containers(spec: Object, state: PodState) -> Iterator[Object]:
    """The init containers up to the first that is not through, and after them the others."""
    sandbox_id = state.sandbox.id if state.sandbox else None
    in_sandbox = {run.name for run in state.containers if run.sandbox_id == sandbox_id}
    initialized = any(container["name"] in in_sandbox for container in spec["containers"])
    for container in spec.get("initContainers", ()):
        run = state.latest(container["name"]) if container["name"] in in_sandbox else None
        if is_sidecar(container):
            yield container
            if not initialized and not (run and run.state == "running"):
                return
        elif not initialized and not (run and has_succeeded(run)):
            yield container
            return
    yield from spec["containers"]


def has_succeeded(run: Container) -> bool:
    return run.state == "exited" and run.exit_code == 0


def restarts(spec: Object, container: Object, run: Container) -> bool:
    """Whether the container is to run again after this run, which has ended."""
    policy = container.get("restartPolicy", spec["restartPolicy"])
    return policy == "Always" or (policy == "OnFailure" and run.exit_code != 0)


def _should_start(
    spec: Object, container: Object, last: Container | None, sandbox: Sandbox
) -> bool:
    if last is None or last.state == "created" or restarts(spec, container, last):
        return True
    # A new sandbox has to be initialized again.
    return last.sandbox_id != sandbox.id and container in spec.get("initContainers", ())


def _has_run_its_course(spec: Object, state: PodState) -> bool:
    def final_run(container: Object) -> Container | None:
        run = state.latest(container["name"])
        return run if run and run.state == "exited" and not restarts(spec, container, run) else None

    if any(run and run.exit_code for run in map(final_run, spec.get("initContainers", ()))):
        return True
    return all(map(final_run, spec["containers"]))


def _plan_start(
    plan: PodPlan,
    container: Object,
    last: Container | None,
    setbacks: Mapping[str, Setback],
    now: float,
) -> None:
    setback = setbacks.get(container["name"])
    if setback and setback.image == container["image"] and _is_held_back(plan, setback, now):
        return
    if last is None:
        plan.actions.append(Start(container, 0, 0))
        return
    # A long run, or another image, earns a fresh start.
    healthy = last.started_at and last.finished_at - last.started_at > 2 * LONGEST_BACK_OFF
    waited = 0 if healthy or last.image != container["image"] else last.back_off
    if now < last.finished_at + waited:
        plan.resting[last.name] = waited
        plan.deadlines.append(last.finished_at + waited)
    else:
        plan.actions.append(Start(container, last.attempt + 1, longer(waited)))


def longer(delay: float) -> float:
    return min(LONGEST_BACK_OFF, max(FIRST_BACK_OFF, 2 * delay))


def _is_held_back(plan: PodPlan, setback: Setback | None, now: float) -> bool:
    if setback and now < setback.retry_at:
        plan.deadlines.append(setback.retry_at)
        return True
    return False


def _stopping(state: PodState, sidecars: list[str], kill_at: float) -> Iterator[Action]:
    """The main containers together, then the sidecars from the last to the first, then the rest."""
    running = [run for run in state.containers if run.state == "running"]
    mains = [run for run in running if run.name not in sidecars]
    if running:
        for run in mains or [max(running, key=lambda run: sidecars.index(run.name))]:
            yield Stop(run, kill_at)
    elif state.sandbox and not state.sandbox.stopped:
        yield StopSandbox(state.sandbox)


def _active_deadline(pod: Object, now: float) -> float | None:
    seconds, started = pod["spec"].get("activeDeadlineSeconds"), pod["status"].get("startTime")
    return (parse_timestamp(started) if started else now // 1) + seconds if seconds else None
