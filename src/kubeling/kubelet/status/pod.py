"""A pod's status: its phase, its conditions and its addresses.

The phase is coarse. A pod is `Pending` until each main container has run, and `Running` from then
on, even in a crash loop. The conditions say more:

- `PodReadyToStartContainers`: the sandbox is up, with its network.
- `Initialized`: the init containers have succeeded, and the sidecars have started.
- `ContainersReady`: all main containers and sidecars run, and pass their readiness probes.
- `Ready`: the pod's readiness gates are true as well. Services go by this one.

The trap is to report `Succeeded` or `Failed` too early. Both are final: the scheduler gives the
pod's resources away, and a Job counts it. So they wait until nothing of the pod is left to stop.

Upstream: `generateAPIPodStatus` and `getPhase`, in pkg/kubelet/kubelet_pods.go, and
pkg/kubelet/status/generate.go.
Differs: whether the pod has ended is read from its plan, not worked out again from the statuses of
its containers.
"""

from collections.abc import Iterator

from msgspec import Struct

from kubeling.kubelet.node.allocation import InsufficientResource
from kubeling.kubelet.status.container import container_status
from kubeling.kubelet.sync.input import SyncInput, has_succeeded
from kubeling.kubelet.sync.planning import PodPlan
from kubeling.kubelet.sync.worker_state import RESIZE, PodFailure
from kubeling.machinery.conditions import conditions_of, find_condition, set_condition
from kubeling.machinery.objects import Object, filled, updated
from kubeling.machinery.times import timestamp
from kubeling.rules import disruption
from kubeling.rules.pods import is_finished, is_sidecar, phase_of
from kubeling.runtime.state import PodState

RESIZE_PENDING, RESIZING = "PodResizePending", "PodResizeInProgress"

_TRUE: Object = {"status": "True"}


class StatusInput(Struct, frozen=True):
    """What the planner saw and decided, and the little else that a status shows."""

    sync: SyncInput
    plan: PodPlan
    shortage: InsufficientResource | None
    """Why a resize has not been granted."""
    runtime: str
    """The scheme of container IDs, such as `containerd`."""
    host_ip: str


def addresses(pod: Object, state: PodState, host_ip: str) -> Object:
    """The status fields `podIP`, `podIPs`, `hostIP` and `hostIPs`."""
    ip = pod["status"].get("podIP")  # a finished pod goes on showing the address that it had
    if pod["spec"].get("hostNetwork"):
        ip = host_ip
    elif state.sandbox and state.sandbox.ip:
        ip = state.sandbox.ip
    own = {"podIP": ip, "podIPs": [{"ip": ip}]} if ip else {}
    return own | {"hostIP": host_ip, "hostIPs": [{"ip": host_ip}]}


def refused_status(pod: Object, refusal: PodFailure, now: float) -> Object:
    """The status of a pod that the node has not admitted. It has no containers to tell of."""
    return {
        "phase": "Failed",
        "reason": refusal.reason,
        "message": f"Pod was rejected: {refusal.message}",
        "startTime": timestamp(now),
        "observedGeneration": pod["metadata"]["generation"],
    }


def pod_status(seen: StatusInput) -> Object:
    """The whole status. Fields and conditions that others have written are kept."""
    sync, pod = seen.sync, seen.sync.pod
    now = timestamp(sync.now)
    generation = pod["metadata"]["generation"]
    inits = _container_statuses(seen, "initContainers")
    mains = _container_statuses(seen, "containers")
    phase = _phase(seen, mains)
    failure = seen.plan.failure if phase == "Failed" else None
    ours = [
        *_conditions(sync, phase, inits, mains),
        *_resize_conditions(seen, [*inits, *mains]),
        *_disruption(failure),
    ]
    # Other conditions turn false. Those of a resize are removed when it is over.
    stale = {RESIZE_PENDING, RESIZING}.difference(condition["type"] for condition in ours)
    conditions = [each for each in conditions_of(pod) if each["type"] not in stale]
    for condition in ours:
        stamp = {"lastProbeTime": None, "observedGeneration": generation}
        conditions = set_condition(conditions, condition | stamp, now)
    return updated(
        pod["status"] | addresses(pod, sync.state, seen.host_ip),
        {"reason": failure.reason, "message": failure.message} if failure else {},
        phase=phase,
        conditions=conditions,
        observedGeneration=generation,
        nominatedNodeName=None,  # the scheduler's note of a preemption, which is over
        startTime=pod["status"].get("startTime") or now,
        initContainerStatuses=inits or None,
        containerStatuses=sorted(mains, key=lambda status: status["name"]),
        ephemeralContainerStatuses=_container_statuses(seen, "ephemeralContainers") or None,
    )


