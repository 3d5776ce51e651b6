"""The fields of Kubernetes' KubeletConfiguration that Kubeling honours.

Any other field is an error, so that no setting is ignored in silence.

Upstream: `KubeletConfiguration`, in staging/src/k8s.io/kubelet/config/v1beta1/types.go.
"""

from ipaddress import ip_address

import msgspec

from kubeling.kubelet.shared.sysctls import namespace_of_sysctl
from kubeling.machinery.names import dns_subdomain
from kubeling.machinery.quantity import parse_quantity
from kubeling.machinery.settings import Amount, BadSetting, Duration, Settings

_MOST_PIDS = 2**22
SIGNALS = (
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "pid.available",
)


def _default_thresholds() -> dict[str, str]:
    """Kubernetes wants a tenth of the disk free, which a developer's machine often has not."""
    return {"memory.available": "100Mi", "nodefs.available": "256Mi"}


class KubeletConfiguration(Settings, frozen=True):
    cluster_dns: tuple[str, ...] = msgspec.field(default=("10.96.0.10",), name="clusterDNS")
    cluster_domain: str = "cluster.local"
    resolv_conf: str | None = None
    max_pods: int | None = None
    pod_pids_limit: int = -1
    allowed_unsafe_sysctls: tuple[str, ...] = ()
    seccomp_default: bool = False
    static_pod_path: str = ""
    file_check_frequency: Duration = Duration(20)
    eviction_hard: dict[str, str] = msgspec.field(default_factory=_default_thresholds)
    eviction_soft: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    eviction_soft_grace_period: dict[str, Duration] = {}  # noqa: RUF012
    eviction_max_pod_grace_period: int = 0
    eviction_pressure_transition_period: Duration = Duration(300)
    container_log_max_size: Amount = Amount("10Mi")
    container_log_max_files: int = 5
    container_log_monitor_interval: Duration = Duration(10)
    image_gc_high: int = msgspec.field(default=85, name="imageGCHighThresholdPercent")
    image_gc_low: int = msgspec.field(default=80, name="imageGCLowThresholdPercent")
    image_least_age: Duration = msgspec.field(default=Duration(120), name="imageMinimumGCAge")
    image_most_age: Duration = msgspec.field(default=Duration(0), name="imageMaximumGCAge")

    def __post_init__(self) -> None:
        if not all(map(_is_address, self.cluster_dns)):
            raise BadSetting("clusterDNS", "must be IP addresses")
        if dns_subdomain(self.cluster_domain):
            raise BadSetting("clusterDomain", "must be a name in lower case, such as cluster.local")
        if self.pod_pids_limit > _MOST_PIDS:
            raise BadSetting("podPidsLimit", f"must be at most {_MOST_PIDS}")
        if not all(map(namespace_of_sysctl, self.allowed_unsafe_sysctls)):
            complaint = "must be ones that each pod has for itself, such as net.* or kernel.msg*"
            raise BadSetting("allowedUnsafeSysctls", complaint)
        if self.max_pods is not None and not 0 < self.max_pods <= 250:
            raise BadSetting("maxPods", "must be from 1 to 250")
        if self.file_check_frequency <= 0:
            raise BadSetting("fileCheckFrequency", "must be positive")
        if self.container_log_max_size.quantity.value <= 0:
            raise BadSetting("containerLogMaxSize", "is too small")
        if self.container_log_max_files < 2:
            raise BadSetting("containerLogMaxFiles", "must be at least 2")
        if self.container_log_monitor_interval < 1:
            raise BadSetting("containerLogMonitorInterval", "must be at least 1s")
        if not 0 <= self.image_gc_low < self.image_gc_high <= 100:
            complaint = "must be below imageGCHighThresholdPercent, and both from 0 to 100"
            raise BadSetting("imageGCLowThresholdPercent", complaint)
        if self.eviction_soft.keys() - self.eviction_soft_grace_period.keys():
            raise BadSetting("evictionSoftGracePeriod", "must name every signal of evictionSoft")
        _check_thresholds("evictionHard", self.eviction_hard)
        _check_thresholds("evictionSoft", self.eviction_soft)


def threshold(text: str, capacity: int) -> int:
    """Reads `10%` or `100Mi`. As in Kubernetes, `100%` turns a threshold off."""
    if not text.endswith("%"):
        return parse_quantity(text).value
    if not 0 <= (percent := float(text[:-1])) <= 100:
        raise ValueError(text)
    return int(capacity * (percent % 100) / 100)


def _check_thresholds(path: str, thresholds: dict[str, str]) -> None:
    for signal, text in thresholds.items():
        if signal not in SIGNALS:
            raise BadSetting(path, f"{signal} is not one of {', '.join(SIGNALS)}")
        try:
            threshold(text, 1)
        except ValueError:
            raise BadSetting(path, f"{signal} must be a quantity or a percentage") from None


def _is_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True
