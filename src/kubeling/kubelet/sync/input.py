"""All that is known of one pod at one moment. Its plan and its status follow from this alone."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kubeling.kubelet.sync.worker_state import PodFailure, WorkerState
from kubeling.machinery.objects import Object
from kubeling.runtime.state import Container, PodState, reported_runs

RUNS_KEPT = 2
LOST = "The container could not be located when the pod was terminated"


class Health(NamedTuple):
    """What the postStart hook and the probes of a running container have shown."""

    post_start_done: bool = True
    started: bool = True
    ready: bool = True
    failed: str = ""
    """The probe or hook for which it is to be killed, such as `livenessProbe`."""


HEALTHY = Health()


class SyncInput(Struct, frozen=True):
    pod: Object
    """With the resources that the node has allotted, which during a resize are not those asked."""
    state: PodState
    health: Mapping[str, Health]
    """By the ID of the run."""
    worker_state: WorkerState
    failure: PodFailure | None
    now: float

    def health_of(self, run: Container) -> Health:
        return self.health.get(run.id, HEALTHY)

    def has_started(self, run: Container | None) -> bool:
        return run is not None and run.state == "running" and self.health_of(run).started

    def restarts(self, container: Object, run: Container) -> bool:
        """Whether the container is to run again after this run, which has ended."""
        policy = container.get("restartPolicy", self.pod["spec"]["restartPolicy"])
        if (stop := self.worker_state.stops.get(run.id)) and stop.again:
            return True
        return policy == "Always" or (policy == "OnFailure" and run.exit_code != 0)


def with_lost_runs(pod: Object, state: PodState) -> PodState:
    """Adds what the status tells of and the runtime has lost, as when the machine was restarted."""
    known = {(run.name, run.attempt) for run in state.containers}
    lost = [
        _as_lost(run)
        for run in reported_runs(pod)
        if (run.name, run.attempt) not in known and len(state.runs_of(run.name)) < RUNS_KEPT
    ]
    return replace(state, containers=(*state.containers, *lost)) if lost else state


def _as_lost(run: Container) -> Container:
    if run.state == "exited":
        return run
    reason = "ContainerStatusUnknown"
    return replace(run, state="exited", exit_code=137, reason=reason, message=LOST)


def has_succeeded(run: Container | None) -> bool:
    return run is not None and run.state == "exited" and run.exit_code == 0
