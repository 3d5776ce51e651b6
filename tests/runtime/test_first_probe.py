import sys
import time
from pathlib import Path

from kubeling import Cluster
from kubeling.transport.client import HttpClient
from tests.support.objects import container, is_ready, pod


def test_loading_the_http_client_does_not_count_against_a_probe(monkeypatch):
    def open_slowly(client, *arguments):
        if not client._sessions:
            time.sleep(1.2)  # as the import does on a busy machine; a probe has one second
        return open_(client, *arguments)

    open_ = HttpClient.open
    monkeypatch.setattr(HttpClient, "open", open_slowly)
    commands = {"server": [sys.executable, Path(__file__).with_name("local_server.py")]}
    server = container(image="server", readinessProbe={"httpGet": {"port": 80}})
    with Cluster(clock="virtual", commands=commands) as cluster:
        cluster.apply(pod("p", containers=[server]))
        cluster.settle()
        assert is_ready(cluster.get("pod", "p"))
