"""What the configuration and the command line mean for a real node's network."""

from collections.abc import Sequence
from ipaddress import IPv4Network
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kubeling.assembly.components import DisabledComponents
from kubeling.assembly.configuration import Configuration
from kubeling.daemon.state.facts import ClusterFacts
from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.machinery.addresses import ipv4_networks
from kubeling.machinery.objects import Object, name_of
from kubeling.machinery.resources import NODES
from kubeling.network.node import NetworkOptions
from kubeling.network.settings import ClusterConfiguration, KubeProxyConfiguration, Networking
from kubeling.store import Store


class NodePlace(NamedTuple):
    """A node's address and pod range, and what else its network must know of the cluster."""

    address: str
    """That of `--bind`, or the one from which a node that has joined reaches the API."""
    disabled: DisabledComponents
    subnet: IPv4Network | None = None
    """The Node's `spec.podCIDR`, unless it is to choose one."""
    is_control_plane: bool = True
    taken: Sequence[IPv4Network] = ()
    """The pod ranges of the other Nodes."""


def control_plane_place(
    store: Store,
    facts: ClusterFacts,
    address: str,
    disabled: DisabledComponents,
    configuration: Configuration,
) -> NodePlace:
    """Finds the pod range of a control plane's own node.

    Its bridge is needed before any controller runs that could assign a range. That controller hands
    ranges out from the bottom. So further control planes count down from the top, each by its
    member number, and two that start at the same moment cannot choose the same.
    """
    nodes = store.cache.table(NODES.qualified).named("").values()
    ranges = {name_of(each): ipv4_networks(each["spec"].get("podCIDRs", ())) for each in nodes}
    own = next(iter(ranges.pop(facts.node_name, ())), None)
    taken = [each for some in ranges.values() for each in some]
    if own is None and facts.member:
        downwards = [*configuration.ranges.pods.subnets(new_prefix=24)][-facts.member :: -1]
        own = next((each for each in downwards if not any(map(each.overlaps, taken))), None)
    return NodePlace(address, disabled, own, taken=taken)


def kubelet_settings(configuration: Configuration) -> KubeletConfiguration:
    """Unless `clusterDNS` is configured, it follows the range of Services."""
    settings = configuration.kubelet or KubeletConfiguration()
    if settings.cluster_dns != KubeletConfiguration().cluster_dns:
        return settings
    return replace(settings, cluster_dns=(configuration.ranges.dns_address,))


def as_in_cluster(configuration: Configuration, cluster: Object) -> Configuration:
    """A joined node's own settings, but for those on which the whole cluster must agree."""
    kubelet = configuration.kubelet or KubeletConfiguration()
    return replace(
        configuration,
        cluster=ClusterConfiguration(Networking(cluster["podSubnet"], cluster["serviceSubnet"])),
        kubelet=replace(kubelet, cluster_domain=cluster["clusterDomain"]),
    )


def network_options(configuration: Configuration, place: NodePlace) -> NetworkOptions:
    kubelet = kubelet_settings(configuration)
    proxy = configuration.proxy or KubeProxyConfiguration()
    return NetworkOptions(
        configuration.ranges,
        place.subnet,
        place.taken,
        address=place.address,
        mode=proxy.mode,
        node_port_addresses=proxy.node_port_addresses,
        health_address=proxy.health_address,
        proxy="proxy" not in place.disabled,
        dns="dns" not in place.disabled,
        domain=kubelet.cluster_domain,
        resolv_conf=Path(kubelet.resolv_conf or "/etc/resolv.conf"),
        keeps_dns_service=place.is_control_plane,
    )
