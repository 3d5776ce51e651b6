"""A node's latencies, beside the real kubelet and kube-proxy on the same containerd, in one run.

    sudo .venv/bin/python -m benchmarks.node [ROUNDS] [SERVICES]

The first figure runs from the request that creates a pod until a watch shows it Ready. The second
runs from the request that changes an EndpointSlice until a connection from the host reaches the new
endpoint, among SERVICES other Services. Both sides use nftables and the same CNI configuration, and
kube-proxy's pause between two syncs is lifted. Each has a network namespace with no way out.
"""

import asyncio
import contextlib
import ctypes
import json
import os
import statistics
import sys
import tempfile
import time
from ipaddress import IPv4Network
from pathlib import Path

from kubeling.model.ranges import Ranges
from kubeling.network.host.bridge import create_bridge
from kubeling.network.site import Site
from kubeling.runtime.containerd.cgroups import CGROUPS
from kubeling.runtime.containerd.engine import remove_engine, start_engine
from kubeling.runtime.containerd.images import load_archive
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.settings import ContainerdConfiguration
from tests.support.api import Api
from tests.support.images import docker_archive
from tests.support.namespaces import Echoes, Namespace, namespace_with
from tests.support.objects import is_ready, pod
from tests.support.programs import run
from tests.support.reference import Programs, Reference
from tests.support.service import Service
from tests.support.services import SERVICES, SLICES, endpoint, endpoint_slice, service
from tests.support.waiting import eventually

PODS = "/api/v1/namespaces/default/pods"
NEW_MOUNTS, NEW_NETWORK = 0x20000, 0x40000000
QUIET_SECONDS = 1.1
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


@contextlib.contextmanager
def kubeling(folder, image):
    node = Service(folder)
    try:
        node.up("--runtime=containerd")
        node.kubeling("images", "load", image)
        yield Api(node.kubeconfig)
    finally:
        node.kubeling("down")


@contextlib.contextmanager
def kubernetes(folder, image):
    layout = Layout(folder)
    site = Site("real", layout.bridge, IPv4Network("10.244.0.0/24"), Ranges())
    try:
        asyncio.run(start_containerd(layout, site, image))
        with Reference(folder) as reference, Programs(folder) as programs:
            start_node(programs, layout, site, reference.kubeconfig)
            api = Api(reference.kubeconfig)
            programs.wait_for(lambda: is_ready(api.get("/api/v1/nodes/real").ok()))
            yield api
    finally:
        asyncio.run(remove_engine(layout))


async def start_containerd(layout, site, image):
    await create_bridge(layout, site)
    run("ip", "route", "add", site.ranges.services, "dev", site.bridge)
    engine = await start_engine(layout, ContainerdConfiguration())
    async with contextlib.aclosing(engine.cri):
        await load_archive(layout, engine.cri, image)


def start_node(programs, layout, site, kubeconfig):
    is_unified = (CGROUPS / "cgroup.controllers").exists()
    for hierarchy in [CGROUPS] if is_unified else CGROUPS.iterdir():
        (hierarchy / layout.cgroup).mkdir(exist_ok=True)
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{layout.socket}",
        "cgroupRoot": f"/{layout.cgroup}",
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
    own = {
        "kubeconfig": kubeconfig,
        "root-dir": programs.folder / "kubelet",
        "node-ip": site.gateway,
    }
    for name, config, flags in (("kubelet", kubelet, own), ("kube-proxy", proxy, {})):
        (programs.folder / f"{name}.json").write_text(json.dumps(config))
        programs.start(name, {"config": f"{name}.json", "hostname-override": site.node} | flags)


def time_to_ready(api, name):
    with api.watch(PODS, fieldSelector=f"metadata.name={name}") as events:
        began = time.perf_counter()
        api.post(PODS, pod(name)).ok()
        next(event for event in events if is_ready(event["object"]))
        return time.perf_counter() - began


def time_to_packet(api, address, name, target):
    host = Namespace("/proc/thread-self/ns/net")
    began = time.perf_counter()
    api.put(f"{SLICES}/probed", endpoint_slice("probed", [endpoint(target)])).ok()
    while host.reaches(address, 80) != name:
        assert time.perf_counter() - began < 120, f"{address} never led to {name}"
        time.sleep(0.001)
    return time.perf_counter() - began


def quietly(measure, *arguments):
    """So that no round pays for the one before."""
    time.sleep(QUIET_SECONDS)
    return measure(*arguments)


def measure(api, folder, rounds, services):
    time_to_ready(api, "first")  # unpacks the image
    starts = [quietly(time_to_ready, api, f"p{number}") for number in range(rounds)]
    targets = {name: api.get(f"{PODS}/{name}").ok()["status"]["podIP"] for name in ("first", "p0")}
    for name in [*(f"s{number}" for number in range(services)), "probed"]:
        api.post(SLICES, endpoint_slice(name, map(endpoint, targets.values()))).ok()
        address = api.post(SERVICES, service(name)).ok()["spec"]["clusterIP"]
    with Echoes() as echoes:
        for name, target in targets.items():
            echoes.serve(namespace_with(folder, target), name, 8080)
        turns = list(targets.items())
        eventually(lambda: time_to_packet(api, address, *turns[1]))
        changes = [quietly(time_to_packet, api, address, *turns[n % 2]) for n in range(rounds)]
    return statistics.median(starts), statistics.median(changes)


def main(rounds=15, services=1000):
    results = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shield_the_machine(folder)
        (image := folder / "app.tar").write_bytes(docker_archive("app:1"))
        for side in (kubeling, kubernetes):
            unshare(NEW_NETWORK)
            run("ip", "link", "set", "lo", "up")
            with side(folder / side.__name__, image) as api:
                results.append(measure(api, folder / side.__name__, rounds, services))
        unmount_below(folder)
    print(f"{f'median of {rounds}, ms':34}{'Kubeling':>10}{'Kubernetes':>12}{'ratio':>8}")
    labels = ("pod creation to Ready", "endpoint change to first packet")
    for label, ours, theirs in zip(labels, *results, strict=True):
        print(f"{label:34}{ours * 1000:10.1f}{theirs * 1000:12.1f}{theirs / ours:8.1f}")
    return all(ours <= theirs for ours, theirs in zip(*results, strict=True))


def unmount_below(folder):
    """The real kubelet leaves its pods' volumes mounted."""
    points = (line.split()[1] for line in Path("/proc/mounts").read_text().splitlines())
    for point in sorted((p for p in points if p.startswith(f"{folder}{os.sep}")), reverse=True):
        run("umount", point)


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
