"""Pods bound each second, beside the real control plane with its rate limits lifted, in one run.

    .venv/bin/python -m benchmarks.scheduling [--nodes 500 5000] [--pods 3000]

Both store on disk, have nodes without kubelets, and are driven over HTTPS by the same client.
Time runs from the first request until a watch has shown every pod bound. Kubeling scores every
node; kube-scheduler keeps its default, and scores a sample. The cases run one after another in
one cluster, so each finds the pods of those before it.
"""

import argparse
import asyncio
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from tests.support.api import Api
from tests.support.objects import container, deployment, named, pod
from tests.support.programs import KUBELING
from tests.support.random_clusters import HOST, REQUIRED, ZONE
from tests.support.reference import DEFAULT_ACCOUNT, Reference
from tests.support.waiting import eventually

GOAL = 3
CONNECTIONS = 32
SMALL = [container(resources={"requests": {"cpu": "10m", "memory": "16Mi"}})]
HALF_A_NODE = [container(resources={"requests": {"cpu": "14"}})]


@contextlib.contextmanager
def kubeling(folder):
    flags = ["--runtime=simulated", "--nodes=0", "--port=0", "--disable=node-lifecycle"]
    command = [KUBELING, "up", *flags, f"--state-dir={folder}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield [process]
        finally:
            process.kill()


@contextlib.contextmanager
def kubernetes(folder):
    with Reference(folder, controllers=False) as real:
        flags = {"controllers": "*,-nodelifecycle", "root-ca-file": "ca.crt"}
        real.start_client("kube-controller-manager", real.kubeconfig, flags)
        real.start_client("kube-scheduler", real.kubeconfig)
        yield real.processes


def send(api, requests):
    """A bare client, so that the two cores go to the servers."""
    url, pending = urlsplit(api.url), iter(requests)

    async def connection():
        reader, writer = await asyncio.open_connection(url.hostname, url.port, ssl=api.tls)
        for method, path, body in pending:
            content = json.dumps(body)
            media = "application/merge-patch+json" if method == "PATCH" else "application/json"
            headers = f"Host: api\r\nContent-Type: {media}\r\nContent-Length: {len(content)}"
            writer.write(f"{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{content}".encode())
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            if b"chunked" in head:
                reply = await reader.readuntil(b"\r\n0\r\n\r\n")
            else:
                reply = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            assert head.startswith(b"http/1.1 20"), reply
        writer.close()

    async def together():
        await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))

    asyncio.run(together())


def wait_until_idle(processes):
    def used():
        return sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in processes)

    while True:
        before = used()
        time.sleep(1)
        if used() - before < 0.2:
            return


def add_nodes(api, count):
    status = {"capacity": {"cpu": "32", "memory": "128Gi", "pods": "110"}}
    labels = {f"n{index}": {HOST: f"n{index}", ZONE: f"z{index % 3}"} for index in range(count)}
    nodes = (named(name, labels=labels[name]) | {"status": status} for name in labels)
    send(api, (("POST", "/api/v1/nodes", node) for node in nodes))
    send(api, (("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": None}}) for name in labels))


def pods(namespace, count, spec_for, groups=1):
    for index in range(count):
        labels = {"app": f"g{index % groups}"}
        spec = {"containers": SMALL} | spec_for({"matchLabels": labels}, index)
        yield (
            "POST",
            f"/api/v1/namespaces/{namespace}/pods",
            pod(f"p{index}", labels=labels, **spec),
        )


def cases(nodes, count):
    """The name, the requests that prepare it, those that are timed, and how many pods they make."""

    def spread(selector, _):
        rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        return {"topologySpreadConstraints": [rule | {"labelSelector": selector}]}

    def apart(selector, _):
        term = {"topologyKey": HOST, "labelSelector": selector}
        return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}

    def victim(_, index):
        return {
            "containers": HALF_A_NODE,
            "nodeName": f"n{index // 2}",
            "terminationGracePeriodSeconds": 0,
        }

    def preemptor(*_):
        return {"containers": HALF_A_NODE, "priorityClassName": "system-cluster-critical"}

    yield "plain", (), pods("plain", count, lambda *_: {}), count
    yield "spread", (), pods("spread", count, spread), count
    yield "anti-affinity", (), pods("anti-affinity", count, apart, 2 * count // nodes + 1), count
    path, size = "/apis/apps/v1/namespaces/deployments/deployments", 100
    options = {"replicas": size, "pod_spec": {"containers": SMALL}}
    requests = [
        ("POST", path, deployment(f"d{index}", **options)) for index in range(count // size)
    ]
    yield "deployments", (), requests, len(requests) * size
    few = min(nodes, count // 6)
    yield "preemption", pods("default", 2 * nodes, victim), pods("preemption", few, preemptor), few


def when_bound(api, path, count, version):
    bound = set()
    while True:  # a server ends a watch that falls behind
        with api.watch(path, fieldSelector="spec.nodeName!=", resourceVersion=version) as events:
            for meta in (event["object"]["metadata"] for event in events):
                bound.add(meta["name"])
                version = meta["resourceVersion"]
                if len(bound) == count:
                    return time.perf_counter()


def rate(api, namespace, requests, count):
    path, requests = f"/api/v1/namespaces/{namespace}/pods", list(requests)
    version = api.get(path, resourceVersion=0).ok()["metadata"]["resourceVersion"]
    with ThreadPoolExecutor() as threads:
        began, ended = time.perf_counter(), threads.submit(when_bound, api, path, count, version)
        send(api, requests)
        return count / (ended.result() - began)


def measure(start, nodes, count):
    with tempfile.TemporaryDirectory() as folder, start(Path(folder)) as processes:
        api = Api(Path(folder, "kubeconfig"))
        eventually(lambda: api.get(DEFAULT_ACCOUNT).code == 200)
        add_nodes(api, nodes)
        rates = {}
        for name, preparation, requests, expected in cases(nodes, count):
            api.post("/api/v1/namespaces", named(name)).ok()
            send(api, preparation)
            account = f"/api/v1/namespaces/{name}/serviceaccounts/default"
            eventually(lambda account=account: api.get(account).code == 200)
            wait_until_idle(processes)
            rates[name] = rate(api, name, requests, expected)
        return rates


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--nodes", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--pods", type=int, default=3000, help="in each case; at least 100")
    options, ratios = parser.parse_args(), []
    for nodes in options.nodes:
        ours, theirs = (measure(side, nodes, options.pods) for side in (kubeling, kubernetes))
        print(f"{f'pods/s, {nodes} nodes':22}{'Kubeling':>10}{'Kubernetes':>12}{'ratio':>8}")
        for name in ours:
            ratio = ours[name] / theirs[name]
            ratios += [ratio] if name != "preemption" else []
            print(f"{name:22}{ours[name]:10.0f}{theirs[name]:12.0f}{ratio:8.1f}", flush=True)
    return min(ratios) >= GOAL


if __name__ == "__main__":
    sys.exit(not main())
