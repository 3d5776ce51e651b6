import pytest

from kubeling.pki.authority import Authority
from tests.support.api import Api
from tests.support.objects import config_map


@pytest.mark.parametrize("path", ["/api", "/api/v1/secrets", "/openapi/v3", "/metrics"])
def test_without_credentials_access_is_forbidden(api, path):
    assert Api(api.kubeconfig, identity=b"").get(path).code == 403


def test_without_credentials_nothing_is_written(api, core):
    assert Api(api.kubeconfig, identity=b"").post(f"{core}/configmaps", config_map("a")).code == 403
    assert api.get(f"{core}/configmaps/a").code == 404


@pytest.mark.parametrize("path", ["/version", "/readyz"])
def test_anybody_may_ask_how_the_server_is(api, path):
    assert Api(api.kubeconfig, identity=b"").get(path).code == 200


def test_a_made_up_token_is_unauthorized(api):
    assert Api(api.kubeconfig, token="made-up").get("/version").code == 401


def test_an_administrator_of_another_cluster_is_turned_away(kubeling_api):
    foreign = Authority.create().issue_client("admin", ["system:masters"])
    assert Api(kubeling_api.kubeconfig, identity=foreign.pem).get("/api/v1/secrets").code == 401
