"""All that is known of one pod at one moment. Its plan and its status follow from this alone.

A runtime may have forgotten containers, as after a reboot. A pod with `restartPolicy: Never` would
then look new, and run twice. So the runs that only the status still tells of are added, as ended.

Upstream: the arguments of `computePodActions`, in pkg/kubelet/kuberuntime/kuberuntime_manager.go.
"""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kubeling.kubelet.sync.worker_state import PodFailure, WorkerState
from kubeling.machinery.objects import Object
from kubeling.runtime.state import Container, PodState, reported_runs

RUNS_KEPT = 2
"""Of each container: the latest, and one more for `lastState` and `kubectl logs --previous`."""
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
    """With the resources that the node has allocated, which may not yet be those asked for."""
    state: PodState
    """What the runtime has."""
    health: Mapping[str, Health]
    """By the ID of the run."""
    worker_state: WorkerState
    failure: PodFailure | None
    """Set if the pod is being evicted or preempted."""
    now: float

    def health_of(self, run: Container) -> Health:
        return self.health.get(run.id, HEALTHY)

    def has_started(self, run: Container | None) -> bool:
        """Whether it runs, and is past its postStart hook and its startup probe."""
        return run is not None and run.state == "running" and self.health_of(run).started

    def restarts(self, container: Object, run: Container) -> bool:
        """Whether the container is to run again after this run, which has ended."""
        policy = container.get("restartPolicy", self.pod["spec"]["restartPolicy"])
        if (stop := self.worker_state.stops.get(run.id)) and stop.again:
            return True
        return policy == "Always" or (policy == "OnFailure" and run.exit_code != 0)


def with_lost_runs(pod: Object, state: PodState) -> PodState:
    """Adds the runs that the pod's status has and the runtime has lost. They count as ended."""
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
