"""What a person would look up first when something is wrong: objects, events and logs.

A failed test's cluster is gone by the time anybody reads the report. So the report gets what
`kubectl get`, `describe` and `logs` would have shown of whatever looks unhealthy, cut to a length
that can be read.
"""

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping

from kubeling.kubelet.kubelet import Kubelet
from kubeling.machinery.conditions import condition_holds, conditions_of
from kubeling.machinery.objects import (
    Object,
    count_at,
    dig,
    finalizers_of,
    is_terminating,
    key_of,
    revision_of,
    text_at,
    uid_of,
)
from kubeling.machinery.resources import EVENTS, PODS
from kubeling.registry.rest.registry import Registry
from kubeling.rules.pods import all_containers
from kubeling.runtime.simulated import SimulatedRuntime

_MOST_OBJECTS, _MOST_EVENTS, _MOST_LOGS, _MOST_LINES = 30, 25, 5, 40
_WELL_IF_TRUE = ("Ready", "Available", "Progressing", "Established", "NamesAccepted", "Synced")
_WELL_IF_FALSE = ("Failed", "ReplicaFailure", "Degraded", "Stalled", "MemoryPressure")
_REPLICATED = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")


async def diagnose(registry: Registry, kubelet: Kubelet, runtime: SimulatedRuntime) -> str:
    tables = {kind.table: registry.store.cache.table(kind.table) for kind in registry.kinds}
    events = sorted(registry.table(EVENTS).scan(), key=revision_of)
    unhealthy = _unhealthy((obj for table in tables.values() for obj in table.scan()), events)
    unmatched = runtime.keys_without_match(registry.table(PODS).scan())
    pretended = list(registry.pretence.lines)
    return "\n".join(
        [
            *_section(f"Unhealthy objects at {registry.timestamp()}", unhealthy),
            *(_section("Keys that matched no container's image", unmatched) if unmatched else ()),
            *(_section("Pretended", pretended) if pretended else ()),
            *_section("Recent events", list(map(_event_line, events[-_MOST_EVENTS:]))),
            *[line async for section in _logs(registry, kubelet) for line in section],
        ]
    )


def diagnose_listed(place: str, objects: list[Object], logs: Mapping[str, str]) -> str:
    """The same for a cluster elsewhere, from the objects and Events that it has listed."""
    events = [obj for obj in objects if (obj["apiVersion"], obj["kind"]) == EVENTS[:2]]
    events.sort(key=revision_of)
    lines = _section(f"Unhealthy objects {place}", _unhealthy(objects, events))
    lines += _section("Recent events", list(map(_event_line, events[-_MOST_EVENTS:])))
    for source, log in logs.items():
        lines += _section(f"Log of {source}", log.splitlines())
    return "\n".join(lines)


def _unhealthy(objects: Iterable[Object], events: list[Object]) -> list[str]:
    """Why a pod waits for a volume is not in its status, and the event may be an old one."""
    failed_mounts = {
        text_at(event, "involvedObject", "uid"): _explained("a volume is missing", event)
        for event in events
        if event.get("reason") == "FailedMount"
    }
    unhealthy = []
    for obj in objects:
        troubles = list(_troubles(obj))
        if troubles and _awaits_sandbox(obj) and (why := failed_mounts.get(uid_of(obj))):
            troubles.append(why)
        if troubles:
            name = "/".join(filter(None, key_of(obj)))
            unhealthy.append(f"{obj['kind']} {name}: {'; '.join(troubles)}")
    if (surplus := len(unhealthy) - _MOST_OBJECTS) > 0:
        unhealthy[_MOST_OBJECTS:] = [f"and {surplus} more"]
    return unhealthy


def _awaits_sandbox(obj: Object) -> bool:
    is_pod = (obj["apiVersion"], obj["kind"]) == PODS[:2]
    return is_pod and not condition_holds(obj, "PodReadyToStartContainers")


