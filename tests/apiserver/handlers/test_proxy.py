import pytest

from tests.support.extension import Echo
from tests.support.objects import container, named, pod


@pytest.fixture
def site(api, core):
    """The path of a pod whose address is that of a server on loopback."""
    with Echo() as server:
        serving = container(ports=[{"containerPort": server.port}])
        api.post(f"{core}/pods", pod("web", containers=[serving])).ok()
        address = {"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]}
        api.patch(f"{core}/pods/web/status", {"status": address}).ok()
        yield f"{core}/pods/web"


def test_a_proxy_does_not_lead_to_loopback(api, site):
    reply = api.get(f"{site}/proxy/")
    assert (reply.code, reply.body["message"]) == (400, "address not allowed")


@pytest.mark.parametrize(("name", "code"), [("web:81", 503), ("ftp:web:80", 400)])
def test_a_service_that_leads_nowhere(api, core, name, code):
    api.post(f"{core}/services", named("web") | {"spec": {"ports": [{"port": 80}]}}).ok()
    assert api.get(f"{core}/services/{name}/proxy/").code == code


class TestWithLoopbackAllowed:
    @pytest.fixture
    def api(self, kubeling_api, monkeypatch):
        monkeypatch.setattr("kubeling.registry.rest.locating.is_proxyable", "127.0.0.1".__eq__)
        return kubeling_api

    @pytest.mark.parametrize("method", ["GET", "PUT", "OPTIONS"])
    def test_a_request_reaches_the_pod_without_credentials(self, api, site, method):
        seen = api.request(method, f"{site}/proxy/a/b/?c=d", None, {"Authorization": "Basic eA=="})
        assert seen.ok()["request"] == f"{method} /a/b/?c=d"
        assert "authorization" not in seen.body["headers"]

    def test_a_request_without_a_content_type_is_given_none(self, api, site):
        assert "content-type" not in api.post(f"{site}/proxy/a", None).ok()["headers"]

    def test_links_lead_through_the_proxy(self, api, site):
        assert api.get(f"{site}/proxy/page").text == f'<a href="{site}/proxy/next">on</a>'

    def test_the_root_gets_its_slash(self, api, site):
        assert api.get(f"{site}/proxy").ok()["request"] == "GET /"
