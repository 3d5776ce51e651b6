import base64
import contextlib
import re

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils

from kubeling.store import Unavailable
from tests.support.api import Api
from tests.support.identities import claims_of, grant, rule, who_am_i
from tests.support.objects import named, pod
from tests.support.waiting import eventually

ISSUER = "https://kubernetes.default.svc.cluster.local"
EXTRA = "authentication.kubernetes.io/"


def request_token(api, core, account="default", **spec):
    return api.post(f"{core}/serviceaccounts/{account}/token", {"spec": spec})


def token_for(api, core, account="default", **spec):
    return request_token(api, core, account, **spec).ok()["status"]["token"]


def review(api, token, **spec):
    body = {"spec": {"token": token, **spec}}
    return api.post("/apis/authentication.k8s.io/v1/tokenreviews", body).ok()["status"]


def bound_to(kind, name, **fields):
    return {"boundObjectRef": {"apiVersion": "v1", "kind": kind, "name": name, **fields}}


def test_a_pods_token_says_who_and_where_it_is(api, core, namespace):
    uid = api.post(f"{core}/pods", pod("web", nodeName="nowhere")).ok()["metadata"]["uid"]
    token = token_for(api, core, expirationSeconds=3607, **bound_to("Pod", "web"))
    claims, account = claims_of(token), api.get(f"{core}/serviceaccounts/default").ok()["metadata"]
    assert claims["exp"] - claims["iat"] == 365 * 86400
    assert claims["kubernetes.io"] == {
        "namespace": namespace,
        "serviceaccount": {"name": "default", "uid": account["uid"]},
        "pod": {"name": "web", "uid": uid},
        "node": {"name": "nowhere"},
        "warnafter": claims["iat"] + 3607,
    }
    assert who_am_i(Api(api.kubeconfig, token=token)) == {
        "username": f"system:serviceaccount:{namespace}:default",
        "uid": account["uid"],
        "groups": [
            "system:serviceaccounts",
            f"system:serviceaccounts:{namespace}",
            "system:authenticated",
        ],
        "extra": {
            f"{EXTRA}credential-id": [f"JTI={claims['jti']}"],
            f"{EXTRA}node-name": ["nowhere"],
            f"{EXTRA}pod-name": ["web"],
            f"{EXTRA}pod-uid": [uid],
        },
    }


@pytest.mark.parametrize("kind", ["Pod", "Secret", "Node"])
def test_a_token_dies_with_the_object_that_it_is_bound_to(api, core, unique, kind):
    objects = "/api/v1/nodes" if kind == "Node" else f"{core}/{kind.lower()}s"
    api.post(objects, pod(unique) if kind == "Pod" else named(unique)).ok()
    assert request_token(api, core, **bound_to(kind, unique, uid="other")).code == 409
    # Kubernetes remembers a success for some seconds, so each token is shown only once.
    used, kept = (token_for(api, core, **bound_to(kind, unique)) for _ in range(2))
    assert review(api, used)["authenticated"]
    api.delete(f"{objects}/{unique}", {"gracePeriodSeconds": 0}).ok()
    invalidated = "[invalid bearer token, service account token has been invalidated]"
    eventually(lambda: review(api, kept) == {"user": {}, "error": invalidated})
    assert Api(api.kubeconfig, token=kept).get("/version").code == 401


def test_a_token_does_not_pass_to_a_new_account_of_the_same_name(api, core):
    api.post(f"{core}/serviceaccounts", named("ci")).ok()
    token = token_for(api, core, "ci")
    api.delete(f"{core}/serviceaccounts/ci").ok()
    api.post(f"{core}/serviceaccounts", named("ci")).ok()
    eventually(lambda: "does not match claim" in review(api, token).get("error", ""))


def test_a_token_is_not_bound_to_a_pod_of_another_account(api, core):
    api.post(f"{core}/serviceaccounts", named("ci")).ok()
    api.post(f"{core}/pods", pod("web")).ok()
    assert request_token(api, core, "ci", **bound_to("Pod", "web")).code == 400


def test_a_token_is_good_only_for_its_audiences(api, core):
    token = token_for(api, core, audiences=["vault"])
    assert review(api, token, audiences=["other", "vault"])["audiences"] == ["vault"]
    assert review(api, token)["error"] == (
        f'[invalid bearer token, token audiences ["vault"] is invalid for the target audiences '
        f'["{ISSUER}"]]'
    )
    assert Api(api.kubeconfig, token=token).get("/version").code == 401


def test_a_token_whose_parts_were_changed_is_unauthorized(api, core):
    head, claims, signature = token_for(api, core).split(".")
    other_claims = token_for(api, core).split(".")[1]
    for token in (f"{head}.{other_claims}.{signature}", f"{head}.{claims}.", f"{head}.é.é", ".."):
        assert Api(api.kubeconfig, token=token).get("/version").code == 401


