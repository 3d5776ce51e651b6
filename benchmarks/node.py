"""A node's latencies, beside the real kubelet and kube-proxy on the same containerd, in one run.

    sudo .venv/bin/python -m benchmarks.node [ROUNDS] [SERVICES]

The first figure runs from the request that creates a pod until a watch shows it Ready. The second
runs from the request that changes an EndpointSlice until a connection from the host reaches the new
endpoint, among SERVICES other Services. Both sides use nftables and the same CNI configuration, and
kube-proxy's pause between two syncs is lifted. Each has a network namespace with no way out.
"""

import argparse
import asyncio
import contextlib
import statistics
import sys
import tempfile
import time
from ipaddress import IPv4Network
from pathlib import Path

from kubeling.network.site import NetworkSite
from kubeling.rules.ranges import Ranges
from kubeling.runtime.containerd.engine import remove_engine
from kubeling.runtime.containerd.layout import Layout
from tests.support.api import Api
from tests.support.images import docker_archive
from tests.support.namespaces import Echoes, Namespace, namespace_with
from tests.support.objects import is_ready, pod
from tests.support.programs import run
from tests.support.real_node import (
    NEW_NETWORK,
    shield_the_machine,
    start_containerd,
    start_node,
    unshare,
)
from tests.support.reference import Programs, Reference
from tests.support.service import Service
from tests.support.services import SERVICES, SLICES, endpoint, endpoint_slice, service
from tests.support.waiting import eventually

PODS = "/api/v1/namespaces/default/pods"
QUIET_SECONDS = 1.1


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
    site = NetworkSite("real", layout.bridge, IPv4Network("10.244.0.0/24"), Ranges())
    try:
        asyncio.run(start_containerd(layout, site, image))
        with Reference(folder) as reference, Programs(folder) as programs:
            start_node(programs, layout, site, reference.kubeconfig)
            api = Api(reference.kubeconfig)
            programs.wait_for(lambda: is_ready(api.get("/api/v1/nodes/real").ok()))
            yield api
    finally:
        asyncio.run(remove_engine(layout))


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


def main(rounds, services):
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
    print(f"{f'median of {rounds}, ms':34}{'Kubeling':>10}{'Kubernetes':>12}{'ratio':>8}")
    labels = ("pod creation to Ready", "endpoint change to first packet")
    for label, ours, theirs in zip(labels, *results, strict=True):
        print(f"{label:34}{ours * 1000:10.1f}{theirs * 1000:12.1f}{theirs / ours:8.1f}")
    return all(ours <= theirs for ours, theirs in zip(*results, strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rounds", type=int, nargs="?", default=15)
    parser.add_argument("services", type=int, nargs="?", default=1000)
    sys.exit(not main(**vars(parser.parse_args())))
