"""Security contexts as CRI wants them: who a container is, what it may do and what it sees.

What a caller leaves unset in CRI is unsafe: all of `/proc` is open, and the pod's containers share
their processes. The safe defaults that users know are the kubelet's doing, and so are set here.
`runAsNonRoot` is checked here too, since it takes the image to know the user.

Upstream: `determineEffectiveSecurityContext`, in pkg/kubelet/kuberuntime/security_context.go.
"""

from typing import Any

from kubeling.machinery.objects import EMPTY, Object, dig, filled
from kubeling.rules.pods import all_containers
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.protocol import Launch, misconfigured

_POD, _CONTAINER, _NODE, _TARGET = range(4)
_PROFILES = ("RuntimeDefault", "Unconfined", "Localhost")
_MASKED = [f"/proc/{name}" for name in ("acpi", "asound", "interrupts", "kcore", "keys", "scsi")]
_MASKED += ["/proc/latency_stats", "/proc/timer_list", "/proc/timer_stats", "/proc/sched_debug"]
_MASKED += ["/sys/firmware", "/sys/devices/virtual/powercap"]
_READ_ONLY = [f"/proc/{name}" for name in ("bus", "fs", "irq", "sys", "sysrq-trigger")]


def sandbox_security(spec: Object) -> Object:
    """A sandbox must be privileged if any of its containers is."""
    security = {
        "namespace_options": _namespaces(spec),
        "privileged": any(dig(c, "securityContext", "privileged") for c in all_containers(spec)),
        "seccomp": {"profile_type": _PROFILES.index("RuntimeDefault")},
    }
    return filled(security, selinux_options=spec["securityContext"].get("seLinuxOptions"))


def container_security(layout: Layout, launch: Launch, image: Any) -> Object:
    """A field of the container's security context overrides that of the pod's."""
    pod_spec = launch.pod["spec"]
    wanted = pod_spec["securityContext"] | launch.spec.get("securityContext", EMPTY)
    namespaces = _namespaces(pod_spec)
    if launch.target and namespaces["pid"] == _CONTAINER:
        namespaces |= {"pid": _TARGET, "target_id": launch.target.id}
    groups = [wanted["fsGroup"]] if "fsGroup" in wanted else []
    seccomp = {"type": "RuntimeDefault" if launch.seccomp_default else "Unconfined"}
    apparmor = wanted.get("appArmorProfile")
    security = {
        "namespace_options": namespaces,
        "privileged": wanted.get("privileged", False),
        "capabilities": {
            f"{verb}_capabilities": dig(wanted, "capabilities", verb) for verb in ("add", "drop")
        },
        "readonly_rootfs": wanted.get("readOnlyRootFilesystem", False),
        "no_new_privs": wanted.get("allowPrivilegeEscalation") is False,
        "supplemental_groups": [*groups, *wanted.get("supplementalGroups", ())],
        "supplemental_groups_policy": int(wanted.get("supplementalGroupsPolicy") == "Strict"),
        "masked_paths": _MASKED,
        "readonly_paths": _READ_ONLY,
        "seccomp": _profile(wanted.get("seccompProfile", seccomp), f"{layout.seccomp}/"),
    }
    return filled(
        security | _identity(launch, wanted, image),
        apparmor=apparmor and _profile(apparmor),
        selinux_options=wanted.get("seLinuxOptions"),
    )


def _namespaces(spec: Object) -> Object:
    own_processes = _POD if spec.get("shareProcessNamespace") else _CONTAINER
    return {
        "network": _NODE if spec.get("hostNetwork") else _POD,
        "pid": _NODE if spec.get("hostPID") else own_processes,
        "ipc": _NODE if spec.get("hostIPC") else _POD,
    }


def _profile(profile: Object, prefix: str = "") -> Object:
    local = prefix + profile["localhostProfile"] if profile["type"] == "Localhost" else ""
    return {"profile_type": _PROFILES.index(profile["type"]), "localhost_ref": local}


def _identity(launch: Launch, wanted: Object, image: Any) -> Object:
    user = wanted.get("runAsUser", None if image.username else image.uid.value)
    if wanted.get("runAsNonRoot") and not user:
        why = "container has runAsNonRoot and image will run as root"
        if "runAsUser" in wanted:
            why = "container's runAsUser breaks non-root policy"
        elif user is None:
            why = f"container has runAsNonRoot and image has non-numeric user ({image.username})"
            why += ", cannot verify user is non-root"
        raise misconfigured(f"{why} (container: {launch.spec['name']})")
    if "runAsUser" not in wanted and "runAsGroup" not in wanted:
        return {}  # the image's user and group apply
    return filled(
        {},
        run_as_user=None if user is None else {"value": user},
        run_as_username=image.username if user is None else None,
        run_as_group={"value": wanted["runAsGroup"]} if "runAsGroup" in wanted else None,
    )
