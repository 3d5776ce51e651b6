"""A manifest that was written for an image works unchanged as local code."""

import contextlib
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest
import urllib3

from kubeling import Cluster
from kubeling.runtime.process import launching, options
from tests.support.api import Api
from tests.support.objects import container, deployment, is_ready, named, names, pod
from tests.support.waiting import eventually

COMMANDS = {"manager": [sys.executable, Path(__file__).with_name("manager.py")]}
COMMANDS["python"] = [sys.executable, "-c"]
CERTIFICATES = "/tmp/k8s-webhook-server/serving-certs"
SECRET = {"apiVersion": "v1", "kind": "Secret", "stringData": {"tls.crt": "ours"}} | named("tls")

where_ports_move = pytest.mark.skipif(
    not launching.can_watch_socket_calls(), reason="needs seccomp's notifications"
)


class Ports(NamedTuple):
    health: int
    metrics: int
    webhook: int


@pytest.fixture
def ports():
    with contextlib.ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        return Ports(*(server.getsockname()[1] for server in servers))


@pytest.fixture
def cluster():
    with Cluster(clock="virtual", commands=COMMANDS) as cluster:
        yield cluster


@pytest.fixture
def as_on_a_mac(monkeypatch):
    monkeypatch.setattr(launching, "can_watch_socket_calls", lambda: False)
    monkeypatch.setattr(launching, "can_cover_account_folder", lambda: False)


