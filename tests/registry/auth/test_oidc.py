"""Tokens of an outside issuer. The answers in `CASES` are those of kube-apiserver 1.34.3."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
import yaml

from kubeling import Cluster
from kubeling.registry.auth.oidc import issuer_keys
from tests.support.api import Api
from tests.support.issuer import DISCOVERY, LEFT_OUT, Issuer, ec_key
from tests.support.programs import kubectl_for
from tests.support.server_settings import authentication
from tests.support.waiting import eventually

REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"
OWN_AUDIENCE = "https://kubernetes.default.svc.cluster.local"
FAR = 4_000_000_000

AUTHENTICATORS = {
    "/plain": {},
    "/claims": {
        "issuer": {"audiences": ["k8s", "cli"], "audienceMatchPolicy": "MatchAny"},
        "claimMappings": {
            "username": {"claim": "sub", "prefix": "corp:"},
            "groups": {"claim": "teams", "prefix": "team:"},
            "uid": {"claim": "sub"},
        },
    },
    "/email": {"claimMappings": {"username": {"claim": "email", "prefix": ""}}},
    "/cel": {
        "claimMappings": {
            "username": {"expression": "claims.sub"},
            "groups": {"expression": "claims.?teams.orValue([])"},
            "uid": {"expression": "claims.?id.orValue('')"},
            "extra": [
                {"key": "example.com/a", "valueExpression": "claims.?a.orValue('')"},
                {"key": "example.com/b", "valueExpression": "claims.?b.x__dot__y.orValue('')"},
                {"key": "example.com/c", "valueExpression": "claims.?c__dash__d.orValue('')"},
                {
                    "key": "example.com/n",
                    "valueExpression": "has(claims.n) ? string(claims.n / 2.0) : ''",
                },
            ],
        }
    },
    "/rules": {
        "claimMappings": {"groups": {"claim": "teams", "prefix": ""}},
        "claimValidationRules": [
            {"claim": "hd", "requiredValue": "corp"},
            {"expression": "claims.level >= 2", "message": "too low"},
        ],
        "userValidationRules": [
            {"expression": "!user.username.startsWith('system:')", "message": "reserved name"},
            {"expression": "user.groups.all(g, !g.startsWith('system:'))", "message": "reserved"},
        ],
    },
}


def user(name="ann", *groups, **fields):
    return {"username": name, "groups": [*groups, "system:authenticated"], **fields}


FIT = {"hd": "corp", "level": 2}
ELSEWHERE = {
    "_claim_names": {"teams": "far"},
    "_claim_sources": {"far": {"endpoint": "https://127.0.0.1:1/groups"}},
}
CASES = [
    # The path of the issuer, the token, and the user or a part of the error.
    ("/plain", {}, user()),
    ("/plain", {"kid": "rsa", "algorithm": "RS256"}, user()),
    ("/plain", {"kid": "rsa", "algorithm": "PS512"}, user()),
    ("/plain", {"aud": ["other", "k8s"]}, user()),
    ("/plain", {"exp": FAR + 0.5, "iat": FAR}, user()),
    ("/plain", {"exp": str(FAR)}, user()),
    ("/plain", {"jti": "7"}, user(extra={"authentication.kubernetes.io/credential-id": ["JTI=7"]})),
    ("/plain", {"aud": "other"}, "expected audience"),
    ("/plain", {"aud": LEFT_OUT}, "expected audience"),
    ("/plain", {"exp": 1}, "token is expired"),
    ("/plain", {"exp": LEFT_OUT}, "token is expired"),
    ("/plain", {"exp": "soon"}, "failed to unmarshal claims"),
    ("/plain", {"nbf": FAR}, "before the nbf"),
    ("/plain", {"sub": LEFT_OUT}, 'parse username claims "sub": claim not present'),
    ("/plain", {"sub": 7}, "failed to unmarshal claims"),
    ("/plain", {"key": ec_key()}, "failed to verify id token signature"),
    ("/plain", {"key": ec_key(), "kid": "rsa"}, "failed to verify id token signature"),
    ("/plain", {"key": ec_key(), "kid": None}, "failed to verify id token signature"),
    ("/plain", {"algorithm": "none"}, "unsupported algorithm"),
    ("/plain", {"algorithm": "HS256", "key": "k" * 32}, "unsupported algorithm"),
    ("/unknown", {}, "invalid bearer token"),
    ("/claims", {"aud": "cli"}, user("corp:ann", uid="ann")),
    ("/claims", {"teams": ["a", "b"]}, user("corp:ann", "team:a", "team:b", uid="ann")),
    ("/claims", {"teams": "a"}, user("corp:ann", "team:a", uid="ann")),
    ("/claims", {"teams": None}, user("corp:ann", uid="ann")),
    ("/claims", {"teams": [1]}, 'parse groups claim "teams"'),
    ("/claims", ELSEWHERE, "could not expand distributed claims"),
    ("/email", {"email": 7}, 'parse username claims "email"'),
    ("/email", {"email": "a@b.c"}, user("a@b.c")),
    ("/email", {"email": "a@b.c", "email_verified": True}, user("a@b.c")),
    ("/email", {"email": "a@b.c", "email_verified": False}, "email not verified"),
    ("/email", {"email": "a@b.c", "email_verified": None}, "email not verified"),
    ("/email", {"email": "a@b.c", "email_verified": "true"}, "email"),
    ("/cel", {"teams": ["a", ""], "id": "9"}, user("ann", "a", uid="9")),
    ("/cel", {"a": ["1", "2"]}, user(extra={"example.com/a": ["1", "2"]})),
    ("/cel", {"b": {"x.y": "1"}}, user(extra={"example.com/b": ["1"]})),
    ("/cel", {"c-d": "1"}, user(extra={"example.com/c": ["1"]})),
    ("/cel", {"n": 3}, user(extra={"example.com/n": ["1.5"]})),
    ("/cel", {"sub": ""}, "empty username via CEL expression is not allowed"),
    ("/cel", {"sub": LEFT_OUT}, "no such key: sub"),
    ("/cel", {"id": 9}, "uid claim expression must return a string"),
    ("/cel", {"teams": [1]}, "must return a string or a list of strings"),
    ("/rules", FIT, user()),
    ("/rules", FIT | {"hd": LEFT_OUT}, "required claim hd not present in ID token"),
    ("/rules", FIT | {"hd": "home"}, "value does not match. Got = home, want = corp"),
    ("/rules", FIT | {"level": 1}, "validation expression 'claims.level >= 2' failed: too low"),
    ("/rules", FIT | {"level": LEFT_OUT}, "no such key: level"),
    ("/rules", FIT | {"sub": "system:admin"}, "failed: reserved name"),
    ("/rules", FIT | {"teams": ["system:masters"]}, "failed: reserved"),
]


@contextmanager
def serving(*authenticators, **fields):
    """On a virtual clock, by which an issuer's tokens must not be judged."""
    config = authentication(*authenticators, **fields)
    with (
        Cluster(nodes=0, config=config, clock="virtual", seed=1) as cluster,
        closing(Api(cluster.kubeconfig)) as admin,
    ):
        yield admin