def _container_statuses(seen: StatusInput, field: str) -> list[Object]:
    specs = seen.sync.pod["spec"].get(field, ())
    return [container_status(seen.sync, seen.plan, spec, field, seen.runtime) for spec in specs]


def _phase(seen: StatusInput, mains: list[Object]) -> str:
    pod, state = seen.sync.pod, seen.sync.state
    if is_finished(pod):
        return phase_of(pod)
    if seen.plan.is_over:
        succeeded = all(has_succeeded(state.latest(status["name"])) for status in mains)
        return "Succeeded" if succeeded and not seen.plan.failure else "Failed"
    # A container in a crash loop waits too, but it has run before, so its pod counts as Running.
    has_yet_to_run = any("waiting" in each["state"] and not each["lastState"] for each in mains)
    return "Pending" if has_yet_to_run else "Running"


def _conditions(
    sync: SyncInput, phase: str, inits: list[Object], mains: list[Object]
) -> list[Object]:
    pod, sandbox = sync.pod, sync.state.sandbox
    sidecars = [each["name"] for each in pod["spec"].get("initContainers", ()) if is_sidecar(each)]
    initialized = _initialized(inits, mains, sidecars)
    if phase == "Succeeded":
        initialized = initialized | {"reason": "PodCompleted"}
    long_running = [*(status for status in inits if status["name"] in sidecars), *mains]
    containers = _containers_ready(phase, long_running)
    return [
        {"type": "PodReadyToStartContainers", "status": str(bool(sandbox and sandbox.ready))},
        {"type": "Initialized"} | initialized,
        {"type": "Ready"} | (_readiness_gates(pod) if containers is _TRUE else containers),
        {"type": "ContainersReady"} | containers,
        {"type": "PodScheduled"} | _TRUE,
    ]


def _initialized(inits: list[Object], mains: list[Object], sidecars: list[str]) -> Object:
    """A sidecar must have started. Any other init container is `ready` once it has succeeded.

    After a main container has run, the condition stays true even if a sidecar restarts.
    """
    undone = (s for s in inits if not s["started" if s["name"] in sidecars else "ready"])
    incomplete = " ".join(status["name"] for status in undone)
    if not incomplete or any("containerID" in status for status in mains):
        return _TRUE
    return _false("ContainersNotInitialized", f"containers with incomplete status: [{incomplete}]")


def _containers_ready(phase: str, statuses: list[Object]) -> Object:
    if phase in ("Succeeded", "Failed"):
        return _false("PodCompleted" if phase == "Succeeded" else "PodFailed")
    if unready := " ".join(status["name"] for status in statuses if not status["ready"]):
        return _false("ContainersNotReady", f"containers with unready status: [{unready}]")
    return _TRUE


def _readiness_gates(pod: Object) -> Object:
    """A gate is a condition that another controller sets, such as that of a load balancer."""
    closed = []
    for gate in (each["conditionType"] for each in pod["spec"].get("readinessGates", ())):
        subject = f'pod readiness gate "{gate}"'
        if (condition := find_condition(conditions_of(pod), gate)) is None:
            closed.append(f"corresponding condition of {subject} does not exist.")
        elif condition["status"] != "True":
            closed.append(f'the status of {subject} is not "True", but {condition["status"]}')
    return _false("ReadinessGatesNotReady", ", ".join(closed)) if closed else _TRUE


def _resize_conditions(seen: StatusInput, statuses: list[Object]) -> Iterator[Object]:
    """A resize is pending until the node has room, and in progress until it is in force."""
    if seen.plan.kill_at is not None:
        return
    if short := seen.shortage:
        reason, message = "Deferred", str(short)
        if short.requested > short.capacity:
            figures = f"{short.resource}, requested: {short.requested}, capacity: {short.capacity}"
            reason, message = "Infeasible", f"Node didn't have enough capacity: {figures}"
        yield {"type": RESIZE_PENDING, "status": "True", "reason": reason, "message": message}
    spec = seen.sync.pod["spec"]
    containers = (*spec.get("initContainers", ()), *spec["containers"])
    if any(c["resources"] != s["resources"] for c, s in zip(containers, statuses, strict=True)):
        backoff = seen.sync.worker_state.backoffs.get(RESIZE)
        error = {"reason": "Error", "message": backoff.message} if backoff else {}
        yield {"type": RESIZING, "status": "True"} | error


def _disruption(failure: PodFailure | None) -> Iterator[Object]:
    """Tells a Job's `podFailurePolicy` that the pod's own program was not at fault."""
    if failure and failure.disruption:
        why = {"reason": "TerminationByKubelet", "message": failure.message}
        yield {"type": disruption.TARGET, "status": "True"} | why


def _false(reason: str, message: str | None = None) -> Object:
    return filled({"status": "False", "reason": reason}, message=message)