def operator(ports, *flags, replicas=1):
    """As kubebuilder writes it: the spec declares only the port that no argument names."""
    own_name = {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    own_ip = {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    addresses = f"--metrics-bind-address=:{ports.metrics}", "--health-probe-bind-address"
    manager = container(
        image="manager",
        command=["/manager"],
        args=[*addresses, f":{ports.health}", *flags],
        env=[own_name, own_ip, {"name": "BUILT_IN_DEFAULT", "value": str(ports.webhook)}],
        ports=[{"name": "webhook-server", "containerPort": ports.webhook}],
        readinessProbe={"httpGet": {"path": "/readyz", "port": ports.health}, "timeoutSeconds": 9},
        volumeMounts=[{"name": "certs", "mountPath": CERTIFICATES}],
    )
    volumes = [{"name": "certs", "secret": {"secretName": "tls"}}]
    spec = {"containers": [manager], "volumes": volumes}
    targets = {"webhook": (443, ports.webhook), "metrics": (8443, ports.metrics)}
    served = [{"name": name, "port": a, "targetPort": b} for name, (a, b) in targets.items()]
    service = {"apiVersion": "v1", "kind": "Service"} | named("manager")
    service["spec"] = {"selector": {"app": "manager"}, "ports": served}
    return [SECRET, service, deployment("manager", replicas=replicas, pod_spec=spec)]


def answer(cluster, port):
    return urllib3.request("GET", f"http://{cluster.address('manager', port)}").json()


def events(cluster, reason):
    return [each["message"] for each in cluster.list("events") if each["reason"] == reason]


def assert_services_lead_to_own_pods(cluster):
    pods = cluster.list("pods")
    assert all(map(is_ready, pods)), cluster.diagnose()
    for port, server in ((443, "webhook"), (8443, "metrics")):
        seen = answer(cluster, port)
        assert (seen["server"], seen["certificate"]) == (server, "ours")
        assert seen["pod"] in names(pods)


@contextlib.contextmanager
def stranger(port=0):
    """A server of the test's own, which passes any probe."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"stranger")

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()


@where_ports_move
def test_replicas_and_parallel_clusters_each_have_their_own_ports(cluster, ports):
    with stranger() as url, Cluster(commands=COMMANDS) as other:
        flags = f"--webhook-cert-path={CERTIFICATES}", f"--fetch={url}"
        for each in (cluster, other):
            each.apply(operator(ports, *flags, replicas=2))
        for each in (cluster, other):
            each.settle()
            assert_services_lead_to_own_pods(each)
            with contextlib.closing(Api(each.kubeconfig)) as api:
                for name in names(each.list("pods")):
                    path = f"/api/v1/namespaces/default/pods/{name}:{ports.webhook}/proxy/"
                    seen = api.get(path).ok()
                    assert (seen["pod"], seen["fetched"]) == (name, "stranger")
        assert len(events(cluster, "PortMoved") + events(other, "PortMoved")) == 9


@where_ports_move
def test_a_free_port_is_kept_and_a_fork_gets_others(cluster, ports):
    cluster.apply(operator(ports))
    with cluster.fork() as copy:
        assert_services_lead_to_own_pods(copy)
        assert cluster.address("manager", 443) == f"127.0.0.1:{ports.webhook}"
        assert copy.address("manager", 443) != cluster.address("manager", 443)


@where_ports_move
def test_a_program_may_listen_on_its_pods_address(cluster, ports):
    cluster.apply(operator(ports, f"--metrics-bind-address=$(POD_IP):{ports.metrics}"))
    cluster.settle()
    assert_services_lead_to_own_pods(cluster)


@pytest.mark.skipif(not launching.can_cover_account_folder(), reason="needs a mount namespace")
def test_a_program_that_elects_a_leader_finds_its_namespace(cluster, ports):
    existed = launching.SERVICE_ACCOUNT_FOLDER.exists()
    cluster.apply(operator(ports, "--leader-elect"))
    cluster.settle()
    assert answer(cluster, 443)["namespace"] == "default"
    assert launching.SERVICE_ACCOUNT_FOLDER.exists() == existed


def test_elsewhere_the_arguments_are_rewritten(as_on_a_mac, cluster, ports):
    with stranger(ports.health), stranger(ports.metrics):
        cluster.apply(operator(ports, f"--webhook-cert-path={CERTIFICATES}"))
        cluster.settle()
        assert_services_lead_to_own_pods(cluster)
    (told,) = events(cluster, "Rewritten")
    assert "--metrics-bind-address, --health-probe-bind-address, --webhook-cert-path" in told


def test_elsewhere_the_events_say_what_cannot_work(as_on_a_mac, cluster, ports):
    with stranger(ports.webhook):
        cluster.apply(operator(ports, "--leader-elect"))
        (told,) = eventually(lambda: events(cluster, "PortInUse"))
    assert f"listen on $(KUBELING_PORT_{ports.webhook})" in told
    assert "turn the election off" in events(cluster, "NoNamespaceFile")[0]


@pytest.mark.parametrize("is_watched", [True, False])
def test_no_probe_passes_by_reaching_a_stranger(cluster, ports, is_watched, request, monkeypatch):
    monkeypatch.setattr("kubeling.runtime.process.process._START_SECONDS", 0.3)
    if not is_watched:
        request.getfixturevalue("as_on_a_mac")
    deaf = container(image="python", args=["import time; time.sleep(999)"])
    deaf["readinessProbe"] = {"httpGet": {"port": ports.health}}
    with stranger(ports.health):
        cluster.apply(pod("p", containers=[deaf]))
        cluster.settle()
    assert not is_ready(cluster.get("pod", "p"))
    assert f"neither port {ports.health} to itself" in events(cluster, "Unhealthy")[0]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("--health-probe-bind-address=:8080", "--health-probe-bind-address=:1"),
        ("--metrics-bind-address=:8443", "--metrics-bind-address=:1"),
        ("--addr 0.0.0.0:8080", "--addr 0.0.0.0:1"),
        ("[::]:8080", "[::]:1"),
        ("--liveness=http://0.0.0.0:8080/healthz", "--liveness=http://0.0.0.0:1/healthz"),
        ("--port 8080 8080", "--port 1 8080"),
        ("-listen-port=8080", "-listen-port=1"),
        *[
            (same, same)
            for same in (
                "--port 5432",
                "--db-port=8080",
                "--size 8080",
                "--backend=:9090",
                "--peer=db:8080",
                "--upstream=http://127.0.0.1:8080/",
                "--metrics-bind-address=0",
                "--listen=:0",
                "--listen=:99999",
            )
        ],
    ],
)
def test_only_what_must_be_the_containers_port_is_rewritten(given, wanted):
    def edit(option):
        return options.with_other_port(option, [8080], lambda _: 1)

    variables = {"PORT": "8080", "LISTEN": ":8080", "DB_PORT": "8080", "EMPTY": ""}
    words, after = options.edited(given.split(), variables, edit)
    assert (words, after) == (wanted.split(), variables | {"PORT": "1", "LISTEN": ":1"})


def test_only_a_path_to_a_volumes_files_is_rewritten(tmp_path):
    (tmp_path / "etc/app").mkdir(parents=True)
    (tmp_path / "etc/app/config").write_text("ours")
    (tmp_path / "tmp").mkdir()

    def rewritten(path):
        return options.with_path_in_root(options.Option("", path), ["/etc/app/", "/tmp"], tmp_path)

    assert Path(rewritten("/etc/app/config")).read_text() == "ours"
    assert Path(rewritten("/etc/app"), "config").read_text() == "ours"
    if not tmp_path.drive:
        assert Path(f"{tmp_path}{rewritten('/etc/app/config')}").read_text() == "ours"
    for other in ("/etc", "/etc/app/missing", "/tmp", "/tmp/mine", "etc/app", "/etc/app/../..", ""):
        assert rewritten(other) == other
