"""Joining, with simulated nodes on loopback. tests/containers has the same with real ones."""

import contextlib
import json
import signal

import pytest

from kubeling.daemon.state.directory import StateDir
from kubeling.pki.certificates import expiry_of
from kubeling.pki.signing_requests import KUBELET_SERVING_SIGNER, read_request
from tests.support.api import Api
from tests.support.identities import SIGNING_REQUESTS, acting_as, grant, rule, signing_request
from tests.support.metrics import scrape
from tests.support.objects import config_map, container, is_ready, named, names, pod
from tests.support.reference import free_ports
from tests.support.service import Service
from tests.support.waiting import eventually

PODS = "/api/v1/namespaces/default/pods"
SIMULATED = "--runtime=simulated"


class Pair:
    """A control plane, and the node `worker`, which has joined it and runs the pod `p`."""

    def __init__(self, folder):
        self.first, self.node = Service(folder / "first"), Service(folder / "node")
        self.flags = (SIMULATED, "--nodes=1", f"--port={free_ports(1)[0]}")
        self.first.up(*self.flags)
        self.api, self.token = Api(self.first.kubeconfig), self.first.token()
        self.node.join(self.token, SIMULATED, "--name=worker")
        self.run("p", {"kubeling.io/log": "one\ntwo", "kubeling.io/memory": "5Mi"})

    def run(self, name, annotations=None, **spec):
        self.api.post(PODS, pod(name, annotations, nodeName="worker", **spec)).ok()
        eventually(lambda: is_ready(self.api.get(f"{PODS}/{name}").ok()))

    def as_node(self):
        identity = (self.node.state_dir / "node.pem").read_bytes()
        return contextlib.closing(Api(self.first.kubeconfig, identity))

    def close(self):
        self.api.close()
        for service in (self.node, self.first):
            service.kubeling("down")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with contextlib.closing(Pair(tmp_path_factory.mktemp("pair"))) as pair:
        yield pair


def test_the_api_server_asks_the_node_over_https(pair):
    assert pair.first.kubectl("logs", "p", "--tail=1").stdout == "two\n"
    assert "5Mi" in pair.first.kubectl("top", "pod", "p").stdout
    assert "p" in names(pair.api.items("/api/v1/nodes/worker/proxy/pods"))
    refusal = pair.first.kubectl("exec", "p", "--", "ls", check=False).stderr
    assert "a simulated pod has no processes" in refusal
    assert "worker, ready" in pair.node.kubeling("status").stdout


def test_a_pod_waits_for_what_it_mounts_and_hears_of_its_arrival(pair):
    volumes = [{"name": "settings", "configMap": {"name": "late"}}]
    pair.api.post(PODS, pod("waits", nodeName="worker", volumes=volumes)).ok()
    events = "/api/v1/namespaces/default/events"
    eventually(lambda: pair.api.items(events, fieldSelector="reason=FailedMount"))
    pair.api.post("/api/v1/namespaces/default/configmaps", config_map("late")).ok()
    eventually(lambda: is_ready(pair.api.get(f"{PODS}/waits").ok()), seconds=8)


def test_a_node_learns_of_other_pods_only_where_they_are(pair):
    private = container(env=[{"name": "PASSWORD", "value": "hush"}], ports=[{"containerPort": 80}])
    pair.api.post(PODS, pod("other", {"a": "hush"}, nodeName="node-1", containers=[private])).ok()
    pair.api.post("/api/v1/namespaces/default/secrets", named("other")).ok()
    with pair.as_node() as node:
        for path in ("pods", "nodes/node-1", "namespaces/default/secrets/other"):
            assert node.get(f"/api/v1/{path}").code == 403
        for path in ("secrets", "namespaces/default/pods/other", "namespaces/default/pods/p/log"):
            assert node.get(f"/kubeling/node/api/v1/{path}").code == 404
        with node.watch(
            "/kubeling/node/api/v1/pods", fieldSelector="metadata.name=other"
        ) as events:
            watched = json.dumps(next(events))
        for text in (watched, node.get("/kubeling/node/api/v1/pods").text):
            assert ("containerPort" in text, "hush" in text) == (True, False)