def review(admin, token, **spec):
    return admin.post(REVIEWS, {"spec": {"token": token, **spec}}).ok()["status"]


def code_for(admin, path, token=None):
    with closing(Api(admin.kubeconfig, identity=b"", token=token)) as api:
        return api.get(path).code


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture(scope="module")
def shared_issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture(scope="module")
def admin(shared_issuer):
    each = (shared_issuer.authenticator(path, **fields) for path, fields in AUTHENTICATORS.items())
    with serving(*each) as admin:
        yield admin


@pytest.mark.parametrize(("path", "token", "expected"), CASES)
def test_a_token_gives_its_user_or_a_reason(admin, shared_issuer, path, token, expected):
    status = review(admin, shared_issuer.token(path, **token))
    if isinstance(expected, str):
        assert not status.get("authenticated")
        assert expected in status["error"]
    else:
        assert status == {"authenticated": True, "user": expected, "audiences": [OWN_AUDIENCE]}


def test_a_token_is_only_for_the_api_server(admin, shared_issuer):
    token = shared_issuer.token("/plain")
    assert not review(admin, token, audiences=["k8s"]).get("authenticated")
    assert review(admin, token, audiences=["vault", OWN_AUDIENCE])["audiences"] == [OWN_AUDIENCE]


def test_a_token_need_not_name_its_key_and_may_be_a_little_early(admin, shared_issuer):
    key, soon = shared_issuer.keys["ec"], int(time.time()) + 30
    assert (
        review(admin, shared_issuer.token("/plain", key=key, kid=None, nbf=soon))["user"] == user()
    )


@pytest.mark.parametrize("damage", ["{0}.{1}.", "{0}.{1}", ".{1}.{2}", "W10.{1}.{2}", "é.{1}.é"])
def test_a_damaged_token_is_refused(admin, shared_issuer, damage):
    token = damage.format(*shared_issuer.token("/plain").split("."))
    assert "invalid bearer token" in review(admin, token)["error"]


def test_a_request_acts_as_the_tokens_user(admin, shared_issuer):
    token = shared_issuer.token("/claims", teams=["readers"])
    assert code_for(admin, "/api/v1/pods", token) == 403
    assert code_for(admin, "/api/v1/pods", shared_issuer.token("/claims", exp=1)) == 401
    binding = {
        "metadata": {"name": "readers"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "Group", "name": "team:readers"}],
    }
    admin.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding).ok()
    assert code_for(admin, "/api/v1/pods", token) == 200


