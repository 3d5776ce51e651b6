"""One container's entry in its pod's status.

A runtime knows only runs that are going on or have ended. `waiting` is the kubelet's own word for a
container that it means to start, with the reason why it has not. So a container in
`CrashLoopBackOff` is waiting, and the run that crashed is its `lastState`.

Upstream: `convertToAPIContainerStatuses`, in pkg/kubelet/kubelet_pods.go.
Differs: there is no `user`, and the image is named as in the spec.
"""

from kubeling.kubelet.sync.input import LOST, SyncInput, has_succeeded
from kubeling.kubelet.sync.planning import PodPlan
from kubeling.machinery.objects import EMPTY, Object, filled, name_of, namespace_of, uid_of
from kubeling.machinery.sharing import once_per_value
from kubeling.machinery.times import go_duration, timestamp
from kubeling.rules.pods import is_sidecar
from kubeling.runtime.state import Container

_NEVER_RAN = {
    "exitCode": 137,
    "reason": "ContainerStatusUnknown",
    "message": LOST,
    "startedAt": None,
    "finishedAt": None,
}


def full_pod_name(pod: Object) -> str:
    """`NAME_NAMESPACE(UID)`, as Kubernetes' messages have it."""
    return f"{name_of(pod)}_{namespace_of(pod)}({uid_of(pod)})"


def container_status(
    sync: SyncInput, plan: PodPlan, container: Object, field: str, scheme: str
) -> Object:
    """`field` is the spec's list that has the container, and `scheme` the runtime's name."""
    runs = sync.state.runs_of(container["name"])
    run = runs[0] if runs else None
    # The first of these becomes `state`, and the second `lastState`.
    shown = (each for each in runs if each.state == "exited" or _is_running(sync, each))
    states = [_state(each, scheme) for each in shown]
    if waiting := _waiting(sync, plan, container, run, field):
        states.insert(0, {"waiting": waiting})
    elif run is None or run.state == "created":
        states.insert(0, {"terminated": _NEVER_RAN})
    running = run if "running" in states[0] else None
    if field == "initContainers" and not is_sidecar(container):
        ready = has_succeeded(run)
    else:
        ready = bool(running and field != "ephemeralContainers" and sync.health_of(running).ready)
    status = {
        "name": container["name"],
        "state": states[0],
        "lastState": states[1] if len(states) > 1 else EMPTY,
        "ready": ready,
        "restartCount": run.attempt if run else 0,
        "image": run.image if run else container["image"],
        "imageID": run.image_id if run else "",
    }
    return filled(
        status,
        started=None if field == "ephemeralContainers" else sync.has_started(running),
        containerID=f"{scheme}://{run.id}" if run else None,
        allocatedResources=container["resources"].get("requests"),
        resources=run.resources if run and run.is_alive else container["resources"],
        volumeMounts=_mounts(container) or None,
    )


def _is_running(sync: SyncInput, run: Container) -> bool:
    """A container does not count as running before its postStart hook is through."""
    return run.state == "running" and sync.health_of(run).post_start_done


def _waiting(
    sync: SyncInput, plan: PodPlan, container: Object, run: Container | None, field: str
) -> Object | None:
    """The `waiting` state, or None if the container is to be shown as running or terminated."""
    name, spec = container["name"], sync.pod["spec"]
    if run and _is_running(sync, run):
        return None
    if run and run.state == "exited":
        if plan.kill_at is not None or field == "ephemeralContainers":
            return None
        if not sync.restarts(container, run):
            return None
    elif plan.is_over and _was_due(sync, field):
        return None
    if name in plan.crash_looping:
        subject = f"container={name} pod={full_pod_name(sync.pod)}"
        message = f"back-off {go_duration(plan.crash_looping[name])} restarting failed {subject}"
        return {"reason": "CrashLoopBackOff", "message": message}
    if backoff := sync.worker_state.backoffs.get(name):
        return {"reason": backoff.reason, "message": backoff.message}
    # The API takes an exit as final unless the restart policy says otherwise.
    if run and run.state == "exited" and run.id not in sync.worker_state.stops:
        return None
    return {"reason": "PodInitializing" if "initContainers" in spec else "ContainerCreating"}


def _was_due(sync: SyncInput, field: str) -> bool:
    """Whether the init containers had let it start. If not, it stays waiting when the pod ends."""
    inits = (each for each in sync.pod["spec"].get("initContainers", ()) if not is_sidecar(each))
    return field == "containers" and all(has_succeeded(sync.state.latest(c["name"])) for c in inits)


def _state(run: Container, scheme: str) -> Object:
    started, finished = (timestamp(t) if t else None for t in (run.started_at, run.finished_at))
    if run.state == "running":
        return {"running": {"startedAt": started}}
    facts = {"exitCode": run.exit_code, "startedAt": started, "finishedAt": finished}
    words = {"reason": run.reason or None, "message": run.message or None}
    return {"terminated": filled(facts, **words, containerID=f"{scheme}://{run.id}")}


@once_per_value
def _mounts(container: Object) -> list[Object]:
    return [_mount(each) for each in container.get("volumeMounts", ())]


def _mount(mount: Object) -> Object:
    status = {"name": mount["name"], "mountPath": mount["mountPath"]}
    if not mount.get("readOnly"):
        return status
    recursive = "Enabled" if mount.get("recursiveReadOnly") == "Enabled" else "Disabled"
    return status | {"readOnly": True, "recursiveReadOnly": recursive}
