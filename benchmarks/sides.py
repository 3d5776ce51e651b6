"""Kubeling and the real control plane, each started from an empty folder, on disk and on TLS."""

import contextlib
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.api import Api
from tests.support.programs import KUBELING
from tests.support.reference import DEFAULT_ACCOUNT, Reference


class Side(NamedTuple):
    api: Api
    processes: list
    start_seconds: float

    def megabytes(self):
        return sum(psutil.Process(p.pid).memory_full_info().pss for p in self.processes) / 1e6

    def cpu_seconds(self):
        return sum(sum(psutil.Process(p.pid).cpu_times()[:2]) for p in self.processes)

    def wait_until_quiet(self):
        for _ in range(120):
            before = self.cpu_seconds()
            time.sleep(0.5)
            if self.cpu_seconds() - before < 0.1:
                return


@contextlib.contextmanager
def kubeling(folder, nodes=0, node_lifecycle=True, disabled=()):
    command = [KUBELING, "up", "--runtime=simulated", "--port=0", f"--state-dir={folder}"]
    command += [] if node_lifecycle else ["--disable=node-lifecycle"]
    command += [f"--disable={name}" for name in disabled]
    began = time.perf_counter()
    with subprocess.Popen([*command, f"--nodes={nodes}"], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().startswith(b"ready")
            api = Api(Path(folder, "kubeconfig"))
            api.get(DEFAULT_ACCOUNT).ok()
            yield Side(api, [process], time.perf_counter() - began)
        finally:
            process.terminate()


@contextlib.contextmanager
def kubernetes(folder, node_lifecycle=True):
    # Making its certificates is not counted.
    reference = Reference(folder, disabled=() if node_lifecycle else ("nodelifecycle", "ttl"))
    began = time.perf_counter()
    with reference:
        yield Side(Api(reference.kubeconfig), reference.processes, time.perf_counter() - began)


@contextlib.contextmanager
def fresh(start, **options):
    with tempfile.TemporaryDirectory() as folder, start(Path(folder), **options) as side:
        yield side
