"""The fields of kube-proxy's and kubeadm's configurations that have a meaning here.

Upstream: `KubeProxyConfiguration`, in staging/src/k8s.io/kube-proxy/config/v1alpha1, and
`Networking`, in cmd/kubeadm/app/apis/kubeadm.
"""

from ipaddress import IPv4Network
from typing import Literal

from kubeling.machinery.addresses import Address, ipv4_networks, parse_address, parse_network
from kubeling.machinery.settings import BadSetting, Settings
from kubeling.rules.ranges import Ranges

_FIRST_SPECIAL_OCTET = 223  # multicast is next, and load balancers take the range after Services
_HEALTH_PORT = 10256

PRIMARY = "primary"
"""In `nodePortAddresses`, the Node's InternalIP."""


class KubeProxyConfiguration(Settings, frozen=True):
    mode: Literal["", "nftables", "iptables"] = ""
    """If empty, nftables where the machine can run it."""
    node_port_addresses: tuple[str, ...] = ()
    """Ranges, or `primary`. They choose the addresses at which other machines reach node ports."""
    healthz_bind_address: str = ""
    """An address, with or without a port. If empty, port 10256 of all addresses."""

    @property
    def health_address(self) -> tuple[Address, int]:
        text = self.healthz_bind_address or "0.0.0.0"
        if address := parse_address(text):
            return address, _HEALTH_PORT
        host, _, port = text.rpartition(":")
        is_bracketed = host.startswith("[") and host.endswith("]")
        address = parse_address(host[1:-1] if is_bracketed else host)
        is_port = port.isascii() and port.isdigit() and len(port) <= 5 and 0 < int(port) < 2**16
        if not address or not is_port or is_bracketed != (":" in host):
            complaint = f"must be an address and a port, such as 0.0.0.0:{_HEALTH_PORT}"
            raise BadSetting("healthzBindAddress", complaint)
        return address, int(port)

    def __post_init__(self) -> None:
        _ = self.health_address  # so that a bad one is refused now
        if self.node_port_addresses == (PRIMARY,):
            return
        for index, text in enumerate(self.node_port_addresses):
            if parse_network(text) is None:
                complaint = f"must be a range such as 192.168.1.0/24, or else {PRIMARY} alone"
                raise BadSetting(f"nodePortAddresses[{index}]", complaint)


class Networking(Settings, frozen=True):
    pod_subnet: str = str(Ranges().pods)
    service_subnet: str = str(Ranges().services)

    def __post_init__(self) -> None:
        for path, text in (("podSubnet", self.pod_subnet), ("serviceSubnet", self.service_subnet)):
            found = ipv4_networks([text])
            if not found or str(found[0]) != text or not 8 <= found[0].prefixlen <= 24:
                raise BadSetting(path, "must be an IPv4 range with a prefix from /8 to /24")
            if found[0].is_loopback or not 1 <= found[0][0].packed[0] < _FIRST_SPECIAL_OCTET:
                raise BadSetting(path, "must be a range of ordinary addresses")
        pods, services = ranges = self.ranges
        if pods.overlaps(services) or pods.overlaps(ranges.load_balancers):
            taken = f"{services}, or {ranges.load_balancers}, which load balancers have"
            raise BadSetting("podSubnet", f"must not overlap {taken}")

    @property
    def ranges(self) -> Ranges:
        return Ranges(IPv4Network(self.pod_subnet), IPv4Network(self.service_subnet))


class ClusterConfiguration(Settings, frozen=True):
    networking: Networking = Networking()
