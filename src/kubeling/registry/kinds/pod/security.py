"""The security contexts of a pod and of its containers.

These rules refuse only what is malformed or contradicts itself. Whether a pod may be privileged in
its namespace is for the PodSecurity admission plugin to say.

Upstream: ValidateSecurityContext, in pkg/apis/core/validation/validation.go.
"""

import re

from kubeling.machinery import names
from kubeling.registry.kinds.pod.operating_systems import check_windows_options
from kubeling.registry.kinds.pod.structs import among, check_present
from kubeling.registry.validation.checks import Check, Field, Seen, passes_once

PROFILE_TYPES = ("Localhost", "RuntimeDefault", "Unconfined")
_SYSCTL = r"^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[\./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?$"
_SYSCTLS_OF_NAMESPACE = {
    "hostNetwork": r"net[./]",
    "hostIPC": r"kernel[./](sem|shm(all|max|mni|_rmid_forced)?|msg(max|mnb|mni)?)$|fs.mqueue[./]",
}
_NO_ESCALATION = "cannot set `allowPrivilegeEscalation` to false and"


def check_id(user_or_group: Field) -> None:
    user_or_group.between(0, 2**31 - 1)


def _check_groups(groups: Field) -> None:
    for group in groups:
        check_id(group)


def _check_seccomp(profile: Field) -> None:
    type_ = profile["type"].required("type is required when seccompProfile is set")
    file = profile["localhostProfile"]
    if type_.one_of(*PROFILE_TYPES).value != "Localhost":
        if file.value is not None:
            file.holding(profile.value).invalid("can only be set when seccomp type is Localhost")
    elif file.matches(names.descending_path).value is None:
        file.missing("must be set when seccomp type is Localhost")


def check_app_armor(profile: Field) -> None:
    type_ = profile["type"].required("type is required when appArmorProfile is set")
    name = profile["localhostProfile"]
    if type_.one_of(*PROFILE_TYPES).value == "Localhost":
        name.required("must be set when AppArmor type is Localhost").max_bytes(4095)
        if name and name.value != name.value.strip():
            name.invalid("must not be padded with whitespace")
    elif type_.value in PROFILE_TYPES and name.value is not None:
        name.invalid("can only be set when AppArmor type is Localhost")


def _check_relabelling(policy: Field) -> None:
    """MountOption needs the gate SELinuxMount, which is off, unless the field was set before."""
    supported = ("MountOption", "Recursive") if policy.old else ("Recursive",)
    policy.chosen_from(*supported)


_SHARED: dict[str, Check] = {
    "runAsUser": check_id,
    "runAsGroup": check_id,
    "seccompProfile": _check_seccomp,
    "appArmorProfile": check_app_armor,
    "windowsOptions": check_windows_options,
}
_OF_CONTAINER = _SHARED | {"procMount": among("Default", "Unmasked")}
_OF_POD = _SHARED | {
    "fsGroup": check_id,
    "supplementalGroups": _check_groups,
    "fsGroupChangePolicy": among("Always", "OnRootMismatch"),
    "supplementalGroupsPolicy": among("Merge", "Strict"),
    "seLinuxChangePolicy": _check_relabelling,
}


@passes_once
def check_container_security(context: Field) -> None:
    check_present(context, _OF_CONTAINER)
    if context["allowPrivilegeEscalation"].value is False:
        if context["privileged"].value:
            context.invalid(f"{_NO_ESCALATION} `privileged` to true")
        if "CAP_SYS_ADMIN" in (context["capabilities"]["add"].value or ()):
            context.invalid(f"{_NO_ESCALATION} `capabilities.Add` CAP_SYS_ADMIN")


def check_pod_security(spec: Field, containers: list[Field]) -> None:
    context = spec["securityContext"]
    check_present(context, _OF_POD)
    _check_sysctls(context["sysctls"], spec)
    if spec.value.get("shareProcessNamespace") and spec["hostPID"]:
        context["shareProcessNamespace"].holding(True).invalid(
            "ShareProcessNamespace and HostPID cannot both be enabled"
        )
    if spec["hostUsers"].value is False:
        _check_own_users(spec, containers)
        return
    for container in containers:
        if (mount := container["securityContext"]["procMount"]).value == "Unmasked":
            mount.invalid("`hostUsers` must be false to use `Unmasked`")


def _check_sysctls(sysctls: Field, spec: Field) -> None:
    seen: Seen = set()
    for sysctl in sysctls:
        if not (name := sysctl["name"].required()):
            continue
        if len(name.value) > 253 or not re.fullmatch(_SYSCTL, name.value):
            name.invalid(f"must have at most 253 characters and match regex {_SYSCTL}")
        else:
            name.unique(seen)
        for flag, pattern in _SYSCTLS_OF_NAMESPACE.items():
            if spec[flag] and re.match(pattern, name.value):
                name.invalid(f"may not be specified when '{flag}' is true")


def _check_own_users(spec: Field, containers: list[Field]) -> None:
    reason = "when `hostUsers` is false"
    paths = {"hostNetwork": "hostNetwork", "hostPID": "HostPID", "hostIPC": "HostIPC"}
    for flag, reported in paths.items():
        if spec[flag]:
            spec[reported].forbidden(reason)
    for container in containers:
        container["volumeDevices"].absent(reason)
