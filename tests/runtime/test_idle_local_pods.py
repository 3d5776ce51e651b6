"""A jump of the virtual clock is one moment for a local process, and costs as little."""

import base64
import json
import sys
from pathlib import Path

import pytest
import urllib3

from kubeling import Cluster
from tests.support.objects import container, named, pod

COMMANDS = {"server": [sys.executable, Path(__file__).with_name("local_server.py")]}
SERVICE = {"apiVersion": "v1", "kind": "Service"} | named("web")
SERVICE["spec"] = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
TOKEN = "var/run/secrets/kubernetes.io/serviceaccount/token"


@pytest.fixture
def cluster():
    server = container(image="server", readinessProbe={"httpGet": {"port": 80, "path": "/probe"}})
    with Cluster(clock="virtual", commands=COMMANDS) as cluster:
        cluster.apply([pod("p", labels={"app": "web"}, containers=[server]), SERVICE])
        cluster.settle()
        yield cluster


def probes(cluster):
    return cluster.logs("p").count("GET /probe")


def age_of_token(cluster):
    seen = urllib3.request("GET", f"http://{cluster.address('web', 80)}").json()
    claims = Path(seen["environment"]["KUBELING_ROOT"], TOKEN).read_text().split(".")[1]
    return cluster.now.timestamp() - json.loads(base64.urlsafe_b64decode(f"{claims}=="))["iat"]


def test_a_long_jump_ends_with_a_probe_and_a_new_token(cluster):
    cluster.advance(days=30, seconds=7)
    assert age_of_token(cluster) == 0
    assert 10 <= (before := probes(cluster)) <= 12
    cluster.advance(30)
    assert probes(cluster) == before + 3


def test_a_jump_that_ends_early_does_too(cluster):
    cluster.apply(pod("timer", {"kubeling.io/run-for": "5h"}, restartPolicy="Never"))
    cluster.wait_for("pod", "timer", lambda p: p["status"]["phase"] == "Succeeded", timeout=10**7)
    assert age_of_token(cluster) == 0
    before = probes(cluster)
    cluster.advance(30)
    assert probes(cluster) == before + 3