def test_a_token_expires_on_the_clusters_clock(cluster):
    cluster.settle()
    with contextlib.closing(Api(cluster.kubeconfig)) as api:
        token = token_for(api, "/api/v1/namespaces/default", expirationSeconds=600)
        cluster.advance(minutes=10)
        assert review(api, token)["authenticated"]
        cluster.advance(minutes=2)
        assert "token has expired" in review(api, token)["error"]


def test_the_published_key_verifies_a_token(api, core):
    def raw(text):
        return base64.urlsafe_b64decode(text + "==")

    token = token_for(api, core)
    bearer = Api(api.kubeconfig, token=token)
    assert bearer.get("/.well-known/openid-configuration").ok()["issuer"] == claims_of(token)["iss"]
    [key] = bearer.get("/openid/v1/jwks").ok()["keys"]
    point = b"\x04" + raw(key["x"]) + raw(key["y"])
    signed, _, signature = token.rpartition(".")
    numbers = int.from_bytes(raw(signature)[:32]), int.from_bytes(raw(signature)[32:])
    ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point).verify(
        utils.encode_dss_signature(*numbers), signed.encode(), ec.ECDSA(hashes.SHA256())
    )


def test_a_token_secret_is_filled_and_goes_with_its_account(api, core, namespace):
    api.post(f"{core}/serviceaccounts", named("ci")).ok()
    secret = named("ci-token", annotations={"kubernetes.io/service-account.name": "ci"})
    api.post(f"{core}/secrets", secret | {"type": "kubernetes.io/service-account-token"}).ok()
    path = f"{core}/secrets/ci-token"
    data = eventually(lambda: api.get(path).ok().get("data"))
    assert sorted(data) == ["ca.crt", "namespace", "token"]
    bearer = Api(api.kubeconfig, token=base64.b64decode(data["token"]).decode())
    assert who_am_i(bearer)["username"] == f"system:serviceaccount:{namespace}:ci"
    assert "kubernetes.io/legacy-token-last-used" in api.get(path).ok()["metadata"]["labels"]
    api.delete(f"{core}/serviceaccounts/ci").ok()
    eventually(lambda: api.get(path).code == 404)


def test_a_client_certificate_is_identified_by_its_digest(api):
    [credential] = who_am_i(api)["extra"][f"{EXTRA}credential-id"]
    assert re.fullmatch("X509SHA256=[0-9a-f]{64}", credential)


def test_each_part_of_an_impersonated_user_takes_its_own_right(api, core, cleanup, namespace):
    account = f"system:serviceaccount:{namespace}:default"
    bearer = Api(api.kubeconfig, token=token_for(api, core))
    headers = {}
    for header, resource, group in (
        ("User", "users", ""),
        ("Group", "groups", ""),
        ("Uid", "uids", "authentication.k8s.io"),
        ("Extra-example.com%2fteam", "userextras/example.com/team", "authentication.k8s.io"),
    ):
        headers[f"Impersonate-{header}"] = "blue"
        refusal = bearer.get("/version", headers=headers).body["message"]
        assert f'"{account}" cannot impersonate resource "{resource}"' in refusal
        grant(api, cleanup, account, rule("impersonate", resource, group, resourceNames=["blue"]))
    assert who_am_i(bearer, headers=headers) == {
        "username": "blue",
        "uid": "blue",
        "groups": ["blue", "system:authenticated"],
        "extra": {"example.com/team": ["blue"]},
    }
    masters = headers | {"Impersonate-Group": "system:masters"}
    assert bearer.get("/version", headers=masters).code == 403


def test_groups_are_not_impersonated_without_a_user(api):
    assert api.get("/version", headers={"Impersonate-Group": "blue"}).code == 500


def test_kubectl_creates_a_token(kubectl, namespace):
    claims = claims_of(kubectl("create", "token", "default", "--duration=20m").stdout)
    assert claims["sub"] == f"system:serviceaccount:{namespace}:default"
    assert claims["exp"] - claims["iat"] == 1200


def test_a_websocket_may_offer_its_token_as_a_protocol(api, core, namespace):
    encoded = base64.urlsafe_b64encode(token_for(api, core).encode()).decode().rstrip("=")
    headers = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Protocol": f"base64url.bearer.authorization.k8s.io.{encoded}, other",
    }
    refusal = Api(api.kubeconfig, identity=b"").get(f"{core}/pods", headers=headers, watch="true")
    assert f'"system:serviceaccount:{namespace}:default" cannot watch' in refusal.body["message"]


def test_a_bootstrap_token_gets_503_while_the_store_is_away(cluster, monkeypatch):
    async def unavailable():
        raise Unavailable("the store is away")

    cluster.settle()
    monkeypatch.setattr(cluster._assembly.registry.store, "catch_up", unavailable)
    with contextlib.closing(Api(cluster.kubeconfig, token="abcdef.0123456789abcdef")) as api:
        assert api.get("/version").code == 503
