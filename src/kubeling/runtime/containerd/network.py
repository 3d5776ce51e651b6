"""The pods' network: one bridge with a range of its own, which the CNI plugins attach pods to."""

import json
from ipaddress import IPv4Network
from pathlib import Path

from kubeling.model.setup_error import SetupError
from kubeling.runtime.containerd.host import run
from kubeling.runtime.containerd.layout import Layout

_POD_RANGES = IPv4Network("10.244.0.0/16")


async def create_network(layout: Layout) -> IPv4Network:
    """Returns the pods' range, whose first address is the node's. It stays the same for good."""
    subnet = _chosen_subnet(layout) or await _free_subnet()
    if not await _has_bridge(layout):
        # Without an address of its own, a bridge borrows one from a pod, and loses it with the pod.
        address = ":".join(["02", *(layout.bridge[i : i + 2] for i in range(3, 13, 2))])
        await run("ip", "link", "add", layout.bridge, "address", address, "type", "bridge")
    await run("ip", "address", "replace", f"{subnet[1]}/{subnet.prefixlen}", "dev", layout.bridge)
    await run("ip", "link", "set", layout.bridge, "up")
    addresses = {
        "type": "host-local",
        "ranges": [[{"subnet": str(subnet), "gateway": str(subnet[1])}]],
        "routes": [{"dst": "0.0.0.0/0"}],
        "dataDir": str(layout.run / "addresses"),
    }
    # `isGateway` stays off, since it would turn on forwarding for the whole machine.
    bridge = {"type": "bridge", "bridge": layout.bridge, "hairpinMode": True, "ipam": addresses}
    layout.cni.mkdir(parents=True, exist_ok=True)
    config = {"cniVersion": "1.0.0", "name": layout.bridge, "plugins": [bridge]}
    _config_file(layout).write_text(json.dumps(config, indent=2))
    return subnet


async def remove_network(layout: Layout) -> None:
    if await _has_bridge(layout):
        await run("ip", "link", "delete", layout.bridge)


def _config_file(layout: Layout) -> Path:
    return layout.cni / "10-kubeling.conflist"


def _chosen_subnet(layout: Layout) -> IPv4Network | None:
    if not _config_file(layout).exists():
        return None
    config = json.loads(_config_file(layout).read_text())
    return IPv4Network(config["plugins"][0]["ipam"]["ranges"][0][0]["subnet"])


async def _has_bridge(layout: Layout) -> bool:
    links = json.loads(await run("ip", "-json", "link"))
    return any(link["ifname"] == layout.bridge for link in links)


async def _free_subnet() -> IPv4Network:
    routes = json.loads(await run("ip", "-json", "-4", "route", "show", "table", "all") or "[]")
    taken = [IPv4Network(route["dst"]) for route in routes if route["dst"] != "default"]
    for subnet in _POD_RANGES.subnets(new_prefix=24):
        # A route as wide as a VPN's catch-all is no sign that these very addresses are in use.
        if not any(subnet.overlaps(other) for other in taken if other.prefixlen >= 16):
            return subnet
    raise SetupError(f"this machine already routes all of {_POD_RANGES}; use --runtime simulated")
