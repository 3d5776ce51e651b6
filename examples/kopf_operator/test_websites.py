"""The operator runs in its own Deployment, with its own rights, and no image is built."""

import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
OPERATOR = [sys.executable, "-m", "kopf", "run", HERE / "websites.py"]

pytestmark = pytest.mark.kube_cluster(commands={"example.com/websites": OPERATOR})


@pytest.fixture
def cluster(kube_cluster):
    kube_cluster.apply(HERE / "install.yaml")
    return kube_cluster


def website(**spec):
    meta = {"name": "blog"}
    return {"apiVersion": "example.com/v1", "kind": "Website", "metadata": meta, "spec": spec}


def test_a_website_has_pods_for_as_long_as_it_exists(cluster):
    cluster.apply(website(image="blog:1", replicas=2))
    cluster.wait_for("deployment", "blog", "Available")
    assert len(cluster.list("pods")) == 2

    cluster.delete("website", "blog")
    cluster.wait_for_list("pods", lambda pods: not pods)


def test_an_update_outlasts_a_conflict(cluster):
    cluster.apply(website(image="blog:1"))
    cluster.wait_for("website", "blog", lambda site: site["status"]["deployed"])

    fault = cluster.fail_requests(409, verbs="update", resource="deployments", times=1)
    cluster.apply(website(image="blog:2"))
    cluster.wait_for("website", "blog", lambda site: site["status"]["deployed"] == "blog:2")
    assert fault.hits == 1
