"""What a pod may not set on Linux or on Windows, and the options that only Windows has.

Upstream: validateLinux, validateWindows and validateWindowsSecurityContextOptions, in
pkg/apis/core/validation/validation.go.
"""

import re

from kubeling.machinery import names
from kubeling.registry.validation.checks import Field

_LINUX_IN_ANY_CONTEXT = (
    "appArmorProfile",
    "seLinuxOptions",
    "seccompProfile",
    "runAsUser",
    "runAsGroup",
    "fsGroup",
    "fsGroupChangePolicy",
    "sysctls",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "seLinuxChangePolicy",
    "capabilities",
    "readOnlyRootFilesystem",
    "privileged",
    "allowPrivilegeEscalation",
    "procMount",
)
_LINUX_IN_SPEC = ("hostUsers", "hostPID", "hostIPC", "shareProcessNamespace")
_NETBIOS_DOMAIN = r'[^\\/:*?"<>|.][^\\/:*?"<>|]{0,14}'
_DNS_LABEL = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"


def check_operating_system(spec: Field, containers: list[Field]) -> None:
    contexts = [holder["securityContext"] for holder in (spec, *containers)]
    if any("windowsOptions" in context.value for context in contexts if context):
        _check_host_processes(spec, containers)
    if not (system := spec["os"]):
        return
    name = system["name"].required().value
    system.holding(name).one_of("linux", "windows")
    if name == "linux":
        for context in contexts:
            context["windowsOptions"].absent("windows options cannot be set for a linux pod")
    elif name == "windows":
        linux = [context[field] for context in contexts for field in _LINUX_IN_ANY_CONTEXT]
        for field in (*linux, *(spec[field] for field in _LINUX_IN_SPEC)):
            if field.value is not None:
                field.forbidden("cannot be set for a windows pod")


def _check_host_processes(spec: Field, containers: list[Field]) -> None:
    contexts = (holder["securityContext"] for holder in (spec, *containers))
    of_pod, *own = (context["windowsOptions"]["hostProcess"] for context in contexts)
    for flag in own:
        if of_pod and flag and flag.value != of_pod.value:
            flag.invalid(
                "pod hostProcess value must be identical if both are specified, "
                f"was {str(of_pod.value).lower()}"
            )
    on_host = [(flag or of_pod).value for flag in own]
    if any(on_host) and not all(on_host):
        spec.holding("").invalid(
            "If pod contains any hostProcess containers then all containers must be HostProcess "
            "containers"
        )
    if any(on_host) and not spec["hostNetwork"]:
        spec["hostNetwork"].holding(False).invalid(
            "hostNetwork must be true if pod contains any hostProcess containers"
        )


def check_windows_options(options: Field) -> None:
    options["gmsaCredentialSpecName"].matches_if_given(names.dns_subdomain)
    credentials = options["gmsaCredentialSpec"]
    if credentials.value == "":
        credentials.invalid("gmsaCredentialSpec cannot be an empty string")
    elif credentials and len(credentials.value.encode()) > 64 * 1024:
        credentials.invalid("gmsaCredentialSpec size must be under 64 KiB")
    options["runAsUserName"].matches_if_given(_user_name)


def _user_name(text: str) -> list[str]:
    if not text:
        return ["runAsUserName cannot be an empty string"]
    if re.search(r"[\x00-\x1f\x7f]", text):
        return ["runAsUserName cannot contain control characters"]
    if text.count("\\") > 1:
        return ["runAsUserName cannot contain more than one backslash"]
    domain, backslash, user = text.rpartition("\\")
    well_formed = re.fullmatch(rf"{_NETBIOS_DOMAIN}|{_DNS_LABEL}(\.{_DNS_LABEL})*", domain[:256])
    complaints = {
        "Domain length must be under 256 characters": len(domain) > 255,
        "Domain doesn't match the NetBios nor the DNS format": backslash and not well_formed,
        "User cannot be empty": not user,
        "User length must not be longer than 104 characters": len(user) > 104,
        "User cannot contain only periods or spaces": user and not user.strip(". "),
        'User cannot contain the following characters: "/\\:;|=,+*?<>@[]': re.search(
            r'["/\\:;|=,+*?<>@\[\]]', user
        ),
    }
    return [f"runAsUserName's {complaint}" for complaint, found in complaints.items() if found]
