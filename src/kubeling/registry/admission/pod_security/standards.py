"""Which checks make up each version of a standard, in the order in which they are reported.

Upstream: `checkRegistry`, in staging/src/k8s.io/pod-security-admission/policy.
"""

from kubeling.machinery.objects import Object, dig
from kubeling.machinery.release import Release
from kubeling.registry.admission.pod_security import baseline, restricted
from kubeling.registry.admission.pod_security.policy import Standard
from kubeling.registry.admission.pod_security.subject import Subject, Violation

_BASELINE = (
    baseline.app_armor,
    baseline.capabilities,
    baseline.host_namespaces,
    baseline.host_paths,
    baseline.host_ports,
    baseline.probe_hosts,
    baseline.privileged,
    baseline.proc_mount,
    baseline.selinux,
    baseline.seccomp,
    baseline.sysctls,
    baseline.host_process,
)
# With the minor version that brought it, and the baseline check that it replaces.
_RESTRICTED = (
    (restricted.privilege_escalation, 8, None),
    (restricted.capabilities, 22, baseline.capabilities),
    (restricted.volume_types, 0, baseline.host_paths),
    (restricted.non_root, 0, None),
    (restricted.root_user, 23, None),
    (restricted.seccomp, 19, baseline.seccomp),
)


def violations(standard: Standard, pod: Object, release: Release) -> list[Violation]:
    """How a pod or a template violates the baseline or the restricted standard."""
    minor = standard.minor_in(release)
    checks = list(_BASELINE)
    for check, since, replaced in _RESTRICTED:
        if standard.level == "restricted" and since <= minor:
            checks = [*(each for each in checks if each is not replaced), check]
    subject = Subject(dig(pod, "metadata", "annotations", default={}), pod["spec"], minor)
    return [violation for check in checks for violation in check(subject)]
