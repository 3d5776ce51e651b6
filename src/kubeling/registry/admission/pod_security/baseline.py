"""The checks of the baseline standard, which closes the known ways from a pod onto its node.

An ordinary pod, which sets nothing, passes them all. Each check yields at most one violation.

Upstream: the `Check` functions, such as `CheckHostPorts`, in
staging/src/k8s.io/pod-security-admission/policy.
"""

from collections.abc import Collection, Iterator

from kubeling.machinery.field_errors import shown
from kubeling.machinery.objects import Object, dig
from kubeling.registry.admission.pod_security.subject import Subject, Violation, containers, setting
from kubeling.registry.admission.pod_security.words import distinct, listed, plural, quoted, use

_CONFINED = ("RuntimeDefault", "Localhost")
_APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
_DEFAULT_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"),
    *("NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
# Each value is allowed from this minor version on.
_SELINUX_TYPES = {"container_t": 0, "container_init_t": 0, "container_kvm_t": 0}
_SELINUX_TYPES |= {"container_engine_t": 31}
_SYSCTLS = {
    "kernel.shm_rmid_forced": 0,
    "net.ipv4.ip_local_port_range": 0,
    "net.ipv4.ip_unprivileged_port_start": 0,
    "net.ipv4.ping_group_range": 0,
    "net.ipv4.tcp_syncookies": 0,
    "net.ipv4.ip_local_reserved_ports": 27,
    "net.ipv4.tcp_fin_timeout": 29,
    "net.ipv4.tcp_keepalive_intvl": 29,
    "net.ipv4.tcp_keepalive_probes": 29,
    "net.ipv4.tcp_keepalive_time": 29,
    "net.ipv4.tcp_rmem": 32,
    "net.ipv4.tcp_wmem": 32,
}


def app_armor(pod: Subject) -> Iterator[Violation]:
    found = pod.find("appArmorProfile.type", lambda type_: type_ not in _CONFINED)
    keys = {key for key in pod.annotations if key.startswith(_APP_ARMOR)}
    annotated = _unconfined_annotations(pod, keys, "", "runtime/default")
    if values := distinct(found.values) + annotated:
        if annotated:
            found.culprits.append(plural("annotation", annotated))
        detail = f"{found.who} must not set AppArmor profile type to {quoted(values)}"
        yield Violation(plural("forbidden AppArmor profile", values), detail)


def _unconfined_annotations(pod: Subject, keys: Collection[str], *defaults: str) -> list[str]:
    """`key="profile"` for each of these annotations that names no default or local profile."""
    return distinct(
        f"{key}={shown(profile)}"
        for key, profile in pod.annotations.items()
        if key in keys and profile not in defaults and not profile.startswith("localhost/")
    )


def capabilities(pod: Subject) -> Iterator[Violation]:
    for detail in added_capabilities(pod, _DEFAULT_CAPABILITIES):
        yield Violation("non-default capabilities", detail)


def added_capabilities(pod: Subject, allowed: Collection[str]) -> Iterator[str]:
    names, added = pod.offenders(
        lambda each: (c for c in setting(each, "capabilities.add") or () if c not in allowed)
    )
    if names:
        yield (
            f"{containers(names)} must not include {quoted(distinct(added))} "
            "in securityContext.capabilities.add"
        )


def host_namespaces(pod: Subject) -> Iterator[Violation]:
    if shared := [name for name in ("hostNetwork", "hostPID", "hostIPC") if pod.spec.get(name)]:
        yield Violation("host namespaces", ", ".join(f"{name}=true" for name in shared))


def host_paths(pod: Subject) -> Iterator[Violation]:
    if names := [volume["name"] for volume in pod.spec.get("volumes", ()) if "hostPath" in volume]:
        yield Violation("hostPath volumes", listed("volume", names))


def host_ports(pod: Subject) -> Iterator[Violation]:
    names, found = pod.offenders(
        lambda each: (str(port["hostPort"]) for port in each.get("ports", ()) if "hostPort" in port)
    )
    if ports := distinct(found):
        detail = f"{use('container', names)} {plural('hostPort', ports)} {', '.join(ports)}"
        yield Violation("hostPort", detail)


def probe_hosts(pod: Subject) -> Iterator[Violation]:
    """The kubelet makes these calls, so a `host` would let a pod reach what only the node can."""
    names, hosts = pod.offenders(_hosts_called)
    if names and pod.minor >= 34:
        called = listed("probe or lifecycle host", distinct(hosts))
        yield Violation("probe or lifecycle host", f"{use('container', distinct(names))} {called}")


def _hosts_called(container: Object) -> Iterator[str]:
    handlers = [container.get(f"{probe}Probe") for probe in ("liveness", "readiness", "startup")]
    handlers += [dig(container, "lifecycle", hook) for hook in ("postStart", "preStop")]
    hosts = (dig(each, action, "host") for each in handlers for action in ("httpGet", "tcpSocket"))
    return filter(None, hosts)


def privileged(pod: Subject) -> Iterator[Violation]:
    if found := pod.find("privileged", bool):
        yield Violation("privileged", f"{found.who} must not set securityContext.privileged=true")


def proc_mount(pod: Subject) -> Iterator[Violation]:
    if found := pod.find("procMount", lambda type_: type_ != "Default"):
        types = quoted(distinct(found.values))
        detail = f"{found.who} must not set securityContext.procMount to {types}"
        yield Violation("procMount", detail)


def selinux(pod: Subject) -> Iterator[Violation]:
    def faults(options: list[Object]) -> list[str]:
        given = (each["type"] for each in options if "type" in each)
        types = distinct(type_ for type_ in given if not _allows(pod, _SELINUX_TYPES, type_))
        fields = [field for field in ("user", "role") if any(field in each for each in options)]
        forbidden = [f"{field} may not be set" for field in fields]
        return [listed("type", types), *forbidden] if types else forbidden

    if found := pod.find("seLinuxOptions", lambda options: faults([options])):
        what = "; ".join(faults(found.values))
        detail = f"{found.who} set forbidden securityContext.seLinuxOptions: {what}"
        yield Violation("seLinuxOptions", detail)


def _allows(pod: Subject, allowed_since: dict[str, int], value: str) -> bool:
    return value in allowed_since and allowed_since[value] <= pod.minor


def seccomp(pod: Subject) -> Iterator[Violation]:
    if pod.minor < 19:
        yield from _seccomp_annotations(pod)
    elif found := pod.find("seccompProfile.type", lambda type_: type_ not in _CONFINED):
        types = quoted(distinct(found.values))
        detail = f"{found.who} must not set securityContext.seccompProfile.type to {types}"
        yield Violation("seccompProfile", detail)


def _seccomp_annotations(pod: Subject) -> Iterator[Violation]:
    """Before 1.19, a seccomp profile was chosen by an annotation."""
    keys = ["seccomp.security.alpha.kubernetes.io/pod"]
    keys += [f"container.seccomp.security.alpha.kubernetes.io/{c['name']}" for c in pod.containers]
    if found := _unconfined_annotations(pod, keys, "runtime/default", "docker/default"):
        detail = f"forbidden {plural('annotation', found)} {', '.join(found)}"
        yield Violation("seccompProfile", detail)


def sysctls(pod: Subject) -> Iterator[Violation]:
    given = (sysctl["name"] for sysctl in setting(pod.spec, "sysctls") or ())
    if names := [name for name in given if not _allows(pod, _SYSCTLS, name)]:
        yield Violation("forbidden sysctls", ", ".join(names))


def host_process(pod: Subject) -> Iterator[Violation]:
    if found := pod.find("windowsOptions.hostProcess", bool):
        detail = f"{found.who} must not set securityContext.windowsOptions.hostProcess=true"
        yield Violation("hostProcess", detail)
