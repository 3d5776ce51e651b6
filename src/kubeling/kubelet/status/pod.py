"""A pod's status, from what the runtime has and what the kubelet is waiting for."""

from collections.abc import Iterator

from msgspec import Struct

from kubeling.kubelet.node.allocation import InsufficientResource
from kubeling.kubelet.status.container import container_status
from kubeling.kubelet.sync.input import SyncInput, has_succeeded
from kubeling.kubelet.sync.plan import PodPlan
from kubeling.kubelet.sync.worker_state import RESIZE, PodFailure
from kubeling.machinery.conditions import conditions_of, find_condition, set_condition
from kubeling.machinery.objects import Object, filled, updated
from kubeling.machinery.times import timestamp
from kubeling.rules import disruption
from kubeling.rules.pods import is_finished, is_sidecar, phase_of
from kubeling.runtime.state import PodState

RESIZE_PENDING, RESIZING = "PodResizePending", "PodResizeInProgress"

_TRUE: Object = {"status": "True"}


class Observation(Struct, frozen=True):
    at: SyncInput
    plan: PodPlan
    shortage: InsufficientResource | None
    """Why a resize has not been granted."""
    runtime: str
    host_ip: str


def addresses(pod: Object, state: PodState, host_ip: str) -> Object:
    """The fields of the status that hold them."""
    ip = (state.sandbox and state.sandbox.ip) or pod["status"].get("podIP")
    ip = host_ip if pod["spec"].get("hostNetwork") else ip
    own = {"podIP": ip, "podIPs": [{"ip": ip}]} if ip else {}
    return own | {"hostIP": host_ip, "hostIPs": [{"ip": host_ip}]}


def refused_status(pod: Object, refusal: PodFailure, now: float) -> Object:
    return {
        "phase": "Failed",
        "reason": refusal.reason,
        "message": f"Pod was rejected: {refusal.message}",
        "startTime": timestamp(now),
        "observedGeneration": pod["metadata"]["generation"],
    }


def pod_status(seen: Observation) -> Object:
    at, pod, now = seen.at, seen.at.pod, timestamp(seen.at.now)
    inits, mains, ephemerals = (
        [
            container_status(at, seen.plan, c, field, seen.runtime)
            for c in pod["spec"].get(field, ())
        ]
        for field in ("initContainers", "containers", "ephemeralContainers")
    )
    phase, generation = _phase(seen, mains), pod["metadata"]["generation"]
    sentence = seen.plan.sentence if phase == "Failed" else None
    ours = [
        *_conditions(at, phase, inits, mains),
        *_resize_conditions(seen, [*inits, *mains]),
        *_disruption(sentence),
    ]
    stale = {RESIZE_PENDING, RESIZING}.difference(condition["type"] for condition in ours)
    conditions = [each for each in conditions_of(pod) if each["type"] not in stale]
    for condition in ours:
        stamp = {"lastProbeTime": None, "observedGeneration": generation}
        conditions = set_condition(conditions, condition | stamp, now)
    return updated(
        pod["status"] | addresses(pod, at.state, seen.host_ip),
        {"reason": sentence.reason, "message": sentence.message} if sentence else {},
        phase=phase,
        conditions=conditions,
        observedGeneration=generation,
        startTime=pod["status"].get("startTime") or now,
        initContainerStatuses=inits or None,
        containerStatuses=sorted(mains, key=lambda status: status["name"]),
        ephemeralContainerStatuses=ephemerals or None,
    )


def _phase(seen: Observation, mains: list[Object]) -> str:
    pod, state = seen.at.pod, seen.at.state
    if is_finished(pod):
        return phase_of(pod)
    if seen.plan.is_over:
        succeeded = all(has_succeeded(state.latest(status["name"])) for status in mains)
        return "Succeeded" if succeeded and not seen.plan.sentence else "Failed"
    is_waiting = any("waiting" in each["state"] and not each["lastState"] for each in mains)
    return "Pending" if is_waiting else "Running"


def _conditions(
    at: SyncInput, phase: str, inits: list[Object], mains: list[Object]
) -> list[Object]:
    pod, sandbox = at.pod, at.state.sandbox
    sidecars = [each["name"] for each in pod["spec"].get("initContainers", ()) if is_sidecar(each)]
    lasting = [*(status for status in inits if status["name"] in sidecars), *mains]
    unready = " ".join(status["name"] for status in lasting if not status["ready"])
    incomplete = " ".join(
        each["name"]
        for each in inits
        if not each["started" if each["name"] in sidecars else "ready"]
    )
    initialized = containers = _TRUE
    if incomplete and not any("containerID" in status for status in mains):
        message = f"containers with incomplete status: [{incomplete}]"
        initialized = _no("ContainersNotInitialized", message)
    if phase == "Succeeded":
        initialized, containers = initialized | {"reason": "PodCompleted"}, _no("PodCompleted")
    elif phase == "Failed":
        containers = _no("PodFailed")
    elif unready:
        containers = _no("ContainersNotReady", f"containers with unready status: [{unready}]")
    return [
        {"type": "PodReadyToStartContainers", "status": str(bool(sandbox and sandbox.ready))},
        {"type": "Initialized"} | initialized,
        {"type": "Ready"} | (_gates(pod) if containers is _TRUE else containers),
        {"type": "ContainersReady"} | containers,
        {"type": "PodScheduled"} | _TRUE,
    ]


def _gates(pod: Object) -> Object:
    closed = []
    for gate in (each["conditionType"] for each in pod["spec"].get("readinessGates", ())):
        subject = f'pod readiness gate "{gate}"'
        if (condition := find_condition(conditions_of(pod), gate)) is None:
            closed.append(f"corresponding condition of {subject} does not exist.")
        elif condition["status"] != "True":
            closed.append(f'the status of {subject} is not "True", but {condition["status"]}')
    return _no("ReadinessGatesNotReady", ", ".join(closed)) if closed else _TRUE


def _resize_conditions(seen: Observation, statuses: list[Object]) -> Iterator[Object]:
    if seen.plan.kill_at is not None:
        return
    if short := seen.shortage:
        reason, message = "Deferred", str(short)
        if short.requested > short.capacity:
            figures = f"{short.resource}, requested: {short.requested}, capacity: {short.capacity}"
            reason, message = "Infeasible", f"Node didn't have enough capacity: {figures}"
        yield {"type": RESIZE_PENDING, "status": "True", "reason": reason, "message": message}
    spec = seen.at.pod["spec"]
    containers = (*spec.get("initContainers", ()), *spec["containers"])
    if any(c["resources"] != s["resources"] for c, s in zip(containers, statuses, strict=True)):
        setback = seen.at.notes.setbacks.get(RESIZE)
        trouble = {"reason": "Error", "message": setback.message} if setback else {}
        yield {"type": RESIZING, "status": "True"} | trouble


def _disruption(sentence: PodFailure | None) -> Iterator[Object]:
    if sentence and sentence.disruption:
        why = {"reason": "TerminationByKubelet", "message": sentence.message}
        yield {"type": disruption.TARGET, "status": "True"} | why


def _no(reason: str, message: str | None = None) -> Object:
    return filled({"status": "False", "reason": reason}, message=message)
