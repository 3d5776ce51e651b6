"""How long others wait while one ServiceAccount runs a hot loop, beside Kubernetes.

    .venv/bin/python -m benchmarks.fairness [--seconds N] [--connections N]

The hot loop runs in a process of its own, so that the measuring client does not queue behind it.
"""

import argparse
import asyncio
import multiprocessing
import statistics
import time

import uvloop

from benchmarks import sides
from benchmarks.samples import NODES, PODS, bare_node, web_pod
from benchmarks.wire import Connection, post_all
from tests.support.api import Api
from tests.support.identities import RBAC
from tests.support.objects import named

ACCOUNTS = "/api/v1/namespaces/default/serviceaccounts"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/{}/leases"
MERGE = "application/merge-patch+json"
LOOPS = {
    "none": None,
    "creates": ("POST", f"{PODS}?dryRun=All", web_pod("hot", schedulerName="nobody")),
    "lists": ("GET", PODS, None),
}


def acting_as(user, group="system:authenticated"):
    return f"Impersonate-User: {user}\r\nImpersonate-Group: {group}\r\n"


def others():
    """Each gives the arguments of one write, which differs from the one before."""

    def lease(name, number):
        return named(name) | {"spec": {"holderIdentity": str(number)}}

    node, scheduler = (
        acting_as("system:node:one", "system:nodes"),
        acting_as("system:kube-scheduler"),
    )
    of_node, of_leader = LEASES.format("kube-node-lease"), LEASES.format("kube-system")
    return {
        "administrator": lambda n: (
            "PATCH",
            f"{NODES}/one",
            named("one", labels={"n": str(n)}),
            MERGE,
        ),
        "node": lambda n: ("PATCH", f"{of_node}/one", lease("one", n), MERGE, node),
        "leader election": lambda _: ("GET", f"{of_leader}/kube-scheduler", None, MERGE, scheduler),
    }


async def prepare(api):
    """Returns the hot account's token."""
    api.post(NODES, bare_node("one")).ok()
    api.post(LEASES.format("kube-node-lease"), named("one")).ok()
    api.post(LEASES.format("kube-system"), named("kube-scheduler")).ok()
    await post_all(api, PODS, (web_pod(f"web-{n}", schedulerName="nobody") for n in range(500)))
    subjects = [{"kind": "ServiceAccount", "namespace": "default", "name": "default"}]
    grant = {"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": subjects}
    api.post(f"{RBAC}/clusterrolebindings", named("hot") | grant).ok()
    return api.post(f"{ACCOUNTS}/default/token", {"spec": {}}).ok()["status"]["token"]


def hot_loop(kubeconfig, token, request, connections, served):
    api = Api(kubeconfig, token=token)

    async def loop(connection):
        while True:
            code = await connection.send(*request, headers=f"Authorization: Bearer {token}\r\n")
            served.value += code < 300

    async def loops():
        await asyncio.gather(*map(loop, [await Connection.open(api) for _ in range(connections)]))

    uvloop.run(loops())


async def latencies(api, request_for, seconds):
    connection, found, end = await Connection.open(api), [], time.perf_counter() + seconds
    while time.perf_counter() < end or len(found) < 2:
        began = time.perf_counter()
        assert await connection.send(*request_for(len(found))) == 200
        found.append(time.perf_counter() - began)
        await asyncio.sleep(0.02)
    connection.close()
    return found


async def measure(side, options):
    token, found = await prepare(side.api), {}
    processes = multiprocessing.get_context("spawn")
    for label, request in LOOPS.items():
        side.wait_until_quiet()
        served = processes.RawValue("q")
        arguments = (side.api.kubeconfig, token, request, options.connections, served)
        hot = processes.Process(target=hot_loop, args=arguments)
        if request:
            hot.start()
            while served.value < options.connections / 4 and hot.is_alive():  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        try:
            before, began = served.value, time.perf_counter()
            waits = (latencies(side.api, each, options.seconds) for each in others().values())
            for who, seconds in zip(others(), await asyncio.gather(*waits), strict=True):
                slowest = statistics.quantiles(seconds, n=20, method="inclusive")[-1]
                found[label, f"{who}, median (ms)"] = 1000 * statistics.median(seconds)
                found[label, f"{who}, 95% (ms)"] = 1000 * slowest
            if request:
                rate = (served.value - before) / (time.perf_counter() - began)
                found[label, "the loop itself (1/s)"] = rate
        finally:
            if request:
                hot.kill()
                hot.join()
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--connections", type=int, default=200)
    options, results = parser.parse_args(), []
    for start in (sides.kubeling, sides.kubernetes):
        with sides.fresh(start) as side:
            results.append(uvloop.run(measure(side, options)))
    print(f"{'hot loop':10}{'':32}{'Kubeling':>10}{'Kubernetes':>12}   ratio")
    for (label, what), ours in results[0].items():
        theirs = results[1][label, what]
        ratio = ours / theirs if what.endswith("(1/s)") else theirs / ours
        print(f"{label:10}{what:32}{ours:10.1f}{theirs:12.1f}{ratio:8.1f}")


if __name__ == "__main__":
    main()