def test_the_kubelet_serves_only_those_with_a_right(pair):
    port = pair.api.get("/api/v1/nodes/worker").ok()["status"]["daemonEndpoints"]
    accounts = "/api/v1/namespaces/default/serviceaccounts"
    token = pair.api.post(f"{accounts}/default/token", {"spec": {}}).ok()["status"]["token"]

    def answer(path, **credentials):
        with contextlib.closing(Api(pair.first.kubeconfig, **credentials)) as client:
            client.url = f"https://127.0.0.1:{port['kubeletEndpoint']['Port']}"
            client.expect_name("worker.node.kubeling.internal")
            return client.get(path).code

    with contextlib.ExitStack() as cleanup:
        account = "system:serviceaccount:default:default"
        grant(pair.api, cleanup, account, rule("get", "nodes/metrics", resourceNames=["worker"]))
        assert answer("/metrics/resource", token=token) == 200
        assert answer("/pods", token=token) == 403
    assert answer("/pods") == 200
    assert answer("/pods", identity=b"") == answer("/pods", token="wrong") == 401


def test_a_joined_kubelet_tells_how_long_its_certificates_have_left(pair):
    page = scrape(pair.api, "/api/v1/nodes/worker/proxy/metrics")
    for side in ("client", "server"):
        assert page.total(f"kubelet_certificate_manager_{side}_ttl_seconds") > 7 * 86400
    [errors] = page.find("kubelet_certificate_manager_client_expiration_renew_errors")
    assert errors.value == 0


def test_only_its_own_harmless_name_is_certified_unasked(pair):
    node, subject = (
        acting_as(pair.api, "system:node:a", "system:nodes"),
        "CN=system:node:a,O=system:nodes",
    )
    usages = ["digital signature", "server auth"]
    for name, hosts in [
        ("api", ["a.node.kubeling.internal", "kubernetes.default.svc"]),
        ("borrowed", ["b.node.kubeling.internal"]),
        ("own", ["a.node.kubeling.internal"]),
    ]:
        csr, _ = signing_request(name, KUBELET_SERVING_SIGNER, subject, usages, hosts)
        node.post(SIGNING_REQUESTS, csr).ok()
    eventually(lambda: "certificate" in pair.api.get(f"{SIGNING_REQUESTS}/own").ok()["status"])
    for name in ("api", "borrowed"):
        assert pair.api.get(f"{SIGNING_REQUESTS}/{name}").ok()["status"] == {}


def test_what_cannot_join_is_told_why(pair, service):
    bearer, server, pin = pair.token.split("@")
    lapsed = pair.first.token()
    secret = f"/api/v1/namespaces/kube-system/secrets/bootstrap-token-{lapsed[:6]}"
    pair.api.patch(secret, {"stringData": {"expiration": "2020-01-01T00:00:00Z"}}).ok()
    for arguments, words in [
        ([], "a token is missing"),
        ([pair.token[:-1]], "not a whole token"),
        ([lapsed], "expired or was revoked"),
        ([f"{bearer[:7]}{'0' * 16}@{server}@{pin}"], "expired or was revoked"),
        ([f"{bearer}@{server}@{'0' * 64}"], "is not the cluster that made this token"),
        ([pair.token, "--name=worker"], "already has a node worker"),
    ]:
        assert words in service.join(*arguments, SIMULATED, check=False).stderr
    assert not {"node.pem", "cluster.json"} & {path.name for path in service.state_dir.iterdir()}
    pair.first.token()
    assert pair.api.get(secret).code == 404


def test_a_node_outlasts_the_control_plane_and_renews_its_certificate(pair):
    pair.node.end(signal.SIGTERM)
    assert "kubeling join" in pair.node.up(check=False).stderr
    csr, key = signing_request("x", "", "CN=system:node:worker,O=system:nodes")
    authority = StateDir(pair.first.state_dir).read_keys().authority
    ageing = authority.sign(read_request(csr["spec"]["request"]), csr["spec"]["usages"], 60)
    (identity := pair.node.state_dir / "node.pem").write_bytes(ageing + key)
    pair.node.join()
    eventually(lambda: expiry_of(identity.read_bytes()) > expiry_of(ageing) + 86400)

    pair.first.end()
    assert "state unknown" in pair.node.kubeling("status").stdout
    pair.first.up(*pair.flags)
    pair.api.close()
    pair.run("later")
    assert pair.first.kubectl("logs", "p").stdout == "one\ntwo\n"
