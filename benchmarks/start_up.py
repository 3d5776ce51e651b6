"""Start-up time and idle memory, beside the real control plane, in one run.

    .venv/bin/python -m benchmarks.start_up [ROUNDS]

Both start from an empty folder and store on disk. Time runs from the launch of the first process
until the `default` ServiceAccount can be read over HTTPS. Memory is the resident set of all
processes, ten seconds later. Kubeling also runs a kubelet; the real control plane does not.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.api import Api
from tests.support.programs import KUBELING
from tests.support.reference import DEFAULT_ACCOUNT, Reference

IDLE_SECONDS = 10
GOAL = 5


@contextlib.contextmanager
def kubeling(folder):
    command = [KUBELING, "up", "--runtime=simulated", "--port=0", f"--state-dir={folder}"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            Api(folder / "kubeconfig").get(DEFAULT_ACCOUNT).ok()
            yield time.perf_counter() - began, [process]
        finally:
            process.terminate()


@contextlib.contextmanager
def kubernetes(folder):
    reference = Reference(folder)  # making its certificates is not counted
    began = time.perf_counter()
    with reference:
        yield time.perf_counter() - began, reference.processes


def measure(start):
    with tempfile.TemporaryDirectory() as folder, start(Path(folder)) as (seconds, processes):
        time.sleep(IDLE_SECONDS)
        return seconds, sum(psutil.Process(p.pid).memory_info().rss for p in processes) / 1e6


def main(rounds):
    results = [(measure(kubeling), measure(kubernetes)) for _ in range(rounds)]
    print(f"{f'median of {rounds}':16}{'Kubeling':>10}{'Kubernetes':>12}{'ratio':>8}")
    ratios = []
    for index, label in enumerate(("start-up (s)", "idle memory (MB)")):
        ours, theirs = (statistics.median(r[side][index] for r in results) for side in (0, 1))
        ratios.append(theirs / ours)
        print(f"{label:16}{ours:10.2f}{theirs:12.2f}{ratios[-1]:8.1f}")
    return min(ratios) >= GOAL


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if len(sys.argv) > 1 else 5))
