"""One bridge with a range of its own, to which the CNI plugins attach the node's pods.

Kubeling makes the bridge and writes a CNI configuration. For each pod, containerd then runs the
standard plugins `bridge` and `host-local`, which give it a link and an address.
"""

import contextlib
import json
import re
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Network
from pathlib import Path

from kubeling.machinery.objects import Object
from kubeling.machinery.setup_error import SetupError
from kubeling.network.host.forwarding import set_link_option
from kubeling.network.host.routed_bridge import route_between_pods
from kubeling.network.host.survey import HostRoute, clash_with, host_routes
from kubeling.network.site import NetworkSite
from kubeling.rules.ranges import Ranges, range_after
from kubeling.runtime.containerd.cni import cni_version
from kubeling.runtime.containerd.host import feed, run
from kubeling.runtime.containerd.layout import BRIDGE_PREFIX, Layout
from kubeling.system import user_namespace

_BRIDGE_FILTER = Path("/proc/sys/net/bridge")
_BRIDGE_NAME = re.compile(f"{BRIDGE_PREFIX}[0-9a-f]+")
_NODE_PREFIX = 24


async def services_beside_other_clusters() -> IPv4Network:
    """The usual range, or the first after those that other clusters have on this machine."""
    theirs = [route for route in await host_routes() if _BRIDGE_NAME.fullmatch(route.link)]
    ranges = Ranges()
    while clash_with(ranges.services, theirs):
        ranges = Ranges(services=range_after(ranges.load_balancers))
    return ranges.services


async def choose_subnet(
    layout: Layout, ranges: Ranges, given: IPv4Network | None, taken: Sequence[IPv4Network]
) -> IPv4Network:
    """The node's pod range, which stays the same for good. A range that is in use is refused."""
    known = given or _earlier_subnet(layout)
    ours = str(known[1]) if known else None
    routes = [r for r in await host_routes() if not r.link.startswith(layout.bridge)]
    routes = [route for route in routes if route.source != ours or not route.is_added]
    _first_free("Services", [ranges.services], routes, "serviceSubnet")
    _first_free("load balancers", [ranges.load_balancers], routes, "serviceSubnet")
    if known and not known.subnet_of(ranges.pods):
        raise SetupError(
            f"this node's pods have {known}, which lies outside the pod range {ranges.pods}; "
            "give the networking.podSubnet with which the cluster was made"
        )
    unclaimed = (
        each
        for each in ranges.pods.subnets(new_prefix=_NODE_PREFIX)
        if not any(map(each.overlaps, taken))
    )
    if not (candidates := [known] if known else list(unclaimed)):
        raise SetupError(f"other nodes have all of the pod range {ranges.pods}; delete one")
    return _first_free("pods", candidates, routes, "podSubnet")


async def create_bridge(layout: Layout, site: NetworkSite) -> None:
    name = site.bridge
    is_rootless = bool(user_namespace.entered())
    if not is_rootless:
        await _filter_bridges()
    layout.cni.mkdir(parents=True, exist_ok=True)
    _config_file(layout).write_text(json.dumps(_cni_config(layout, site), indent=2))
    # Without an address of its own, a bridge borrows one from a pod, and loses it with the pod.
    hardware = ":".join(["02", *(name[i : i + 2] for i in range(3, 13, 2))])
    commands = [
        *([] if await _exists(name) else [f"link add {name} address {hardware} type bridge"]),
        f"link set {name} up type bridge nf_call_iptables 1",
        f"address replace {site.gateway}/{site.subnet.prefixlen} dev {name}",
    ]
    await feed(commands, "ip", "-batch", "-")
    for option in ("forwarding", "route_localnet"):
        set_link_option(name, option, 1)
    if is_rootless:
        await route_between_pods(name)


async def remove_link(name: str) -> None:
    if await _exists(name):
        await run("ip", "link", "delete", name)


def _first_free(
    users: str, candidates: Iterable[IPv4Network], routes: list[HostRoute], setting: str
) -> IPv4Network:
    clashes = []
    for network in candidates:
        if (route := clash_with(network, routes)) is None:
            return network
        clashes.append(f"the range of {users}, {network}, clashes with {route}")
    raise SetupError(
        f"{clashes[0]}; remove that route, or give a new cluster another "
        f"networking.{setting} in a ClusterConfiguration with --config"
    )


async def _filter_bridges() -> None:
    """Packets between two pods on the bridge must pass the rules too."""
    if _BRIDGE_FILTER.exists():
        return
    with contextlib.suppress(SetupError, OSError):
        await run("modprobe", "br_netfilter")
    if not _BRIDGE_FILTER.exists():
        raise SetupError("the pods' network needs br_netfilter, so run `modprobe br_netfilter`")
    # The module starts by filtering every bridge, and the machine's others did without it.
    for switch in _BRIDGE_FILTER.glob("bridge-nf-call-*"):
        switch.write_text("0")


def _cni_config(layout: Layout, site: NetworkSite) -> Object:
    addresses = {
        "type": "host-local",
        "ranges": [[{"subnet": str(site.subnet), "gateway": site.gateway}]],
        "routes": [{"dst": "0.0.0.0/0"}],
        "dataDir": str(layout.run / "addresses"),
    }
    # `isGateway` stays off, since it would turn on forwarding for the whole machine.
    plugins = [{"type": "bridge", "bridge": site.bridge, "hairpinMode": True, "ipam": addresses}]
    if Path("/proc/sys/net/ipv6").exists():  # link-local addresses would get round any policy
        plugins.append({"type": "tuning", "sysctl": {"net.ipv6.conf.eth0.disable_ipv6": "1"}})
    return {"cniVersion": cni_version(), "name": site.bridge, "plugins": plugins}


def _config_file(layout: Layout) -> Path:
    return layout.cni / "10-kubeling.conflist"


def _earlier_subnet(layout: Layout) -> IPv4Network | None:
    if not _config_file(layout).exists():
        return None
    config = json.loads(_config_file(layout).read_text())
    return IPv4Network(config["plugins"][0]["ipam"]["ranges"][0][0]["subnet"])


async def _exists(name: str) -> bool:
    return any(link["ifname"] == name for link in json.loads(await run("ip", "-json", "link")))
