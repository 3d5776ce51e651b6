"""Kubeling and the real control plane on the same work, in one run.

    .venv/bin/python -m benchmarks.control_plane [--rounds N] [--only WORK] [--chart FILE]

It exits with 1 if a ratio is short of its goal. docs/performance.md describes the work.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import uvloop

from benchmarks import sides
from benchmarks.chart import bar_chart
from benchmarks.samples import DEPLOYMENTS, NODES, PODS, bare_node, web_deployment, web_pod
from benchmarks.wire import Connection, post_all, watcher
from tests.support.waiting import eventually

IDLE_SECONDS = 10
GOALS = {
    "start (s)": 8,
    "idle memory (MB)": 5,
    "5,000 pods bound (s)": 5,
    "memory with them (MB)": 4,
    "listing them (s)": 2,
    "pod creates (1/s)": 2,
    "events to 100 watchers (1/s)": 1,
}


async def start(side):
    time.sleep(IDLE_SECONDS)  # noqa: ASYNC251
    return {"start (s)": side.start_seconds, "idle memory (MB)": side.megabytes()}


async def rollout(side):
    api = side.api
    await post_all(api, NODES, (bare_node(f"node-{n}") for n in range(500)))
    eventually(lambda: not any("taints" in node["spec"] for node in api.items(NODES)), 300)
    bound = await watcher(api, PODS, "fieldSelector=spec.nodeName%21%3D", b'{"type":"ADDED"')
    began = time.perf_counter()
    await post_all(api, DEPLOYMENTS, (web_deployment(f"web-{n}", 100) for n in range(50)))
    await bound.until(lambda: bound.marks >= 5000)
    found = {"5,000 pods bound (s)": time.perf_counter() - began}
    bound.close()
    side.wait_until_quiet()
    found["memory with them (MB)"] = side.megabytes()
    reader, times = await Connection.open(api), []
    for _ in range(5):
        began = time.perf_counter()
        assert await reader.send("GET", PODS) == 200
        times.append(time.perf_counter() - began)
    reader.close()
    return found | {"listing them (s)": statistics.median(times)}


async def writes(side):
    """No scheduler takes these pods, so that the API server alone is measured."""

    def pods(prefix, count):
        made = (web_pod(f"{prefix}-{n}", schedulerName="nobody") for n in range(count))
        return [json.dumps(each).encode() for each in made]

    await post_all(side.api, PODS, pods("warm", 200))
    bodies, began = pods("timed", 3000), time.perf_counter()
    await post_all(side.api, PODS, bodies)
    found = {"pod creates (1/s)": len(bodies) / (time.perf_counter() - began)}
    watchers = [await watcher(side.api, PODS) for _ in range(100)]
    bodies, began = pods("watched", 1000), time.perf_counter()
    await post_all(side.api, PODS, bodies)
    for each in watchers:
        await each.until(lambda each=each: each.lines >= len(bodies))
        each.close()
    return found | {"events to 100 watchers (1/s)": 100_000 / (time.perf_counter() - began)}


def measure(start_side, works):
    found = {}
    for work in works:
        with sides.fresh(start_side) as side:
            found |= uvloop.run(work(side))
    return found


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def report(ours, theirs):
    """Prints the table, and returns the ratios."""

    def cell(values):
        median, least, most = (_figure(each(values)) for each in (statistics.median, min, max))
        return f"{median} ({least} to {most})"

    print(f"{f'median (range) of {len(ours)}':30}{'Kubeling':>32}{'Kubernetes':>32}   ratio  goal")
    ratios = {}
    for label in ours[0]:
        columns = [[each[label] for each in side] for side in (ours, theirs)]
        mine, peer = map(statistics.median, columns)
        ratios[label] = ratio = mine / peer if label.endswith("(1/s)") else peer / mine
        print(f"{label:30}{cell(columns[0]):>32}{cell(columns[1]):>32}{ratio:8.1f}{GOALS[label]:6}")
    return ratios


def main():
    works = {work.__name__: work for work in (start, rollout, writes)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=works, action="append")
    parser.add_argument("--chart", type=Path, help="where to draw the ratios, as SVG")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("it takes at least one round")
    if options.chart and not options.chart.parent.is_dir():
        parser.error(f"there is no folder {options.chart.parent} for the chart")
    chosen = [works[name] for name in options.only or works]
    rounds = [
        (measure(sides.kubeling, chosen), measure(sides.kubernetes, chosen))
        for _ in range(options.rounds)
    ]
    ratios = report(*zip(*rounds, strict=True))
    if options.chart:
        bars = {label.partition(" (")[0]: ratio for label, ratio in ratios.items()}
        options.chart.write_text(bar_chart("Times better than Kubernetes 1.34.3", bars))
    return any(ratio < GOALS[label] for label, ratio in ratios.items())


if __name__ == "__main__":
    sys.exit(main())