async def _logs(registry: Registry, kubelet: Kubelet) -> AsyncIterator[list[str]]:
    """The logs of the pods that run programs, healthy or not.

    An operator that looks healthy often says in its log what it lacks.
    """
    for pod in list(filter(kubelet.runtime.has_files, registry.table(PODS).scan()))[:_MOST_LOGS]:
        state = await kubelet.observe(pod)
        for run in filter(None, (state.latest(c["name"]) for c in all_containers(pod["spec"]))):
            log = b"".join(line.text for line in kubelet.runtime.open_log(pod, run)())
            lines = log.decode(errors="replace").splitlines()[-_MOST_LINES:]
            yield _section(f"Log of {'/'.join(key_of(pod))}, container {run.name}", lines)


def _section(title: str, lines: list[str]) -> list[str]:
    return [f"{title}:{'' if lines else ' none'}", *(f"  {line}" for line in lines)]


def _troubles(obj: Object) -> Iterator[str]:
    if is_terminating(obj):
        held = ", ".join(finalizers_of(obj))
        yield f"terminating, held by {held}" if held else "terminating"
    status = obj.get("status")
    if not isinstance(status, dict) or status.get("phase") == "Succeeded":
        return
    built_in = obj["apiVersion"] in ("v1", "apps/v1")
    if built_in and obj["kind"] == "Pod":
        yield from _pod_troubles(obj)
        return
    if status.get("phase") in ("Pending", "Failed", "Lost"):
        yield status["phase"]
    if built_in:
        yield from _missing_replicas(obj)
    yield from _bad_conditions(obj, _WELL_IF_TRUE)


def _missing_replicas(obj: Object) -> Iterator[str]:
    ready = wanted = 0
    if obj["kind"] == "DaemonSet":
        ready = count_at(obj, "status", "numberReady")
        wanted = count_at(obj, "status", "desiredNumberScheduled")
    elif obj["kind"] in _REPLICATED:
        ready, wanted = count_at(obj, "status", "readyReplicas"), count_at(obj, "spec", "replicas")
    if ready < wanted:
        yield f"{ready} of {wanted} ready"


def _pod_troubles(pod: Object) -> Iterator[str]:
    status = pod["status"]
    found = list(_bad_conditions(pod, ("PodScheduled",)))
    if status.get("reason"):
        found.append(_explained(status["phase"], status))
    for each in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        name = f"container {each['name']}"
        ended = each["state"].get("terminated") or dig(each, "lastState", "terminated")
        if waiting := each["state"].get("waiting"):
            found.append(_explained(f"{name} is waiting", waiting))
        if ended and ended["exitCode"]:
            found.append(_explained(f"{name} exited with {ended['exitCode']}", ended))
    pending = ["Pending"] if status.get("phase") == "Pending" else []
    yield from found or list(_bad_conditions(pod, ("Ready",))) or pending


def _bad_conditions(obj: Object, well_if_true: tuple[str, ...]) -> Iterator[str]:
    conditions = conditions_of(obj)  # a custom resource may keep anything there
    for condition in conditions if isinstance(conditions, list) else ():
        type_, status = text_at(condition, "type"), str(dig(condition, "status"))
        if type_ in (_WELL_IF_FALSE if status == "True" else well_if_true):
            yield _explained(f"{type_}={status}", condition)


def _explained(what: str, facts: Object) -> str:
    why = ": ".join(str(facts[field]) for field in ("reason", "message") if facts.get(field))
    return f"{what} ({why})" if why else what


def _event_line(event: Object) -> str:
    when = event.get("lastTimestamp") or event.get("eventTime") or ""
    about = "/".join(text_at(event, "involvedObject", field) for field in ("kind", "name"))
    count = event.get("count") or count_at(event, "series", "count")
    words = (when[11:19], event.get("type"), event.get("reason"), f"{about}:", event.get("message"))
    return " ".join(filter(None, words)) + (f" (x{count})" if count > 1 else "")
