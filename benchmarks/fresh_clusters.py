"""A fresh or forked cluster in a warm process, beside a start of the real control plane.

    .venv/bin/python -m benchmarks.fresh_clusters [CLUSTERS]

Each time runs until the `default` ServiceAccount has been read over HTTPS, so it includes a TLS
handshake, but not the client's reading of the kubeconfig. The fork is of a cluster with 3 nodes and
a Deployment of 10 pods.

Memory is this process's resident set, after the first tenth of the clusters and after the last.
"""

import argparse
import contextlib
import ctypes
import gc
import statistics
import sys
import time

import psutil

from benchmarks.sides import fresh, kubernetes
from kubeling import Cluster
from tests.support.api import Api
from tests.support.objects import deployment
from tests.support.reference import DEFAULT_ACCOUNT

GOAL, MOST_GROWTH = 100, 1.02
REAL_STARTS = 3


def resident_megabytes():
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)  # what is free but still held by the allocator swings by megabytes
    return psutil.Process().memory_info().rss / 1e6


def measure(create, count):
    """The median seconds until it is created and until it has answered, and the two sizes."""
    created, answered, sizes = [], [], []
    for done in range(1, count + 1):
        began = time.perf_counter()
        with create() as cluster:
            created.append(time.perf_counter() - began)
            with contextlib.closing(Api(cluster.kubeconfig)) as api:
                asked = time.perf_counter()
                api.get(DEFAULT_ACCOUNT).ok()
                answered.append(created[-1] + time.perf_counter() - asked)
        if done in (count // 10, count):
            sizes.append(resident_megabytes())
    return statistics.median(created), statistics.median(answered), *sizes


def real_start():
    with fresh(kubernetes) as side:
        return side.start_seconds


def main(count):
    theirs = statistics.median(real_start() for _ in range(REAL_STARTS))
    print(f"Kubernetes starts in {theirs * 1e3:.0f} ms (median of {REAL_STARTS})")
    print(
        f"{f'median of {count}':16}{'made (ms)':>10}{'answers':>9}{'ratio':>7}{'memory (MB)':>17}"
    )
    met = True
    with Cluster(nodes=3, clock="virtual") as base:
        base.apply(deployment("web", replicas=10))
        for label, create in (("fresh", Cluster), ("fork", base.fork)):
            created, ours, early, late = measure(create, count)
            times = f"{created * 1e3:10.1f}{ours * 1e3:9.1f}{theirs / ours:7.0f}"
            print(f"{label:16}{times}{f'{early:.1f} -> {late:.1f}':>17}")
            met = met and theirs / ours >= GOAL and late <= early * MOST_GROWTH
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int, nargs="?", default=1000, help="of each; at least 10")
    sys.exit(not main(max(10, parser.parse_args().count)))
