"""A pod's status, from what the runtime has and what the kubelet is waiting for."""

from collections.abc import Mapping
from dataclasses import dataclass

from kubeling.kubelet.planning import PodPlan, Setback, has_succeeded
from kubeling.model.conditions import condition_holds, conditions_of, set_condition
from kubeling.model.objects import Object, filled, name_of, namespace_of, uid_of, updated
from kubeling.model.pods import is_finished, is_sidecar, phase_of
from kubeling.model.times import go_duration, timestamp
from kubeling.runtime.state import Container, PodState

_EXPIRED = {
    "reason": "DeadlineExceeded",
    "message": "Pod was active on the node longer than the specified deadline",
}


@dataclass(frozen=True)
class Observation:
    pod: Object
    state: PodState
    plan: PodPlan
    setbacks: Mapping[str, Setback]
    runtime: str
    host_ip: str


def pod_ip(pod: Object, state: PodState, host_ip: str) -> str:
    if pod["spec"].get("hostNetwork"):
        return host_ip
    return (state.sandbox and state.sandbox.ip) or pod["status"].get("podIP", "")


def pod_status(seen: Observation, now: float) -> Object:
    pod, spec = seen.pod, seen.pod["spec"]
    inits = [_container_status(seen, each, init=True) for each in spec.get("initContainers", ())]
    mains = [_container_status(seen, each, init=False) for each in spec["containers"]]
    phase, ip = _phase(seen), pod_ip(pod, seen.state, seen.host_ip)
    conditions = list(conditions_of(pod))
    for condition in _conditions(seen, phase, inits, mains):
        stamp = {"lastProbeTime": None, "observedGeneration": pod["metadata"]["generation"]}
        conditions = set_condition(conditions, condition | stamp, timestamp(now))
    return updated(
        pod["status"] | (_EXPIRED if seen.plan.expired and phase == "Failed" else {}),
        phase=phase,
        conditions=conditions,
        observedGeneration=pod["metadata"]["generation"],
        startTime=pod["status"].get("startTime") or timestamp(now),
        hostIP=seen.host_ip,
        hostIPs=[{"ip": seen.host_ip}],
        podIP=ip or None,
        podIPs=[{"ip": ip}] if ip else None,
        initContainerStatuses=inits or None,
        containerStatuses=sorted(mains, key=lambda status: status["name"]),
    )


def _phase(seen: Observation) -> str:
    if is_finished(seen.pod):
        return phase_of(seen.pod)
    runs = [seen.state.latest(container["name"]) for container in seen.pod["spec"]["containers"]]
    if seen.plan.ending and not seen.plan.actions:
        succeeded = all(run and has_succeeded(run) for run in runs)
        return "Succeeded" if succeeded and not seen.plan.expired else "Failed"
    return "Running" if all(run and run.state != "created" for run in runs) else "Pending"


def _container_status(seen: Observation, container: Object, *, init: bool) -> Object:
    runs = seen.state.runs_of(container["name"])
    run = runs[0] if runs else None
    states = [_state(each, seen.runtime) for each in runs if each.state != "created"]
    if waiting := _waiting(seen, container, run):
        states.insert(0, {"waiting": waiting})
    running = "running" in states[0]
    through = init and not is_sidecar(container) and run is not None and has_succeeded(run)
    status = {
        "name": container["name"],
        "state": states[0],
        "lastState": states[1] if len(states) > 1 else {},
        "ready": through if init and not is_sidecar(container) else running,
        "restartCount": run.attempt if run else 0,
        "image": run.image if run else container["image"],
        "imageID": run.image_id if run else "",
        "started": running,
    }
    return filled(status, containerID=f"{seen.runtime}://{run.id}" if run else None)


def _waiting(seen: Observation, container: Object, run: Container | None) -> Object | None:
    name, pod = container["name"], seen.pod
    if run and run.state == "running":
        return None
    if name in seen.plan.resting:
        message = (
            f"back-off {go_duration(seen.plan.resting[name])} restarting failed container={name} "
            f"pod={name_of(pod)}_{namespace_of(pod)}({uid_of(pod)})"
        )
        return {"reason": "CrashLoopBackOff", "message": message}
    if (setback := seen.setbacks.get(name)) and not (run and seen.plan.ending):
        return {"reason": setback.reason, "message": setback.message}
    if run and run.state == "exited":
        return None
    return {"reason": "PodInitializing" if "initContainers" in pod["spec"] else "ContainerCreating"}


def _state(run: Container, runtime: str) -> Object:
    started, finished = (timestamp(t) if t else None for t in (run.started_at, run.finished_at))
    if run.state == "running":
        return {"running": {"startedAt": started}}
    facts = {"exitCode": run.exit_code, "startedAt": started, "finishedAt": finished}
    words = {"reason": run.reason or None, "message": run.message or None}
    return {"terminated": filled(facts, **words, containerID=f"{runtime}://{run.id}")}


def _conditions(
    seen: Observation, phase: str, inits: list[Object], mains: list[Object]
) -> list[Object]:
    pod, sandbox = seen.pod, seen.state.sandbox
    sidecars = [each["name"] for each in pod["spec"].get("initContainers", ()) if is_sidecar(each)]
    lasting = [*(status for status in inits if status["name"] in sidecars), *mains]
    unready = " ".join(status["name"] for status in lasting if not status["ready"])
    begun = any("containerID" in status for status in mains)
    incomplete = " ".join(status["name"] for status in inits if not status["ready"] and not begun)
    initialized: Object = {"status": "True"}
    if incomplete:
        message = f"containers with incomplete status: [{incomplete}]"
        initialized = _no("ContainersNotInitialized", message)
    containers: Object = {"status": "True"}
    if phase == "Succeeded":
        initialized, containers = initialized | {"reason": "PodCompleted"}, _no("PodCompleted")
    elif phase == "Failed":
        containers = _no("PodFailed")
    elif unready:
        containers = _no("ContainersNotReady", f"containers with unready status: [{unready}]")
    return [
        {"type": "PodReadyToStartContainers", "status": str(bool(sandbox and sandbox.ready))},
        {"type": "Initialized"} | initialized,
        {"type": "Ready"} | (_gates(pod) if containers["status"] == "True" else containers),
        {"type": "ContainersReady"} | containers,
        {"type": "PodScheduled", "status": "True"},
    ]


def _gates(pod: Object) -> Object:
    gates = (gate["conditionType"] for gate in pod["spec"].get("readinessGates", ()))
    closed = [
        f'the status of pod readiness gate "{gate}" is not "True"'
        for gate in gates
        if not condition_holds(pod, gate)
    ]
    return _no("ReadinessGatesNotReady", ", ".join(closed)) if closed else {"status": "True"}


def _no(reason: str, message: str | None = None) -> Object:
    return filled({"status": "False", "reason": reason}, message=message)
