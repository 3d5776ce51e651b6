"""The checks that the restricted standard adds to the baseline.

The baseline only forbids. These also demand, so an ordinary pod fails them: it must drop all
capabilities, run as a user other than root, and name a seccomp profile.

Upstream: the `Check` functions, such as `CheckRunAsNonRoot`, in
staging/src/k8s.io/pod-security-admission/policy.
"""

from collections.abc import Iterator

from kubeling.machinery.objects import dig
from kubeling.registry.admission.pod_security import baseline
from kubeling.registry.admission.pod_security.subject import Subject, Violation, containers, setting
from kubeling.registry.admission.pod_security.words import distinct, listed, use

_HARMLESS_VOLUMES = (
    *("configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image"),
    *("persistentVolumeClaim", "projected", "secret"),
)


def _is_held_to_linux_rules(pod: Subject) -> bool:
    return pod.minor < 25 or dig(pod.spec, "os", "name") != "windows"


def privilege_escalation(pod: Subject) -> Iterator[Violation]:
    field = "allowPrivilegeEscalation"
    names = [each["name"] for each in pod.containers if setting(each, field) is not False]
    if names and _is_held_to_linux_rules(pod):
        detail = f"{containers(names)} must set securityContext.{field}=false"
        yield Violation(f"{field} != false", detail)


def capabilities(pod: Subject) -> Iterator[Violation]:
    details = list(baseline.added_capabilities(pod, ("NET_BIND_SERVICE",)))
    dropped = ((each["name"], setting(each, "capabilities.drop") or ()) for each in pod.containers)
    if names := [name for name, drops in dropped if "ALL" not in drops]:
        details.insert(0, f'{containers(names)} must set securityContext.capabilities.drop=["ALL"]')
    if details and _is_held_to_linux_rules(pod):
        yield Violation("unrestricted capabilities", "; ".join(details))


def volume_types(pod: Subject) -> Iterator[Violation]:
    volumes = [v for v in pod.spec.get("volumes", ()) if v.keys().isdisjoint(_HARMLESS_VOLUMES)]
    if names := [volume["name"] for volume in volumes]:
        types = distinct(min(volume.keys() - {"name"}, default="unknown") for volume in volumes)
        detail = f"{use('volume', names)} {listed('restricted volume type', types)}"
        yield Violation("restricted volume types", detail)


def non_root(pod: Subject) -> Iterator[Violation]:
    reason, field = "runAsNonRoot != true", "securityContext.runAsNonRoot"
    if found := pod.find("runAsNonRoot", lambda value: not value):
        yield Violation(reason, f"{found.who} must not set {field}=false")
    elif names := pod.lacking("runAsNonRoot"):
        yield Violation(reason, f"pod or {containers(names)} must set {field}=true")


def root_user(pod: Subject) -> Iterator[Violation]:
    if found := pod.find("runAsUser", lambda user: user == 0):
        yield Violation("runAsUser=0", f"{found.who} must not set runAsUser=0")


def seccomp(pod: Subject) -> Iterator[Violation]:
    if not _is_held_to_linux_rules(pod):
        return
    if unconfined := list(baseline.seccomp(pod)):
        yield from unconfined
    elif names := pod.lacking("seccompProfile"):
        yield Violation(
            "seccompProfile",
            f"pod or {containers(names)} must set securityContext.seccompProfile.type "
            'to "RuntimeDefault" or "Localhost"',
        )
