"""Kubeling alone, at Kubernetes' published limit and over time.

    .venv/bin/python -m benchmarks.scale fill [--nodes 5000]
    .venv/bin/python -m benchmarks.scale idle
    .venv/bin/python -m benchmarks.scale churn [--minutes 60]

`fill` runs 30 pods on each simulated node. Its `/livez/ping` does no work, so the longest that one
takes bounds the longest stall of the event loop. `idle` gives the CPU that three nodes use. `churn`
creates and deletes Deployments, and gives memory and disk ten times on the way.
"""

import argparse
import asyncio
import contextlib
import statistics
import tempfile
import time
from itertools import count
from pathlib import Path

import uvloop

from benchmarks import sides
from benchmarks.samples import DEPLOYMENTS, PODS, web_deployment
from benchmarks.wire import Connection, post_all, watcher
from tests.support.objects import config_map, named

MAPS, SERVICES, QUOTAS = (
    f"/api/v1/namespaces/default/{each}" for each in ("configmaps", "services", "resourcequotas")
)
RUNNING = "fieldSelector=status.phase%3DRunning"
PODS_EACH, REPLICAS = 30, 100


@contextlib.asynccontextmanager
async def timing(api, requests):
    """Gives the seconds that each of these took, sent one after another all the while."""
    connection, times = await Connection.open(api), []

    async def send():
        for request in requests:
            began = time.perf_counter()
            assert await connection.send(*request) < 300
            times.append(time.perf_counter() - began)
            await asyncio.sleep(0.01)

    task = asyncio.create_task(send())
    yield times
    assert not task.done(), task.exception()
    task.cancel()
    connection.close()


def pings():
    return iter(lambda: ("GET", "/livez/ping"), None)


def single_objects():
    for number in count():
        yield "POST", MAPS, config_map(f"n{number}")
        yield "GET", f"{MAPS}/n{number}"
        yield "DELETE", f"{MAPS}/n{number}"


def summary(times):
    p99 = statistics.quantiles(times, n=100, method="inclusive")[-1]
    return f"99% within {1000 * p99:.0f} ms, longest {1000 * max(times):.0f} ms, of {len(times)}"


async def fill(side, nodes):
    api, pods, empty = side.api, nodes * PODS_EACH, side.megabytes()
    print(f"{nodes} nodes ready after {side.start_seconds:.1f} s, in {empty:.0f} MB")
    running = await watcher(api, PODS, RUNNING, b'{"type":"ADDED"')
    began = time.perf_counter()
    async with timing(api, single_objects()) as requests, timing(api, pings()) as stalls:
        bodies = (web_deployment(f"web-{n}", REPLICAS) for n in range(pods // REPLICAS))
        await post_all(api, DEPLOYMENTS, bodies, connections=1)
        await running.until(lambda: running.marks >= pods)
    seconds, full = time.perf_counter() - began, side.megabytes()
    running.close()
    print(f"{pods} pods running after {seconds:.1f} s, in {full:.0f} MB")
    print(f"each pod: {1000 * seconds / pods:.2f} ms, {1000 * (full - empty) / pods:.1f} KB")
    print(f"single objects meanwhile: {summary(requests)}\npings meanwhile: {summary(stalls)}")
    sleeper = await Connection.open(api)
    sleeper.stop_reading()
    sleeper.send("GET", f"{PODS}?watch=1")
    for name, requests in chores().items():
        print(f"pings during {name}: {summary(await pings_during(side, requests))}")
    sleeper.close()


def chores():
    queries = ("", "?labelSelector=app%3Dnone", "?limit=500", "?watch=1&timeoutSeconds=5")
    service = named("web") | {"spec": {"selector": {"app": "web-0"}, "ports": [{"port": 80}]}}
    quota = named("all") | {"spec": {"hard": {"pods": "1M"}}}
    return {
        "lists and watches of all pods": [("GET", PODS + query) for query in queries],
        "the metrics of all pods": [("GET", "/apis/metrics.k8s.io/v1beta1/pods")],
        "a first Service and quota": [("POST", SERVICES, service), ("POST", QUOTAS, quota)],
        "the collection of 20 Deployments": [
            ("DELETE", f"{DEPLOYMENTS}/web-{number}") for number in range(20)
        ],
    }


async def pings_during(side, requests):
    async with timing(side.api, pings()) as stalls:
        client = await Connection.open(side.api)
        for request in requests:
            assert await client.send(*request) < 300
        client.close()
        await asyncio.to_thread(side.wait_until_quiet)
    return stalls


async def idle(side):
    await asyncio.sleep(10)
    before = side.cpu_seconds()
    await asyncio.sleep(60)
    print(f"three idle nodes: {(side.cpu_seconds() - before) / 60:.2%} of a core")


async def churn(side, folder, minutes):
    running = await watcher(side.api, PODS, RUNNING, b'{"type":"ADDED"')
    client, began, reports = await Connection.open(side.api), time.monotonic(), 0
    for number in count():
        await client.send("POST", DEPLOYMENTS, web_deployment(f"web-{number}", REPLICAS))
        await running.until(lambda goal=REPLICAS * (number + 1): running.marks >= goal)
        await client.send("DELETE", f"{DEPLOYMENTS}/web-{number}")
        await running.until(lambda: running.lines >= 2 * running.marks)
        if (passed := (time.monotonic() - began) / 60) >= (reports + 1) * minutes / 10:
            disk = sum(path.stat().st_size for path in folder.glob("state.db*")) / 1e6
            made = f"{passed:5.1f} minutes, {running.marks:7} pods"
            print(f"{made}: {side.megabytes():.0f} MB of memory, {disk:.0f} MB on disk", flush=True)
            if (reports := reports + 1) == 10:
                break
    running.close()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", choices=("fill", "idle", "churn"))
    parser.add_argument("--nodes", type=int, default=5000, help="to fill")
    parser.add_argument("--minutes", type=float, default=60, help="of churn")
    options = parser.parse_args()
    if options.work == "fill" and options.nodes < 70:
        parser.error("fill takes at least 70 nodes")
    if options.work == "idle":
        with sides.fresh(sides.kubeling, nodes=3) as side:
            uvloop.run(idle(side))
        return
    with tempfile.TemporaryDirectory() as folder:
        if options.work == "churn":
            with sides.kubeling(folder, 10) as side:
                uvloop.run(churn(side, Path(folder), options.minutes))
            return
        with sides.kubeling(folder, options.nodes) as side:
            uvloop.run(fill(side, options.nodes))
        with sides.kubeling(folder, options.nodes) as side:
            print(f"ready again after {side.start_seconds:.1f} s, in {side.megabytes():.0f} MB")


if __name__ == "__main__":
    main()
