import pytest
from prometheus_client.parser import text_string_to_metric_families

from kubeling import Cluster
from kubeling.store import Store, StoreError
from tests.support.api import Api
from tests.support.objects import config_map

AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


def test_the_root_lists_the_paths(api):
    paths = set(api.get("/").ok()["paths"])
    assert {"/api/v1", "/apis/apps", "/apis/apps/v1", "/readyz/etcd", "/openid/v1/jwks"} <= paths


def test_aggregated_discovery_is_not_sent_twice(api):
    first = api.get("/api", headers={"Accept": f"{AGGREGATED},application/json"})
    assert first.headers["Content-Type"] == AGGREGATED
    again = api.get("/api", headers={"Accept": AGGREGATED, "If-None-Match": first.headers["Etag"]})
    assert again.code == 304


def test_health_checks_can_be_listed_excluded_and_asked_alone(api):
    lines = api.get("/readyz", verbose="", exclude=["etcd", "absent"]).text.splitlines()
    assert {"[+]ping ok", "[+]etcd excluded: ok", "readyz check passed"} <= set(lines)
    assert 'warn: some health checks cannot be excluded: no matches for "absent"' in lines
    assert (api.get("/livez/etcd").text, api.get("/livez/absent").code) == ("ok", 404)


def test_a_failing_store_fails_the_health_check(monkeypatch):
    async def fail(_):
        raise StoreError("the disk is full")

    with Cluster(nodes=0, clock="virtual") as cluster:
        api = Api(cluster.kubeconfig)
        monkeypatch.setattr(Store, "check", fail)
        reply = api.get("/readyz")
        assert (reply.code, "[-]etcd failed: reason withheld" in reply.text) == (500, True)
        assert "the disk is full" in api.get("/readyz/etcd").text
        assert api.get("/livez", exclude="etcd").code == 200


def test_metrics_count_requests(api, core):
    wanted = {"verb": "POST", "resource": "configmaps", "code": "409", "scope": "resource"}

    def conflicts():
        lines = api.get("/metrics").text.splitlines()
        text = "\n".join(line for line in lines if line.startswith("apiserver_request_total"))
        samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
        return sum(sample.value for sample in samples if wanted.items() <= sample.labels.items())

    api.post(f"{core}/configmaps", config_map("a")).ok()
    before = conflicts()
    api.post(f"{core}/configmaps", config_map("a"))
    assert conflicts() > before


@pytest.mark.parametrize(
    ("method", "path", "code"),
    [
        ("POST", "/api/v1/namespaces/default/configmaps/a", 405),
        ("PUT", "/api/v1/namespaces/default/configmaps", 405),
        ("OPTIONS", "/api/v1/namespaces/default/configmaps", 405),
        ("DELETE", "/api/v1/configmaps", 405),
        ("POST", "/version", 405),
        ("POST", "/api/v1", 405),
        ("GET", "/api/v1/configmaps/a", 404),
        ("GET", "/api/v1/namespaces/default/configmaps/a/status", 404),
        ("GET", "/apis/apps/v9", 404),
        ("GET", "/api/v2", 404),
        ("GET", "/api/v1/namespaces?timeout=soon", 400),
        ("GET", "/api/v1/namespaces?timeoutSeconds=soon", 400),
        ("GET", "/api/v1/namespaces?resourceVersion=soon", 400),
        ("PATCH", "/api/v1/namespaces/default", 415),
    ],
)
def test_a_wrong_request_gets_a_status(api, method, path, code):
    reply = api.request(method, path)
    assert (reply.code, reply.body["kind"], reply.body["code"]) == (code, "Status", code)


def test_head_is_refused_on_what_is_built_in(api):
    refused = ["/api", "/api/v1", "/api/v1/pods", "/api/v1/namespaces/default", "/version"]
    served = ["/", "/apis", "/apis/apps", "/healthz"]
    codes = {path: api.request("HEAD", path).code for path in refused + served}
    assert codes == dict.fromkeys(refused, 405) | dict.fromkeys(served, 200)


@pytest.mark.parametrize("path", ["/absent", "/apis/absent.io", "/apis/absent.io/v1/things"])
def test_a_path_of_no_group_gets_plain_text(api, path):
    reply = api.get(path)
    assert (reply.code, reply.text) == (404, "404 page not found\n")
