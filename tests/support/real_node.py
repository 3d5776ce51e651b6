"""Kubernetes' own kubelet and kube-proxy, on a containerd and a bridge of Kubeling's making.

    python -m tests.support.real_node DIR IMAGE ADDRESS POD_RANGE

That joins a cluster with DIR/bootstrap.conf, DIR/proxy.conf and DIR/ca.crt, and runs until its
standard input ends. Run it in a network namespace.
"""

import asyncio
import contextlib
import ctypes
import json
import sys
from ipaddress import IPv4Network
from pathlib import Path

from kubeling.network.host.bridge import create_bridge
from kubeling.network.host.forwarding import set_link_option
from kubeling.network.site import NetworkSite
from kubeling.rules.ranges import Ranges
from kubeling.runtime.containerd.cgroups import CGROUPS
from kubeling.runtime.containerd.engine import remove_engine, start_engine
from kubeling.runtime.containerd.images import load_archive
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.settings import ContainerdConfiguration
from tests.support.programs import run
from tests.support.reference import Programs

NEW_MOUNTS, NEW_NETWORK = 0x20000, 0x40000000
# In the shield's own /var/lib, whose mounts end with it. A test's folder is too deep for a socket.
KUBELET_ROOT = "/var/lib/kubelet"
# The real kubelet would set these for the whole machine.
KERNEL_SETTINGS = {
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}


def unshare(kind):
    if ctypes.CDLL(None, use_errno=True).unshare(kind):
        raise OSError(ctypes.get_errno(), "cannot make a namespace; run this as root")


def shield_the_machine(folder):
    unshare(NEW_MOUNTS)
    run("mount", "--make-rprivate", "/")
    for path in ("/run", "/var/lib", "/var/log"):
        run("mount", "--types=tmpfs", "tmpfs", path)
    for name, value in KERNEL_SETTINGS.items():
        stand_in = folder / name.replace("/", ".")
        stand_in.write_text(f"{value}\n")
        run("mount", "--bind", stand_in, f"/proc/sys/{name}")


async def start_containerd(layout, site, image):
    await create_bridge(layout, site)
    run("ip", "route", "add", site.ranges.services, "dev", site.bridge)
    engine = await start_engine(layout, ContainerdConfiguration())
    async with contextlib.aclosing(engine.cri):
        await load_archive(layout, engine.cri, image)


def start_node(programs, layout, site, kubeconfig, kubelet_flags=None):
    is_unified = (CGROUPS / "cgroup.controllers").exists()
    for hierarchy in [CGROUPS] if is_unified else CGROUPS.iterdir():
        (hierarchy / layout.cgroups[0]).mkdir(exist_ok=True)
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{layout.socket}",
        "cgroupRoot": f"/{layout.cgroups[0]}",
        "enforceNodeAllocatable": [],
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "clusterDNS": [site.ranges.dns_address],
    }
    proxy = {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "mode": "nftables",
        "nftables": {"minSyncPeriod": "1ms"},
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        "clusterCIDR": str(site.ranges.pods),
        "clientConnection": {"kubeconfig": str(kubeconfig)},
        "oomScoreAdj": 0,
    }
    own = {"kubeconfig": kubeconfig, "root-dir": KUBELET_ROOT, "node-ip": site.gateway}
    for name, config, flags in (
        ("kubelet", kubelet, own | (kubelet_flags or {})),
        ("kube-proxy", proxy, {}),
    ):
        (programs.folder / f"{name}.json").write_text(json.dumps(config))
        programs.start(name, {"config": f"{name}.json", "hostname-override": site.node} | flags)


def join(folder, image, address, pod_range):
    shield_the_machine(folder)
    set_link_option("eth0", "forwarding", 1)
    layout = Layout(folder)
    site = NetworkSite("real", layout.bridge, IPv4Network(pod_range), Ranges())
    flags = {
        "bootstrap-kubeconfig": "bootstrap.conf",
        "kubeconfig": folder / "kubelet.conf",
        "client-ca-file": "ca.crt",
        "cluster-domain": "cluster.local",
        "node-ip": address,
    }
    try:
        asyncio.run(start_containerd(layout, site, image))
        with Programs(folder) as programs:
            start_node(programs, layout, site, folder / "proxy.conf", flags)
            sys.stdin.read()
    finally:
        asyncio.run(remove_engine(layout))


if __name__ == "__main__":
    join(*map(Path, sys.argv[1:3]), *sys.argv[3:])
