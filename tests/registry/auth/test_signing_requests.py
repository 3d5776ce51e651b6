import base64
import contextlib
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from kubeling import Cluster
from tests.support import identities
from tests.support.api import Api
from tests.support.identities import SIGNING_REQUESTS, rule, signing_request, who_am_i
from tests.support.objects import condition, names
from tests.support.waiting import eventually

GROUP = "certificates.k8s.io"
CLIENT = "kubernetes.io/kube-apiserver-client"
NODE = "CN=system:node:one,O=system:nodes"


@pytest.fixture
def path(api, unique):
    yield f"{SIGNING_REQUESTS}/{unique}"
    api.delete(f"{SIGNING_REQUESTS}/{unique}")


@pytest.fixture
def nodeless():
    with Cluster(nodes=0, clock="virtual") as cluster:
        yield cluster


def mark(api, path, *types):
    conditions = [{"type": type_, "status": "True"} for type_ in types]
    return api.patch(path, {"status": {"conditions": conditions}})


def issued(api, path):
    return base64.b64decode(eventually(lambda: api.get(path).ok()["status"].get("certificate")))


def test_an_approved_request_gives_a_certificate_that_the_server_accepts(
    api, kubectl, path, unique
):
    csr, key = signing_request(unique, CLIENT, "CN=jane,O=operators")
    csr["spec"]["expirationSeconds"] = 3600
    api.post(SIGNING_REQUESTS, csr).ok()
    kubectl("certificate", "approve", unique)
    pem = issued(api, path)
    user = who_am_i(Api(api.kubeconfig, identity=pem + key))
    assert (user["username"], user["groups"]) == ("jane", ["operators", "system:authenticated"])
    assert x509.load_pem_x509_certificate(pem).not_valid_after_utc <= datetime.now(UTC) + timedelta(
        hours=1
    )
    row = kubectl("get", "csr", unique, "--no-headers").stdout.split()
    assert row[2:] == [CLIENT, "kubernetes-admin", "60m", "Approved,Issued"]
    assert unique in names(api.items(SIGNING_REQUESTS, fieldSelector=f"spec.signerName={CLIENT}"))


def test_a_serving_certificate_has_the_names_that_were_asked_for(api, path, unique):
    usages = ["server auth", "digital signature"]
    csr, _ = signing_request(unique, "kubernetes.io/kubelet-serving", NODE, usages, ["one.test"])
    api.post(SIGNING_REQUESTS, csr).ok()
    mark(api, f"{path}/approval", "Approved").ok()
    extensions = x509.load_pem_x509_certificate(issued(api, path)).extensions
    assert list(extensions.get_extension_for_class(x509.SubjectAlternativeName).value) == [
        x509.DNSName("one.test")
    ]
    assert not extensions.get_extension_for_class(x509.BasicConstraints).value.ca


@pytest.mark.parametrize(
    ("signer", "subject", "usages", "why"),
    [
        (
            CLIENT,
            "CN=jane",
            ["client auth", "cert sign"],
            "invalid usage for client certificate: cert sign",
        ),
        (
            f"{CLIENT}-kubelet",
            "CN=jane",
            ["client auth"],
            "subject organization is not system:nodes",
        ),
        (
            f"{CLIENT}-kubelet",
            NODE,
            ["client auth"],
            "usages did not match [client auth digital signature key encipherment]",
        ),
        (
            "kubernetes.io/kubelet-serving",
            NODE,
            ["server auth"],
            "DNS or IP subjectAltName is required",
        ),
    ],
)
def test_a_signer_fails_what_is_not_its_purpose(api, path, unique, signer, subject, usages, why):
    api.post(SIGNING_REQUESTS, signing_request(unique, signer, subject, usages)[0]).ok()
    mark(api, f"{path}/approval", "Approved").ok()
    assert eventually(lambda: condition(api.get(path).ok(), "Failed"))["message"] == why
    assert "certificate" not in api.get(path).ok()["status"]


def test_nobody_may_ask_to_be_a_master(api, unique):
    csr, _ = signing_request(unique, CLIENT, "CN=jane,O=system:masters")
    assert api.post(SIGNING_REQUESTS, csr).code == 403


def test_a_decision_is_made_once_and_only_through_approval(api, path, unique):
    api.post(SIGNING_REQUESTS, signing_request(unique, "example.com/people", "CN=jane")[0]).ok()
    assert mark(api, path, "Approved").ok()["status"] == {}
    assert mark(api, f"{path}/status", "Approved").fields == {"status.conditions"}
    mark(api, f"{path}/approval", "Denied").ok()
    for types in (["Approved"], ["Denied", "Approved"]):
        assert mark(api, f"{path}/approval", *types).fields == {"status.conditions"}


def test_approving_and_signing_take_a_right_over_the_signer(api, user, grant, path, unique):
    api.post(SIGNING_REQUESTS, signing_request(unique, "example.com/people", "CN=jane")[0]).ok()
    grant(rule("patch", "*/approval */status", GROUP))
    for verb, subresource, types, signer in (
        ("approve", "approval", ["Approved"], "example.com/people"),
        ("sign", "status", ["Approved", "Failed"], "example.com/*"),
    ):
        refusal = mark(user, f"{path}/{subresource}", *types).body["message"]
        assert refusal.endswith(
            f'permitted to {verb} requests with signerName "example.com/people"'
        )
        grant(rule(verb, "signers", GROUP, resourceNames=[signer]))
        assert mark(user, f"{path}/{subresource}", *types).code == 200


def test_a_bootstrapping_node_is_approved_without_anybody(api, user, grant, path, unique):
    grant(rule("create", "certificatesigningrequests */nodeclient", GROUP))
    usages = ["client auth", "digital signature"]
    csr, key = signing_request(unique, f"{CLIENT}-kubelet", NODE, usages)
    assert user.post(SIGNING_REQUESTS, csr).ok()["spec"]["username"] == unique
    node = Api(api.kubeconfig, identity=issued(api, path) + key)
    assert who_am_i(node)["username"] == "system:node:one"
    assert condition(api.get(path).ok(), "Approved")["reason"] == "AutoApproved"


def test_without_the_right_a_nodes_request_waits_for_a_day(nodeless):
    usages = ["client auth", "digital signature"]
    with contextlib.closing(Api(nodeless.kubeconfig)) as api, contextlib.ExitStack() as cleanup:
        identities.grant(api, cleanup, "jane", rule("create", "certificatesigningrequests", GROUP))
        for name in ("denied", "pending"):
            csr, _ = signing_request(name, f"{CLIENT}-kubelet", NODE, usages)
            identities.acting_as(api, "jane").post(SIGNING_REQUESTS, csr).ok()
        mark(api, f"{SIGNING_REQUESTS}/denied/approval", "Denied").ok()
    nodeless.advance(minutes=61)
    assert [(names([c]), c["status"]) for c in nodeless.list("csr")] == [(["pending"], {})]
    nodeless.advance(hours=23)
    assert nodeless.list("csr") == []
