"""A cluster answers as the release in its configuration, and drops fields whose gate is off."""

import contextlib
import re

import pytest

from kubeling import Cluster
from kubeling.assembly.configuration import Configuration
from kubeling.machinery.release import FEATURE_GATES, Release
from kubeling.machinery.schema.catalog import type_named
from kubeling.registry.kinds.coordination import LEASE
from kubeling.registry.kinds.gates import DROPPED
from kubeling.registry.rest.kind import Request
from tests.support.api import Api
from tests.support.objects import container, deployment, named, pod
from tests.support.programs import program, run

POD = {"apiVersion": "v1", "kind": "Pod"}


@pytest.fixture
def start(monkeypatch):
    with contextlib.ExitStack() as stack:

        def start(release):
            configuration = Configuration(release=release)
            monkeypatch.setattr(
                "kubeling.embedded.cluster.read_configuration", lambda _: configuration
            )
            cluster = stack.enter_context(Cluster(nodes=1, clock="virtual"))
            return cluster, stack.enter_context(contextlib.closing(Api(cluster.kubeconfig)))

        yield start


def setting(gate, is_on):
    return Release(gates=frozenset({(gate, is_on)}))


@pytest.mark.parametrize("is_on", [False, True])
def test_a_gate_decides_for_a_template_and_for_the_pods_made_of_it(start, is_on):
    cluster, _ = start(setting("HostnameOverride", is_on))
    spec = {"hostnameOverride": "db", "containers": [container(lifecycle={"stopSignal": "SIGINT"})]}
    cluster.apply(deployment("web", pod_spec=spec))
    cluster.settle()
    template = cluster.get("deployment", "web")["spec"]["template"]
    for stored in (template["spec"], cluster.list("pods")[0]["spec"]):
        assert stored.get("hostnameOverride") == ("db" if is_on else None)
        assert "lifecycle" not in stored["containers"][0]  # its own gate is still off


@pytest.mark.parametrize("is_on", [False, True])
def test_a_gate_decides_for_a_status(start, is_on):
    cluster, api = start(setting("DeploymentReplicaSetTerminatingReplicas", is_on))
    cluster.apply(deployment("web"))
    cluster.settle()
    body = cluster.get("deployment", "web") | {"status": {"terminatingReplicas": 2}}
    stored = api.put("/apis/apps/v1/namespaces/default/deployments/web/status", body).ok()
    assert ("terminatingReplicas" in stored["status"]) == is_on


@pytest.mark.parametrize("is_on", [False, True])
def test_a_gate_decides_for_a_data_source_in_another_namespace(start, is_on):
    _, api = start(setting("CrossNamespaceVolumeDataSource", is_on))
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
        "dataSourceRef": {"kind": "PersistentVolumeClaim", "name": "a", "namespace": "other"},
    }
    path = "/api/v1/namespaces/default/persistentvolumeclaims"
    assert ("dataSourceRef" in api.post(path, named("b") | {"spec": spec}).ok()["spec"]) == is_on


@pytest.mark.parametrize("is_on", [False, True])
def test_of_two_gates_on_one_type_each_decides_for_its_own_field(start, is_on):
    cluster, _ = start(setting("ClusterTrustBundleProjection", is_on))
    bundle = {"clusterTrustBundle": {"name": "roots", "path": "roots.pem"}}
    certificate = {"podCertificate": {"signerName": "example.com/a", "keyType": "ED25519"}}
    volume = {"name": "trust", "projected": {"sources": [bundle, certificate]}}
    cluster.apply(POD | pod("web", volumes=[volume], schedulerName="none"))
    sources = cluster.get("pod", "web")["spec"]["volumes"][0]["projected"]["sources"]
    assert sources == [bundle if is_on else {}, {}]


def test_a_cluster_reports_the_release_of_its_configuration(start):
    for release, version in ((Release(33, 4), "1.33"), (Release(), "1.34")):
        cluster, api = start(release)
        git_version = f"v{version}.{release.patch}"
        assert api.get("/version").ok()["gitVersion"] == git_version
        for document in ("/openapi/v2", "/openapi/v3/apis/batch/v1"):
            assert api.get(document).ok()["info"]["version"] == version
        assert cluster.get("node", "node-1")["status"]["nodeInfo"]["kubeletVersion"] == git_version


@pytest.mark.parametrize(("minor", "code"), [(33, 201), (34, 403)])
def test_the_latest_pod_security_standard_is_that_of_the_release(start, minor, code):
    _, api = start(Release(minor, 0))
    labels = {"pod-security.kubernetes.io/enforce": "baseline"}
    api.patch("/api/v1/namespaces/default", {"metadata": {"labels": labels}}).ok()
    probed = container(livenessProbe={"tcpSocket": {"host": "db", "port": 80}})  # refused from 1.34
    body = pod("web", containers=[probed], schedulerName="none")
    assert api.post("/api/v1/namespaces/default/pods", body).code == code


def test_a_gate_has_the_default_of_the_newest_entry_that_the_release_has_reached(monkeypatch):
    monkeypatch.setitem(FEATURE_GATES, "Example", {30: False, 32: True, 34: False})
    assert [minor for minor in range(28, 36) if Release(minor).is_on("Example")] == [32, 33]
    assert not Release(33, 0, frozenset({("Example", False)})).is_on("Example")
    with pytest.raises(KeyError):
        Release().is_on("Exmaple")


def test_a_request_cannot_be_made_without_its_clusters_release():
    with pytest.raises(TypeError, match="release"):
        Request(LEASE, name="a")


def test_the_dropped_fields_stand_under_known_gates_and_types():
    assert DROPPED.keys() <= FEATURE_GATES.keys()
    for rules in DROPPED.values():
        assert all(type_named(name).fields for name in rules)


@pytest.mark.reference
def test_each_default_is_that_of_the_real_api_server():
    text = run(program("kube-apiserver"), "--help").stdout
    real = dict(re.findall(r"kube:(\w+)=true\|false \(\w+ - default=(\w+)\)", text))
    for gate in FEATURE_GATES:
        assert Release().is_on(gate) == (real[gate] == "true"), gate
