"""Makes the node route the packets between two of its pods, which a bridge would only switch.

Services and NetworkPolicy are rules for routed packets. Root has the kernel's br_netfilter show
them switched ones too, but an ordinary user cannot load that module. So on a rootless node the
bridge passes nothing from one pod to another, and the node answers each pod's ARP requests for its
neighbours. The pod then sends to the node, which routes the packet back out of the same bridge.

Upstream: none; Calico routes all of a pod's packets in this way.
"""

from pathlib import Path

from kubeling.network.host.forwarding import set_link_option
from kubeling.runtime.containerd.host import feed

_RULES = """
add table bridge kubeling
flush table bridge kubeling
table bridge kubeling {
  chain unicast { type filter hook prerouting priority -300; meta pkttype other drop; }
  chain flood { type filter hook forward priority -300; meta pkttype {broadcast, multicast} drop; }
}
"""
"""To drop all that is forwarded would not do: br_netfilter, if loaded, forwards after DNAT."""


async def route_between_pods(bridge: str) -> None:
    await feed([_RULES], "nft", "--file", "-")
    set_link_option(bridge, "proxy_arp_pvlan", 1)
    Path("/proc/sys/net/ipv4/neigh", bridge, "proxy_delay").write_text("0")
    for link in ("all", bridge):  # or the node would tell a pod to go to its neighbour directly
        set_link_option(link, "send_redirects", 0)
