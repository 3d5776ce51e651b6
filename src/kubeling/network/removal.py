"""Leaves the machine's network as it was found. It needs no running cluster, and may run twice.

Upstream: `CleanupLeftovers`, in pkg/proxy/iptables, which `kube-proxy --cleanup` runs.
"""

import contextlib
import shutil

from kubeling.network.firewall.back_ends import remove_rules
from kubeling.network.firewall.firewalld import Firewalld
from kubeling.network.host.bridge import remove_link
from kubeling.network.host.forwarding import Forwarding
from kubeling.network.host.tunnel import tunnel_name
from kubeling.runtime.containerd.layout import Layout


async def remove_network(layout: Layout) -> None:
    if not layout.network.exists():
        return
    # First, since another cluster on this machine turns it on again when it sees our routes go.
    Forwarding(layout).restore()
    await remove_link(tunnel_name(layout.bridge))
    await remove_link(layout.bridge)
    await Firewalld(layout).restore()
    await remove_rules(layout)
    shutil.rmtree(layout.network)
    with contextlib.suppress(OSError):  # other clusters may still use it
        layout.network.parent.rmdir()
