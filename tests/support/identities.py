"""Acting as somebody other than the administrator."""

import base64
import copy
import json
import secrets

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from kubeling.pki.certificates import load_key, new_key
from tests.support.objects import named
from tests.support.waiting import eventually

RBAC = "/apis/rbac.authorization.k8s.io/v1"
ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
SIGNING_REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"


def acting_as(api, user, group=None):
    twin = copy.copy(api)
    headers = {"Impersonate-User": user} | ({"Impersonate-Group": group} if group else {})
    twin._headers = api._headers | headers
    return twin


def rule(verbs, resources, group="", **fields):
    return {"verbs": verbs.split(), "apiGroups": [group], "resources": resources.split(), **fields}


def binding(name, role, user, kind="ClusterRole"):
    subjects = [{"kind": "User", "name": user}]
    return named(name) | {"roleRef": {"kind": kind, "name": role}, "subjects": subjects}


def verdict(api, user, groups=(), **attributes):
    """The status of a SubjectAccessReview."""
    spec = {"user": user, "groups": list(groups), "resourceAttributes": attributes}
    return api.post(ACCESS_REVIEWS, {"spec": spec}).ok()["status"]


def grant(api, cleanup, user, *rules, namespace=""):
    """Returns once the server acts on the grant, which is undone when `cleanup` closes."""
    name = f"grant-{secrets.token_hex(5)}"
    scope = f"{RBAC}/namespaces/{namespace}/role" if namespace else f"{RBAC}/clusterrole"
    proof = rule("prove", "grants", resourceNames=[name])
    for plural, obj in (
        (f"{RBAC}/clusterroles", named(name) | {"rules": [*rules, proof]}),
        (f"{scope}bindings", binding(name, name, user)),
    ):
        api.post(plural, obj).ok()
        cleanup.callback(api.delete, f"{plural}/{name}")
    asked = {"verb": "prove", "resource": "grants", "name": name, "namespace": namespace}
    eventually(lambda: verdict(api, user, **asked)["allowed"])


def who_am_i(api, **options):
    reply = api.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", {}, **options)
    return reply.ok()["status"]["userInfo"]


def claims_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


def signing_request(name, signer, subject, usages=("client auth",), hosts=()):
    """The object, and the private key as PEM."""
    key = load_key(key_pem := new_key())
    builder = x509.CertificateSigningRequestBuilder(x509.Name.from_rfc4514_string(subject))
    if hosts:
        builder = builder.add_extension(
            x509.SubjectAlternativeName(map(x509.DNSName, hosts)), False
        )
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    spec = {"signerName": signer, "usages": list(usages), "request": base64.b64encode(pem).decode()}
    kind = {"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest"}
    return kind | named(name) | {"spec": spec}, key_pem
