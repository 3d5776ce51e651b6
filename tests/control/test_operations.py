import asyncio
import os

import pytest
import yaml

from kubeling import BadRequest, Cluster, SetupError
from tests.controllers.job.jobs import job
from tests.support.objects import config_map, names, pod
from tests.support.programs import TOOLS, kubectl_for


def context_of(kubeconfig):
    return yaml.safe_load(kubeconfig.read_text())["contexts"][0]["context"]


def test_the_kubeconfig_names_the_clusters_namespace(cluster):
    assert context_of(cluster.kubeconfig)["namespace"] == cluster.namespace == "default"


def test_a_grace_period_takes_the_place_of_the_pods_own(cluster):
    lifecycle = {"preStop": {"sleep": {"seconds": 20}}}
    containers = [{"name": "main", "image": "app", "lifecycle": lifecycle}]
    cluster.apply([pod(name, containers=containers) for name in ("own", "short", "none")])
    cluster.settle()
    for name, seconds in (("own", None), ("short", 5), ("none", 0)):
        cluster.delete("pod", name, grace_period=seconds)
    assert names(cluster.list("pods")) == ["own", "short"]
    cluster.advance(10)
    assert names(cluster.list("pods")) == ["own"]
    for wrong in (-1, 1.5, "5", True):
        with pytest.raises(ValueError, match="whole seconds"):
            cluster.delete("pod", "own", grace_period=wrong)


def test_a_service_accounts_kubeconfig_outlasts_years_but_not_the_cluster():
    with Cluster(nodes=0, clock="virtual") as cluster:
        path = asyncio.run(cluster.aio.kubeconfig_for("default", namespace="kube-public"))
        cluster.advance(days=2 * 365)
        denied = kubectl_for(path)("get", "pods", check=False).stderr
        assert '"system:serviceaccount:kube-public:default" cannot list' in denied
        assert 'in the namespace "kube-public"' in denied
    assert not path.exists()


@pytest.fixture
def overlay(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base" / "map.yaml").write_text(yaml.safe_dump(config_map("a")))
    (tmp_path / "base" / "kustomization.yaml").write_text("resources: [map.yaml]")
    (folder := tmp_path / "-test ü").mkdir()
    (folder / "Kustomization").write_text("{resources: [../base], namePrefix: test-}")
    return folder


def test_a_kustomization_is_built_by_kubectl(cluster, overlay, monkeypatch):
    monkeypatch.setenv("PATH", str(TOOLS / "bin"), prepend=os.pathsep)
    monkeypatch.chdir(overlay.parent)
    assert names(cluster.apply(overlay.name)) == ["test-a"]
    (overlay.parent / "base" / "map.yaml").unlink()
    with pytest.raises(BadRequest, match=r"cannot build the kustomization.*map\.yaml"):
        cluster.apply(overlay)


def test_without_kubectl_a_kustomization_is_refused(cluster, overlay, monkeypatch):
    monkeypatch.setenv("PATH", str(overlay))
    with pytest.raises(SetupError, match="kubectl is not in PATH"):
        cluster.apply(overlay.parent / "base")
    assert "a" not in names(cluster.list("configmaps"))


def test_a_job_is_deleted_with_its_pods_as_by_kubectl(cluster):
    cluster.apply(job(script={"run-for": "1h"}))
    cluster.wait_for_list("pods", len)
    cluster.delete("job", "work")
    cluster.settle()
    assert cluster.list("pods") == []
