"""A pod's row in `kubectl get`, where one word has to sum up all of its containers.

Words such as CrashLoopBackOff, Init:0/2 and Terminating are not phases of a pod. They are worked
out here, from the containers' states and the deletion timestamp.

Upstream: printPod, in pkg/printers/internalversion/printers.go.
"""

from collections.abc import Sequence

from kubeling.machinery.conditions import condition_holds, conditions_of, find_condition
from kubeling.machinery.objects import Object, dig, is_terminating, text_at
from kubeling.registry.rest.columns import AGE, NAME, Column, age, value_at
from kubeling.rules.pods import is_finished, is_sidecar


def _sidecars(pod: Object) -> set[str]:
    return {c["name"] for c in pod["spec"].get("initContainers", ()) if is_sidecar(c)}


def _init_statuses(pod: Object) -> Sequence[Object]:
    return pod["status"].get("initContainerStatuses") or ()


def _main_and_sidecar_statuses(pod: Object) -> list[Object]:
    names = _sidecars(pod)
    sidecars = [status for status in _init_statuses(pod) if status["name"] in names]
    return [*sidecars, *pod["status"].get("containerStatuses", ())]


def _reason(state: Object) -> str:
    """Why a container is not running, if it says."""
    if ended := state.get("terminated"):
        how = f"Signal:{ended['signal']}" if "signal" in ended else f"ExitCode:{ended['exitCode']}"
        return ended.get("reason") or how
    return text_at(state, "waiting", "reason")


def _initializing(pod: Object) -> str:
    sidecars = _sidecars(pod)
    for index, status in enumerate(_init_statuses(pod)):
        succeeded = dig(status, "state", "terminated", "exitCode") == 0
        if not succeeded and not (status["name"] in sidecars and status.get("started")):
            reason = _reason(status["state"])
            progress = f"{index}/{len(pod['spec'].get('initContainers', ()))}"
            return f"Init:{progress if reason in ('', 'PodInitializing') else reason}"
    return ""


def _is_serving(status: Object) -> bool:
    return status["ready"] and "running" in status["state"]


def _containers_summary(pod: Object) -> str:
    statuses = pod["status"].get("containerStatuses", ())
    summary = next(filter(None, (_reason(status["state"]) for status in statuses)), "")
    if summary != "Completed":
        return summary
    serving = any(map(_is_serving, statuses))
    if serving and condition_holds(pod, "Ready"):
        return "Running"
    failures = (s["state"] for s in statuses if dig(s, "state", "terminated", "exitCode"))
    return next(map(_reason, failures), "NotReady" if serving else summary)


def _summary(pod: Object, _: float) -> str:
    status = pod["status"]
    if is_terminating(pod) and status.get("reason") == "NodeLost":
        return "Unknown"
    if is_terminating(pod) and not is_finished(pod):
        return "Terminating"
    summary = _initializing(pod)
    if not summary or condition_holds(pod, "Initialized"):
        summary = _containers_summary(pod) or summary
    if dig(find_condition(conditions_of(pod), "PodScheduled"), "reason") == "SchedulingGated":
        return summary or "SchedulingGated"
    return summary or status.get("reason") or status.get("phase", "")


def _ready(pod: Object, _: float) -> str:
    total = len(pod["spec"]["containers"]) + len(_sidecars(pod))
    return f"{sum(map(_is_serving, _main_and_sidecar_statuses(pod)))}/{total}"


def _restarts(pod: Object, now: float) -> str:
    initializing = _initializing(pod) and not condition_holds(pod, "Initialized")
    statuses = _init_statuses(pod) if initializing else _main_and_sidecar_statuses(pod)
    count = sum(status["restartCount"] for status in statuses)
    ends = (dig(status, "lastState", "terminated", "finishedAt", default="") for status in statuses)
    latest = max(ends, default="")
    return f"{count} ({age(latest, now)} ago)" if count and latest else str(count)


def _gates(pod: Object, _: float) -> str:
    gates = [gate["conditionType"] for gate in pod["spec"].get("readinessGates", ())]
    return f"{sum(condition_holds(pod, g) for g in gates)}/{len(gates)}" if gates else "<none>"


POD_COLUMNS = [
    NAME,
    Column("Ready", _ready),
    Column("Status", _summary),
    Column("Restarts", _restarts),
    AGE,
    Column("IP", value_at("status.podIP", "<none>"), wide=True),
    Column("Node", value_at("spec.nodeName", "<none>"), wide=True),
    Column("Nominated Node", value_at("status.nominatedNodeName", "<none>"), wide=True),
    Column("Readiness Gates", _gates, wide=True),
]
