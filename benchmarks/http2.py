"""What HTTP/2 costs the server beside HTTP/1.1, with Kubernetes' own clients.

    .venv/bin/python -m benchmarks.http2 [--rounds N] [--only WORK]

Two servers do the same work at the same time, so that both meet the same machine. The clients of
one have DISABLE_HTTP2 set. It exits with 1 if HTTP/2 takes over a fifth more of the server's CPU.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from benchmarks import sides
from benchmarks.samples import DEPLOYMENTS, NODES, PODS, bare_node, web_deployment, web_pod
from kubeling.assembly.components import ALL_CONTROLLERS
from tests.support.programs import kubectl_for, program

MOST = 1.2
POD_COUNT = 1000
NAMES = [f"web-{number}" for number in range(POD_COUNT)]
MANIFEST = "".join(json.dumps({"apiVersion": "v1", "kind": "Pod"} | web_pod(n)) for n in NAMES)


def create(side, kubectl, _):
    kubectl("create", "--validate=false", "--filename=-", stdin=MANIFEST)


def get_each(side, kubectl, _):
    """From a file, since kubectl asks for only five of its arguments in a second."""
    kubectl("get", "--output=name", "--filename=-", stdin=MANIFEST * 4)


def list_all(side, kubectl, _):
    for _ in range(20):
        kubectl("get", f"--raw={PODS}")


def short_commands(side, kubectl, _):
    for name in NAMES[:60]:
        kubectl("get", "pod", name)


def controllers(side, _, environment):
    """The real controllers and scheduler start, and bring 1,000 pods of 50 Deployments to nodes."""
    flags = [f"--kubeconfig={side.api.kubeconfig}", "--secure-port=0", "--leader-elect=false"]
    flags += ["--kube-api-qps=5000", "--kube-api-burst=5000"]
    with contextlib.ExitStack() as stack:
        for name in ("kube-controller-manager", "kube-scheduler"):
            command = [program(name), *flags]
            process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
        for number in range(20):
            side.api.post(NODES, bare_node(f"node-{number}")).ok()
        for number in range(50):
            side.api.post(DEPLOYMENTS, web_deployment(f"app-{number}", 20)).ok()
        bound = f"{PODS}?watch=1&fieldSelector=spec.nodeName!="
        watch = [program("kubectl"), flags[0], "get", f"--raw={bound}"]
        watcher = subprocess.Popen(watch, env=environment, stdout=subprocess.PIPE)
        stack.enter_context(watcher)
        stack.callback(watcher.kill)
        added = (line for line in watcher.stdout if line.startswith(b'{"type":"ADDED"'))
        for _ in range(POD_COUNT):
            next(added)
        side.wait_until_quiet()


WORK = {
    "kubectl": {
        "kubectl creates 1,000 pods": create,
        "kubectl gets each, 4 times": get_each,
        "kubectl lists them, 20 times": list_all,
        "60 runs of kubectl get": short_commands,
    },
    "controllers": {"controllers and scheduler": controllers},
}


@contextlib.contextmanager
def server():
    """With only the controller that makes default accounts, so that all work comes by HTTP."""
    others = [each.name for each in ALL_CONTROLLERS if each.name != "serviceaccount-controller"]
    with sides.fresh(sides.kubeling, disabled=["scheduler", *others]) as side:
        yield side


def cpu_for(work, side, environment):
    kubectl = kubectl_for(side.api.kubeconfig)
    before = side.cpu_seconds()
    work(side, lambda *words, **more: kubectl(*words, env=environment, **more), environment)
    return side.cpu_seconds() - before


def measure(steps):
    """Yields each step's name, with the server's CPU seconds for HTTP/1.1 and for HTTP/2."""
    environments = [os.environ | {"DISABLE_HTTP2": "1"}, dict(os.environ)]
    with server() as old, server() as new, ThreadPoolExecutor() as threads:
        for name, work in steps.items():
            yield name, list(threads.map(cpu_for, [work, work], [old, new], environments))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=WORK)
    options = parser.parse_args()
    results = {}
    for _ in range(options.rounds):
        for steps in [WORK[options.only]] if options.only else WORK.values():
            for name, seconds in measure(steps):
                results.setdefault(name, []).append(seconds)
    print(f"{'CPU seconds of the server':32}{'HTTP/1.1':>10}{'HTTP/2':>10}{'ratio':>8}")
    ratios = []
    for name, rounds in results.items():
        old, new = map(statistics.mean, zip(*rounds, strict=True))
        ratios.append(new / old)
        print(f"{name:32}{old:10.2f}{new:10.2f}{new / old:8.2f}")
    sys.exit(max(ratios) > MOST)


if __name__ == "__main__":
    main()
