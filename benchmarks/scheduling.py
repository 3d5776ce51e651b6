"""Pods bound each second, beside the real control plane with its rate limits lifted, in one run.

    .venv/bin/python -m benchmarks.scheduling [--nodes 500 5000] [--pods 2000]

Both store on disk, have nodes without kubelets, and are driven over HTTPS by the same client.
Time runs from the first request until a watch has shown every pod bound. Kubeling scores every
node; kube-scheduler keeps its default, and scores a sample. The cases run one after another in
one cluster, so each finds the pods of those before it. It exits with 1 if a ratio is short of its
goal; preemption has none.
"""

import argparse
import asyncio
import json
import math
import sys
import time
from typing import NamedTuple

import uvloop

from benchmarks import sides
from benchmarks.samples import NODES, PODS, bare_node
from benchmarks.wire import Connection, post_all, watcher
from tests.support.objects import container, deployment, named, pod
from tests.support.random_clusters import HOST, REQUIRED, ZONE
from tests.support.waiting import eventually

GOAL = 3
CONNECTIONS = 32
REPLICAS = 100
LONGEST_CASE_SECONDS = 600
SMALL = [container(resources={"requests": {"cpu": "10m", "memory": "16Mi"}})]
LARGE = [container(resources={"requests": {"cpu": "3"}})]  # two fill a node


class Case(NamedTuple):
    name: str
    """Of its namespace too."""
    bodies: list
    pods: int
    collection: str = "/api/v1/namespaces/{}/pods"
    victims: tuple = ()


class Figures(NamedTuple):
    pods_a_second: float
    cpu_ms_a_pod: float


def cases(nodes, count):
    def pods(spec_for, count=count, groups=1):
        apps = [{"app": f"g{index % groups}"} for index in range(count)]
        specs = ({"containers": SMALL} | spec_for({"matchLabels": app}) for app in apps)
        return [pod(f"p{n}", labels=apps[n], **spec) for n, spec in enumerate(specs)]

    def spread(selector):
        rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        return {"topologySpreadConstraints": [rule | {"labelSelector": selector}]}

    def apart(selector):
        term = {"topologyKey": HOST, "labelSelector": selector}
        return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}

    yield Case("warm-up", pods(lambda _: {}, 50), 50)
    yield Case("plain", pods(lambda _: {}), count)
    yield Case("spread", pods(spread), count)
    yield Case("anti-affinity", pods(apart, groups=math.ceil(2 * count / nodes)), count)
    options = {"replicas": REPLICAS, "pod_spec": {"containers": SMALL}}
    bodies = [deployment(f"d{n}", **options) for n in range(math.ceil(count / REPLICAS))]
    yield Case(
        "deployments", bodies, len(bodies) * REPLICAS, "/apis/apps/v1/namespaces/{}/deployments"
    )
    lesser = {"containers": LARGE, "terminationGracePeriodSeconds": 0}
    victims = tuple(pod(f"v{n}", nodeName=f"n{n // 2}", **lesser) for n in range(2 * nodes))
    urgent = {"containers": LARGE, "priorityClassName": "system-cluster-critical"}
    few = min(nodes, math.ceil(count / 10))
    yield Case("preemption", pods(lambda _: urgent, few), few, victims=victims)


async def add_nodes(api, count):
    """Each is patched to take off the taint that admission gives a new node."""
    indexes = iter(range(count))

    async def add():
        connection = await Connection.open(api)
        for index in indexes:
            node = bare_node(name := f"n{index}")
            node["metadata"]["labels"][ZONE] = f"z{index % 3}"
            assert await connection.send("POST", NODES, node) == 201
            patch = {"spec": {"taints": None}}, "application/merge-patch+json"
            assert await connection.send("PATCH", f"{NODES}/{name}", *patch) == 200
        connection.close()

    await asyncio.gather(*(add() for _ in range(CONNECTIONS)))


async def run(side, case):
    api, bodies = side.api, [json.dumps(each).encode() for each in case.bodies]
    api.post("/api/v1/namespaces", named(case.name)).ok()
    await post_all(api, PODS, case.victims, CONNECTIONS)
    account = f"/api/v1/namespaces/{case.name}/serviceaccounts/default"
    eventually(lambda: api.get(account).code == 200)
    side.wait_until_quiet()
    pods, query = f"/api/v1/namespaces/{case.name}/pods", "fieldSelector=spec.nodeName%21%3D"
    bound = await watcher(api, pods, query, b'{"type":"ADDED"')
    began, cpu = time.perf_counter(), side.cpu_seconds()
    async with asyncio.timeout(LONGEST_CASE_SECONDS):
        await post_all(api, case.collection.format(case.name), bodies, CONNECTIONS)
        await bound.until(lambda: bound.marks >= case.pods)
    bound.close()
    seconds, cpu = time.perf_counter() - began, side.cpu_seconds() - cpu
    return Figures(case.pods / seconds, 1000 * cpu / case.pods)


def measure(start, nodes, count):
    with sides.fresh(start, node_lifecycle=False) as side:
        uvloop.run(add_nodes(side.api, nodes))
        found = {case.name: uvloop.run(run(side, case)) for case in cases(nodes, count)}
    del found["warm-up"]
    return found


def report(nodes, ours, theirs):
    print(f"{'':16}{'pods bound a second':>32}{'CPU a pod (ms)':>32}")
    print(f"{f'{nodes} nodes':16}{'Kubeling':>12}{'Kubernetes':>12}{'ratio':>8}", end="")
    print(f"{'Kubeling':>20}{'Kubernetes':>12}")
    short = False
    for name, (rate, cpu) in ours.items():
        their_rate, their_cpu = theirs[name]
        short |= name != "preemption" and rate < GOAL * their_rate
        rates = f"{rate:12.0f}{their_rate:12.0f}{rate / their_rate:8.1f}"
        print(f"{name:16}{rates}{cpu:20.2f}{their_cpu:12.2f}", flush=True)
    return short


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--nodes", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--pods", type=int, default=2000, help="in each case; a tenth preempt")
    options, short = parser.parse_args(), False
    if not all(nodes >= 10 and 0 < options.pods <= 20 * nodes for nodes in options.nodes):
        parser.error("it takes at least 10 nodes, and from 1 pod to 20 for each node")
    for nodes in options.nodes:
        both = (measure(side, nodes, options.pods) for side in (sides.kubeling, sides.kubernetes))
        short |= report(nodes, *both)
    return short


if __name__ == "__main__":
    sys.exit(main())
