"""Helm installs the chart once, and each test gets its own copy of that cluster."""

import subprocess
from pathlib import Path

import pytest

from kubeling import Cluster

CHART = Path(__file__).with_name("shop")


def install(cluster, *flags):
    command = ["helm", "upgrade", "--install", "shop", CHART, "--kubeconfig", cluster.kubeconfig]
    subprocess.run([*command, *flags], check=True)


@pytest.fixture(scope="module")
def installed():
    with Cluster(nodes=3, clock="virtual", seed=1) as cluster:
        install(cluster)
        yield cluster


@pytest.fixture
def cluster(installed):
    with installed.fork() as copy:
        yield copy


def test_a_release_that_crashes_takes_no_pod_down(cluster):
    cluster.script("example.com/shop:2.0", run_for=5, exit_code=1, ready=False)
    install(cluster, "--set", "image=example.com/shop:2.0")
    stuck = cluster.wait_for("deployment", "shop", "Progressing=False", timeout=3600)
    assert stuck["status"]["availableReplicas"] == 3


def test_the_last_two_backups_are_kept(cluster):
    cluster.script("example.com/backup", run_for=600)
    cluster.advance(days=1, hours=1)
    assert [job["status"]["succeeded"] for job in cluster.list("jobs")] == [1, 1]