def test_kubectl_tells_who_the_user_is(admin, shared_issuer, tmp_path):
    config = yaml.safe_load(admin.kubeconfig.read_text())
    config["users"][-1]["user"] = {"token": shared_issuer.token("/plain")}
    (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))
    shown = kubectl_for(kubeconfig)("auth", "whoami", "--output=json").stdout
    assert json.loads(shown)["status"]["userInfo"] == user()


def test_a_new_key_is_fetched_and_a_known_one_is_not(issuer):
    with serving(issuer.authenticator()) as admin:
        assert issuer.asked == []
        for _ in range(3):
            assert review(admin, issuer.token())["user"] == user()
        assert issuer.asked == [DISCOVERY, "/keys"]
        old = issuer.token()
        issuer.keys = {"next": ec_key()}
        assert review(admin, issuer.token(kid="next"))["user"] == user()
        assert not review(admin, old).get("authenticated")


def test_forged_tokens_do_not_make_the_server_hammer_the_issuer(issuer, monkeypatch):
    monkeypatch.setattr(issuer_keys, "SECONDS_PER_FETCH", 1e9)
    with serving(issuer.authenticator()) as admin:
        for number in range(30):
            assert (
                "signature" in review(admin, issuer.token(key=ec_key(), kid=f"k{number}"))["error"]
            )
        assert issuer.asked.count("/keys") == issuer_keys.FETCHES_AT_ONCE
        assert review(admin, issuer.token())["user"] == user()


def test_old_keys_serve_while_the_issuer_fails_and_lapse_once_withdrawn(issuer, monkeypatch):
    monkeypatch.setattr(issuer_keys, "FRESH_SECONDS", -1)
    with serving(issuer.authenticator()) as admin:
        assert review(admin, token := issuer.token())["user"] == user()
        issuer.answers["/keys"] = 503, {}, ""
        assert review(admin, token)["user"] == user()
        issuer.answers, issuer.keys = {}, {"next": ec_key()}
        assert not review(admin, token).get("authenticated")


def test_an_issuer_that_hangs_holds_up_nobody_else(issuer, shared_issuer, monkeypatch):
    monkeypatch.setattr(issuer_keys, "_FETCH_SECONDS", 600)
    issuer.is_answering.clear()
    with (
        serving(issuer.authenticator(), shared_issuer.authenticator()) as admin,
        ThreadPoolExecutor() as pool,
    ):
        waiting = [pool.submit(code_for, admin, "/api", issuer.token()) for _ in range(3)]
        try:
            eventually(lambda: issuer.asked)
            assert review(admin, shared_issuer.token())["user"] == user()
            assert not any(each.done() for each in waiting)
        finally:
            issuer.is_answering.set()
        assert [each.result() for each in waiting] == [200] * 3
        assert issuer.asked == [DISCOVERY, "/keys"]


def test_discovery_may_be_elsewhere_and_redirect(issuer):
    name = "https://login.invalid"
    issuer.answers["/first"] = 302, {"Location": "/second"}, ""
    issuer.answers["/second"] = issuer.discovery(name)
    elsewhere = {"url": name, "discoveryURL": f"{issuer.url}/first"}
    with serving(issuer.authenticator(issuer=elsewhere)) as admin:
        assert review(admin, issuer.token(iss=name))["user"] == user()


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ((404, {}, ""), "status 404"),
        ((200, {}, "<html>"), "something else"),
        ((200, {}, " " * 2**21), "more than"),
        ((200, {}, '{"issuer": "https://other", "jwks_uri": ""}'), "another issuer"),
        ((302, {"Location": DISCOVERY}, ""), "redirects too often"),
    ],
    ids=range(5),
)
def test_a_broken_issuer_is_explained_and_tried_again(issuer, answer, reason):
    issuer.answers[DISCOVERY] = answer
    with serving(issuer.authenticator()) as admin:
        assert reason in review(admin, issuer.token())["error"]
        issuer.answers.clear()
        assert review(admin, issuer.token())["user"] == user()


@pytest.mark.parametrize("trusts_another", [True, False])
def test_an_issuer_needs_a_trusted_certificate(issuer, shared_issuer, trusts_another):
    trust = {"certificateAuthority": shared_issuer.authority if trusts_another else ""}
    with serving(issuer.authenticator(issuer=trust)) as admin:
        assert "certificate verify failed" in review(admin, issuer.token())["error"]


ANONYMOUS = [
    (None, [200, 200, 403, 403]),
    ({"enabled": True}, [200, 200, 403, 403]),
    ({}, [401, 401, 401, 401]),
    ({"enabled": True, "conditions": [{"path": "/livez"}, {"path": "/api"}]}, [200, 401, 403, 401]),
]


@pytest.mark.parametrize(("anonymous", "codes"), ANONYMOUS)
def test_anonymous_requests_reach_only_the_listed_paths(anonymous, codes):
    with serving(anonymous=anonymous) as admin:
        paths = "/livez?verbose", "/version", "/api", "/api/v1"
        assert [code_for(admin, path) for path in paths] == codes
        assert admin.get("/api/v1").code == 200
