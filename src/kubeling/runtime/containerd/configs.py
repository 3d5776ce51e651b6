"""A pod and its containers as CRI wants them. CRI's defaults are unsafe, so we use none."""

from collections.abc import Iterator, Sequence
from typing import Any

from kubeling.model.objects import EMPTY, Object, dig, filled, name_of
from kubeling.model.pods import all_containers, qos_class
from kubeling.model.quantity import parse_quantity
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.protocol import Launch, Mount, RuntimeFailure
from kubeling.runtime.state import PodRef

POD_LABELS = ("io.kubernetes.pod.namespace", "io.kubernetes.pod.name", "io.kubernetes.pod.uid")
IMAGE_NOTE, BACK_OFF_NOTE = "io.kubeling.image", "io.kubeling.back-off"

_POD, _CONTAINER, _NODE = range(3)
_RUNTIME_DEFAULT, _UNCONFINED = range(2)
_CPU_PERIOD, _LARGEST = 100_000, 2**62
_OOM_SCORES = {"Guaranteed": -997, "Burstable": 900, "BestEffort": 1000}
_MASKED = [f"/proc/{name}" for name in ("acpi", "asound", "interrupts", "kcore", "keys", "scsi")]
_MASKED += ["/proc/latency_stats", "/proc/timer_list", "/proc/timer_stats", "/proc/sched_debug"]
_MASKED += ["/sys/firmware", "/sys/devices/virtual/powercap"]
_READ_ONLY = [f"/proc/{name}" for name in ("bus", "fs", "irq", "sys", "sysrq-trigger")]


def host_name(pod: Object) -> str:
    return pod["spec"].get("hostname") or name_of(pod)[:63].rstrip("-.")


def log_name(container: str, attempt: int) -> str:
    return f"{container}.{attempt}.log"


def unsupported_features(spec: Object) -> Iterator[str]:
    """What a pod may ask for and would not get. It is refused, not run without."""
    if spec.get("hostUsers") is False:
        yield "hostUsers: false"
    yield from (field for field in ("runtimeClassName", "dnsConfig") if field in spec)
    for holder in (spec, *all_containers(spec)):
        hooks = ("livenessProbe", "readinessProbe", "startupProbe", "lifecycle", "volumeDevices")
        yield from (field for field in hooks if field in holder)
        if not spec.get("hostNetwork") and any("hostPort" in p for p in holder.get("ports", ())):
            yield "hostPort"
        if any(m.get("mountPropagation", "None") != "None" for m in holder.get("volumeMounts", ())):
            yield "mountPropagation"
        security = holder.get("securityContext", EMPTY)
        yield from (f for f in ("sysctls", "seLinuxOptions", "appArmorProfile") if security.get(f))
        if dig(security, "seccompProfile", "type") == "Localhost":
            yield "a Localhost seccomp profile"


def sandbox_config(layout: Layout, pod: Object, attempt: int) -> Object:
    ref, spec = PodRef.of(pod), pod["spec"]
    privileged = any(dig(c, "securityContext", "privileged") for c in all_containers(spec))
    security = {
        "namespace_options": _namespaces(spec),
        "privileged": privileged,
        "seccomp": {"profile_type": _RUNTIME_DEFAULT},
    }
    return {
        "metadata": ref._asdict() | {"attempt": attempt},
        "hostname": "" if spec.get("hostNetwork") else host_name(pod),
        "log_directory": str(layout.pod(ref.uid) / "logs"),
        "labels": dict(zip(POD_LABELS, ref, strict=True)),
        "linux": {"cgroup_parent": f"/{layout.pod_cgroup(ref.uid)}", "security_context": security},
    }


def container_config(launch: Launch, image: Any, mounts: Sequence[Mount]) -> Object:
    spec, labels = launch.spec, dict(zip(POD_LABELS, PodRef.of(launch.pod), strict=True))
    return {
        "metadata": {"name": spec["name"], "attempt": launch.attempt},
        "image": {"image": image.id},
        "command": launch.command,
        "args": launch.arguments,
        "working_dir": spec.get("workingDir", ""),
        "envs": [{"key": key, "value": value} for key, value in launch.environment.items()],
        "mounts": [
            {"host_path": source, "container_path": target, "readonly": read_only}
            for source, target, read_only in mounts
        ],
        "labels": labels | {"io.kubernetes.container.name": spec["name"]},
        "annotations": {IMAGE_NOTE: spec["image"], BACK_OFF_NOTE: str(launch.back_off)},
        "log_path": log_name(spec["name"], launch.attempt),
        "stdin": spec.get("stdin", False),
        "stdin_once": spec.get("stdinOnce", False),
        "tty": spec.get("tty", False),
        "linux": {"resources": _resources(launch), "security_context": _security(launch, image)},
    }


def _namespaces(spec: Object) -> Object:
    own_processes = _POD if spec.get("shareProcessNamespace") else _CONTAINER
    return {
        "network": _NODE if spec.get("hostNetwork") else _POD,
        "pid": _NODE if spec.get("hostPID") else own_processes,
        "ipc": _NODE if spec.get("hostIPC") else _POD,
    }


def _resources(launch: Launch) -> Object:
    requested_cpu, cpu, memory = (
        parse_quantity(dig(launch.spec, "resources", *path, default="0"))
        for path in (("requests", "cpu"), ("limits", "cpu"), ("limits", "memory"))
    )
    return {
        "cpu_period": _CPU_PERIOD,
        "cpu_quota": min(_LARGEST, max(1000, cpu.milli * _CPU_PERIOD // 1000)) if cpu else 0,
        "cpu_shares": min(262_144, max(2, requested_cpu.milli * 1024 // 1000)),
        "memory_limit_in_bytes": min(_LARGEST, memory.value),
        "oom_score_adj": _OOM_SCORES[qos_class(launch.pod["spec"])],
    }


def _security(launch: Launch, image: Any) -> Object:
    pod_spec = launch.pod["spec"]
    wanted = pod_spec["securityContext"] | launch.spec.get("securityContext", EMPTY)
    user = wanted.get("runAsUser", None if image.username else image.uid.value)
    if wanted.get("runAsNonRoot") and not user:
        why = "will run as root" if user == 0 else f"has non-numeric user ({image.username})"
        message = f"container has runAsNonRoot and image {why}"
        raise RuntimeFailure("CreateContainerConfigError", message)
    confined = dig(wanted, "seccompProfile", "type") == "RuntimeDefault"
    groups = [*filter(None, [wanted.get("fsGroup")]), *wanted.get("supplementalGroups", ())]
    security = {
        "namespace_options": _namespaces(pod_spec),
        "privileged": wanted.get("privileged", False),
        "capabilities": {
            f"{verb}_capabilities": dig(wanted, "capabilities", verb) for verb in ("add", "drop")
        },
        "readonly_rootfs": wanted.get("readOnlyRootFilesystem", False),
        "no_new_privs": wanted.get("allowPrivilegeEscalation") is False,
        "supplemental_groups": groups,
        "masked_paths": _MASKED,
        "readonly_paths": _READ_ONLY,
        "seccomp": {"profile_type": _RUNTIME_DEFAULT if confined else _UNCONFINED},
    }
    if "runAsUser" not in wanted and "runAsGroup" not in wanted:
        return security  # the image's user and group apply
    return filled(
        security,
        run_as_user=None if user is None else {"value": user},
        run_as_username=image.username if user is None else None,
        run_as_group={"value": wanted["runAsGroup"]} if "runAsGroup" in wanted else None,
    )
