"""Local code on a failed node runs on, but neither reaches the cluster nor is reached by it."""

import contextlib
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import urllib3

from kubeling import ApiError, Cluster
from tests.support.api import Api
from tests.support.objects import container, named, pod
from tests.support.programs import kubectl_for, program
from tests.support.waiting import eventually

COMMANDS = {"server": [sys.executable, Path(__file__).with_name("local_server.py")]}
SERVER = container(image="server", readinessProbe={"httpGet": {"port": 80}})
READER = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding"} | named("reader")
READER["subjects"] = [{"kind": "ServiceAccount", "name": "default"}]
READER["roleRef"] = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}


def service(name):
    spec = {"selector": {"app": name}, "ports": [{"port": 80}]}
    return {"apiVersion": "v1", "kind": "Service", "spec": spec} | named(name)


@pytest.fixture
def cluster():
    with Cluster(nodes=2, clock="virtual", commands=COMMANDS) as cluster:
        cluster.apply(READER)
        for name, node in (("lost", "node-1"), ("spared", "node-2")):
            server = pod(name, labels={"app": name}, containers=[SERVER], nodeName=node)
            cluster.apply([server, service(name)])
        cluster.settle()
        yield cluster


def kubeconfig_of(cluster, name):
    seen = urllib3.request("GET", f"http://{cluster.address(name, 80)}").json()
    return seen["environment"]["KUBECONFIG"]


def reaches_the_api(kubeconfig):
    return kubectl_for(kubeconfig)("get", "--raw=/version", check=False).returncode == 0


def test_it_reaches_the_api_only_while_its_node_is_connected(cluster):
    lost, spared = kubeconfig_of(cluster, "lost"), kubeconfig_of(cluster, "spared")
    cluster.fail_node("node-1")
    assert (reaches_the_api(lost), reaches_the_api(spared)) == (False, True)
    cluster.recover_node("node-1")
    assert reaches_the_api(lost)


def test_a_watch_that_was_open_hears_no_more(cluster):
    kubeconfig = kubeconfig_of(cluster, "lost")
    path = "/api/v1/namespaces/default/pods?watch=true"
    command = [program("kubectl"), f"--kubeconfig={kubeconfig}", "get", f"--raw={path}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watch:
        try:
            assert b"ADDED" in watch.stdout.readline()
            cluster.fail_node("node-1")
            cluster.apply(pod("later"))
            eventually(lambda: watch.poll() is not None)
        finally:
            watch.kill()
        assert b"later" not in watch.stdout.read()


def test_it_is_reached_only_while_its_node_is_connected(cluster):
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        proxy = "/api/v1/namespaces/default/pods/lost:80/proxy/"
        process = api.get(proxy).ok()["pid"]
        cluster.fail_node("node-1")
        assert api.get(proxy).code == 503
        with pytest.raises(ApiError, match='node "node-1" is cut off'):
            cluster.address("lost", 80)
        cluster.recover_node("node-1")
        assert api.get(proxy).ok()["pid"] == process


@pytest.mark.parametrize("upgrade", ["", "Connection: Upgrade\r\nUpgrade: websocket\r\n"])
def test_a_reply_that_it_was_streaming_breaks_off(cluster, upgrade):
    api = Api(cluster.kubeconfig)
    url = urlsplit(api.url)

    def stream(name):
        path = f"/api/v1/namespaces/default/pods/{name}:80/proxy/stream"
        link = socket.create_connection((url.hostname, url.port), timeout=10)
        link = links.enter_context(api.tls.wrap_socket(link, server_hostname=url.hostname))
        link.sendall(f"GET {path} HTTP/1.1\r\nHost: api\r\n{upgrade}\r\n".encode())
        while b"begun" not in (data := link.recv(4096)):
            assert data
        return link

    with contextlib.ExitStack() as links:
        lost, spared = stream("lost"), stream("spared")
        cluster.fail_node("node-1")
        with contextlib.suppress(ConnectionError):
            assert lost.recv(4096) == b""
        spared.settimeout(0.1)
        with pytest.raises(TimeoutError):
            spared.recv(4096)


def test_a_fork_keeps_the_node_cut_off_and_recovers_it_alone(cluster):
    cluster.fail_node("node-1")
    with cluster.fork() as copy:
        with pytest.raises(ApiError, match="cut off"):
            copy.address("lost", 80)
        copy.recover_node("node-1")
        copy.settle()
        assert reaches_the_api(kubeconfig_of(copy, "lost"))
    with pytest.raises(ApiError, match="cut off"):
        cluster.address("lost", 80)
