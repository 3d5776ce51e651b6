"""The real Kubernetes 1.34.3 control plane on loopback. It has no kubelet.

    python -m tests.support.reference DIR [--bare]

That runs it until Ctrl-C, with DIR/kubeconfig. `--bare` leaves out controllers and scheduler.
"""

import contextlib
import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import urllib3

from kubeling.assembly.kubeconfig import write_kubeconfig
from kubeling.pki.keys import Keys
from tests.support.api import Api
from tests.support.programs import program
from tests.support.waiting import eventually

DEFAULT_ACCOUNT = "/api/v1/namespaces/default/serviceaccounts/default"
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitManagedFields": True,
    "rules": [
        {"level": "None", "resources": [{"resources": ["events", "serviceaccounts"]}]},
        {
            "level": "Metadata",
            "namespaces": ["audited"],
            "resources": [{"resources": ["secrets"]}],
            "omitStages": ["RequestReceived"],
        },
        {"level": "RequestResponse", "namespaces": ["audited"]},
    ],
}
"""It concerns one namespace only, and so costs the other tests and the benchmarks little."""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


class Programs(contextlib.ExitStack):
    """Kubernetes' own programs, run in a folder with a log each, and killed on the way out."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.processes = []

    def start(self, name, flags):
        command = [program(name), *(f"--{flag}={value}" for flag, value in flags.items())]
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        self.processes.append(process)
        self.callback(process.wait)
        self.callback(process.kill)

    def start_client(self, name, kubeconfig, flags=None):
        """With its rate limits lifted, so that it is met at its best."""
        common = {"kubeconfig": kubeconfig, "leader-elect": "false", "secure-port": 0}
        self.start(name, common | {"kube-api-qps": 5000, "kube-api-burst": 10000} | (flags or {}))

    def start_scheduler(self, kubeconfig, configuration, flags=None):
        """Given a configuration, it ignores the flags that say how to connect."""
        connection = {"kubeconfig": str(kubeconfig), "qps": 5000, "burst": 10000}
        own = {"clientConnection": connection, "leaderElection": {"leaderElect": False}}
        (self.folder / "scheduler.json").write_text(json.dumps(configuration | own))
        self.start("kube-scheduler", {"config": "scheduler.json", "secure-port": 0} | (flags or {}))

    def wait_for(self, check):
        def answered():
            if any(process.poll() is not None for process in self.processes):
                raise RuntimeError(f"a program ended; its log is in {self.folder}")
            with contextlib.suppress(OSError, urllib3.exceptions.HTTPError):
                return check()

        eventually(answered, seconds=120)


class Reference(Programs):
    def __init__(self, folder, controllers=True, disabled=()):
        super().__init__(folder)
        self._controllers = controllers
        self._chosen = {"controllers": ",-".join(("*", *disabled))}
        self._ports = free_ports(3)
        self.kubeconfig = self.folder / "kubeconfig"
        self.keys = Keys.create()
        authority = self.keys.authority
        write_kubeconfig(self.kubeconfig, f"https://127.0.0.1:{self._ports[0]}", authority)
        credentials = {
            "ca": authority.credential,
            "server": authority.issue_server("kube-apiserver", ["127.0.0.1", "localhost"]),
            "proxy": authority.issue_client("front-proxy-client"),
        }
        for name, credential in credentials.items():
            (self.folder / f"{name}.crt").write_bytes(credential.certificate)
            (self.folder / f"{name}.key").write_bytes(credential.key)
        (self.folder / "tokens.key").write_bytes(self.keys.token_key)
        (self.folder / "audit.json").write_text(json.dumps(AUDIT_POLICY))

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _start(self):
        api_port, etcd_port, peer_port = self._ports
        etcd, peer = (f"http://127.0.0.1:{port}" for port in (etcd_port, peer_port))
        self.start("etcd", _etcd_flags(etcd, peer))
        self.wait_for(lambda: socket.create_connection(("127.0.0.1", etcd_port)).close() is None)
        self.start("kube-apiserver", _API_FLAGS | {"etcd-servers": etcd, "secure-port": api_port})
        with contextlib.closing(Api(self.kubeconfig)) as api:
            self.wait_for(lambda: api.get("/readyz").code == 200)
            if self._controllers:
                flags = _CONTROLLER_FLAGS | self._chosen
                self.start_client("kube-controller-manager", self.kubeconfig, flags)
                self.start_client("kube-scheduler", self.kubeconfig)
                self.wait_for(lambda: api.get(DEFAULT_ACCOUNT).code == 200)


def _etcd_flags(clients, peer):
    return {
        "data-dir": "etcd",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": f"default={peer}",
        "heartbeat-interval": 10,  # a lone member otherwise waits a second to elect itself
        "election-timeout": 50,
    }


_API_FLAGS = {
    "bind-address": "127.0.0.1",
    "advertise-address": "127.0.0.1",
    "endpoint-reconciler-type": "none",
    "service-cluster-ip-range": "10.96.0.0/16",
    # Both need progress reports on watches, which etcd 3.4 does not give.
    "feature-gates": "WatchList=false,SizeBasedListCostEstimate=false",
    "tls-cert-file": "server.crt",
    "tls-private-key-file": "server.key",
    "client-ca-file": "ca.crt",
    "authorization-mode": "Node,RBAC",
    "enable-admission-plugins": "NodeRestriction",
    "audit-policy-file": "audit.json",
    "audit-log-path": "audit.log",
    "allow-privileged": "true",
    "proxy-client-cert-file": "proxy.crt",
    "proxy-client-key-file": "proxy.key",
    "requestheader-client-ca-file": "ca.crt",
    "requestheader-allowed-names": "front-proxy-client",
    "requestheader-username-headers": "X-Remote-User",
    "requestheader-group-headers": "X-Remote-Group",
    "requestheader-extra-headers-prefix": "X-Remote-Extra-",
    "service-account-key-file": "tokens.key",
    "service-account-signing-key-file": "tokens.key",
    "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
}
_CONTROLLER_FLAGS = {
    "root-ca-file": "ca.crt",
    "service-account-private-key-file": "tokens.key",
    "cluster-signing-cert-file": "ca.crt",
    "cluster-signing-key-file": "ca.key",
    "node-monitor-grace-period": "1h",  # tests write Nodes that no kubelet keeps alive
    "pvclaimbinder-sync-period": "1s",  # a volume whose claim went can wait for the next round
}

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        Reference(Path(sys.argv[1]).absolute(), "--bare" not in sys.argv) as reference,
    ):
        print(f"ready: {reference.kubeconfig}", flush=True)
        signal.pause()
