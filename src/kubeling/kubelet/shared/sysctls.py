"""The kernel parameters that a pod may set.

A pod may only set one that belongs to its own network or IPC namespace. Even of those, some could
starve other pods, so all but a short list need the node's `allowedUnsafeSysctls`.

Upstream: `patternAllowlist`, in pkg/kubelet/sysctl.
"""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from kubeling.machinery.objects import Object, dig

_SAFE = (
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
)
_PREFIXES = {"net": ("net.",), "ipc": ("kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue.")}
_SWAP_SEPARATORS = str.maketrans("./", "/.")


def sysctls_of(spec: Object) -> dict[str, str]:
    asked = dig(spec, "securityContext", "sysctls", default=())
    return {_dotted(each["name"]): each["value"] for each in asked}


def forbidden_sysctls(spec: Object, allowed: Collection[str]) -> Iterator[str]:
    """A complaint for each sysctl that the pod may not set."""
    shared = {"net": spec.get("hostNetwork"), "ipc": spec.get("hostIPC")}
    for name in sysctls_of(spec):
        space = namespace_of_sysctl(name)
        if not space or not any(fnmatchcase(name, _dotted(each)) for each in (*_SAFE, *allowed)):
            yield f'"{name}" not allowlisted'
        elif shared[space]:
            yield f'"{name}" not allowed with host {space} enabled'


def namespace_of_sysctl(name: str) -> str:
    """`net` or `ipc`, or empty for a parameter of the whole machine."""
    dotted = _dotted(name)
    return next((space for space, prefixes in _PREFIXES.items() if dotted.startswith(prefixes)), "")


def _dotted(name: str) -> str:
    """A name may also be written with slashes between its parts."""
    return name.translate(_SWAP_SEPARATORS) if "/" in name.partition(".")[0] else name
