"""Which documents of the API server are read.

kube-apiserver 1.34.3 starts with each of `ACCEPTED`, and with none of `REFUSED`.
"""

import json

import pytest

from kubeling.assembly.configuration import read_configuration
from kubeling.machinery.setup_error import SetupError
from tests.support.server_settings import (
    IDENTITY,
    admission,
    authentication,
    encryption,
    limited,
    pod_security,
    provider,
    secret_of,
    server_document,
)

KEY, URL = provider("aesgcm", "k"), "https://127.0.0.1:1"


def key(algorithm="aesgcm", **fields):
    return encryption({algorithm: {"keys": [{"name": "k", "secret": secret_of("k")} | fields]}})


def rules(*lists):
    items = [{"resources": each, "providers": [KEY]} for each in lists]
    return server_document("EncryptionConfiguration", resources=items)


def jwt(issuer=None, mappings=None, **fields):
    return fields | {
        "issuer": {"url": URL, "audiences": ["a"]} | (issuer or {}),
        "claimMappings": {"username": {"claim": "sub", "prefix": ""}} | (mappings or {}),
    }


def issuer(**fields):
    return authentication(jwt(fields))


def mapped(**fields):
    return authentication(jwt(mappings=fields))


def extra(*keys, expression="claims.a"):
    return mapped(extra=[{"key": key, "valueExpression": expression} for key in keys])


def claim_rules(*items, **mappings):
    return authentication(jwt(mappings=mappings, claimValidationRules=list(items)))


def user_rules(*sources):
    return authentication(jwt(userValidationRules=[{"expression": each} for each in sources]))


def security(**fields):
    return admission(PodSecurity=pod_security(**fields))


BY_EMAIL = {"expression": "claims.email"}
ACCEPTED = [
    key(secret=secret_of("k", 16)),
    key("aescbc", secret=secret_of("k", 24) + "\n"),
    key("secretbox", name="a:b"),
    key() | {"apiVersion": "v1", "kind": "EncryptionConfig"},
    encryption(IDENTITY, provider("aescbc", "k", "k")),
    rules(["secrets", "*.apps"], ["secrets"], ["*."], ["*.*"]),
    authentication(),
    authentication(jwt()) | {"apiVersion": "apiserver.config.k8s.io/v1beta1"},
    authentication(jwt()) | {"apiVersion": "apiserver.config.k8s.io/v1alpha1"},
    issuer(audiences=["a", "b"], audienceMatchPolicy="MatchAny", discoveryURL=f"{URL}/d"),
    mapped(groups={"prefix": "x"}, uid={}),
    claim_rules({"claim": "a"}),
    claim_rules({"expression": "claims.?email_verified.orValue(true) == true"}, username=BY_EMAIL),
    mapped(username={"expression": "has(claims.email_verified) ? claims.email : ''"}),
    user_rules("'a' in user.extra && user.uid != ''"),
    extra("example.com/a", "notk8s.io/a"),
    admission() | {"apiVersion": "apiserver.k8s.io/v1alpha1"},
    admission(NodeRestriction=None, PodSecurity=None),
    security(version="v1beta1", defaults={"enforce": "", "warn-version": "v1.99"}),
    security(version="v1alpha1", exemptions={"usernames": [], "runtimeClasses": ["a.b"]}),
    admission(ResourceQuota=limited({"resource": "pods"})),
    admission(
        ResourceQuota={
            "apiVersion": "resourcequota.admission.k8s.io/v1beta1",
            "kind": "Configuration",
        }
    ),
]
REFUSED = [
    (key() | {"apiVersion": "apiserver.config.k8s.io/v1beta1"}, "apiVersion: must be"),
    (key() | {"metadata": {"name": "a"}}, "metadata: unknown field"),
    (rules(), "resources: at least one"),
    (rules([]), "resources[0].resources: at least one"),
    (encryption(), "resources[0].providers: at least one"),
    (encryption({"identity": None}), "providers[0]: needs one of"),
    (encryption(KEY | IDENTITY), "has aesgcm and identity"),
    (encryption({"aescbc": {}}), "aescbc.keys: at least one"),
    (key(name=""), "keys[0].name: required"),
    (key(secret="not base64!"), "keys[0].secret: must be in base64"),
    (key(secret=secret_of("k").rstrip("=")), "must be in base64"),
    (key(secret=secret_of("k", 33)), "16 or 24 or 32 bytes in base64, but is 33"),
    (key("secretbox", secret=secret_of("k", 16)), "must be 32 bytes"),
    (rules(["Secrets"]), "capital letters"),
    (rules(["*"]), "'*.*' for all"),
    (rules(["secrets.*"]), "must name its group"),
    (rules(["events.events.k8s.io"]), "stored as 'events'"),
    (rules(["*.extensions"]), "removed"),
    (rules(["secrets", "secrets"]), "overlaps"),
    (rules(["secrets", "*."]), "overlaps"),
    (rules(["*.*"], ["secrets"]), "'secrets' is masked"),
    (authentication(jwt(), jwt()), "jwt[1].issuer.url: 'https://127.0.0.1:1' is given twice"),
    (authentication(*(jwt({"url": f"{URL}/{n}"}) for n in range(65))), "at most 64"),
    (authentication(anonymous={"conditions": [{"path": "/livez"}]}), "need `enabled: true`"),
    (issuer(url="http://127.0.0.1:1"), "jwt[0].issuer.url: must begin with https://"),
    (issuer(url=f"{URL}?a"), "no user, password, query or fragment"),
    (issuer(url="https://kubernetes.default.svc.cluster.local"), "the cluster's own"),
    (issuer(discoveryURL=f"{URL}/"), "must differ from url"),
    (issuer(discoveryUrl=f"{URL}/d"), "discoveryUrl: unknown field"),
    (issuer(audiences=[]), "audiences: at least one"),
    (issuer(audiences=["a", "b"]), "must be MatchAny"),
    (issuer(audienceMatchPolicy="MatchAll"), "audienceMatchPolicy"),
    (issuer(certificateAuthority="/etc/ca.pem"), "must hold certificates in PEM"),
    (mapped(username={}), "username: needs a claim or an expression"),
    (mapped(username={"claim": "sub"}), "username.prefix: required"),
    (mapped(groups={"expression": "claims.a", "prefix": ""}), "goes only with a claim"),
    (mapped(uid={"claim": "a", "expression": "claims.a"}), "not both"),
    (mapped(uid={"expression": "user.uid"}), "undeclared reference to 'user'"),
    (mapped(username=BY_EMAIL), "claims.email_verified"),
    (extra("a"), "domain-prefixed path"),
    (extra("example.com/A"), "lower case"),
    (extra("a.k8s.io/b"), "reserved"),
    (extra("a.b/c", "a.b/c"), "extra[1].key"),
    (extra("a.b/c", expression=""), "valueExpression"),
    (claim_rules({}), "needs a claim or an expression"),
    (claim_rules({"claim": "a", "message": "m"}), "goes only with an expression"),
    (claim_rules({"expression": "true", "requiredValue": "v"}), "goes only with a claim"),
    (claim_rules({"claim": "a"}, {"claim": "a"}), "given twice"),
    (claim_rules({"expression": "claims.a"}), "must evaluate to bool"),
    (user_rules("user.name == ''"), "undefined field 'name'"),
    (user_rules("true", "true"), "given twice"),
    (admission(PodSecurity={"defaults": {}}), "kind PodSecurityConfiguration"),
    (security(defaults={"enforce": "strict"}), "plugins[0].configuration.defaults.enforce: "),
    (security(defaults={"warn-version": "1.30"}), "defaults.warn-version: "),
    (security(defaults={"enforceVersion": "latest"}), "enforceVersion: unknown field"),
    (security(exemptions={"namespaces": ["kube-*"]}), "exemptions.namespaces[0]"),
    (security(exemptions={"usernames": ["a", "a"]}), "given twice"),
    (admission(ResourceQuota=limited({"matchContains": ["a"]})), "resource: required"),
    (
        server_document("AdmissionConfiguration", plugins=[{"name": "PodSecurity", "path": "no"}]),
        "No such file",
    ),
]
UNSUPPORTED = [
    (encryption({"kms": {"apiVersion": "v2", "name": "a", "endpoint": "unix:///a"}}), "no KMS"),
    (issuer(egressSelectorType="cluster"), "no egress selectors"),
    (admission(EventRateLimit={"kind": "Configuration"}), "and not for 'EventRateLimit'"),
]


@pytest.mark.parametrize("document", ACCEPTED)
def test_what_kubernetes_reads_is_read(document):
    read = read_configuration(document)
    assert read.encryption or read.authentication or read.admission


@pytest.mark.parametrize(("document", "complaint"), REFUSED + UNSUPPORTED)
def test_a_refusal_names_the_field_and_the_cause(document, complaint):
    with pytest.raises(SetupError) as refusal:
        read_configuration(document)
    assert complaint in str(refusal.value)


def test_a_field_that_is_given_twice_is_refused():
    as_json = json.dumps(key()).replace("{", '{"resources": [], ', 1)
    for text in (as_json, f"# YAML\n{as_json}"):
        with pytest.raises(SetupError, match="resources"):
            read_configuration(text)


@pytest.mark.parametrize(
    "line",
    [
        "{name: k, secret:SECRET}",
        "{name: k, SECRET}",
        "SECRET",
        "{name: k, secret: [SECRET]}",
        "{name: k, secret: 'SECRET}",
        "{name: k, secret: SECRET: a}",
        "{name: k, secret: !!int SECRET}",
        "{name: k, secret: SECRET!}",
        "{name: k, secret: SECRET}\n---\nSECRET",
    ],
)
def test_no_complaint_quotes_a_key(line):
    text = (
        "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\n"
        "resources:\n- resources: [secrets]\n  providers:\n"
        f"  - aesgcm:\n      keys:\n      - {line}"
    )
    with pytest.raises(SetupError) as refusal:
        read_configuration(text.replace("SECRET", secret := secret_of("k")))
    assert not any(secret[at : at + 8] in str(refusal.value) for at in range(len(secret) - 8))


def test_a_plugins_file_is_found_beside_the_one_that_names_it(tmp_path):
    settings = pod_security(defaults={"enforce": "baseline"})
    (tmp_path / "security.json").write_text(json.dumps(settings))
    plugins = [{"name": "PodSecurity", "path": "security.json"}]
    (file := tmp_path / "config.json").write_text(json.dumps(admission() | {"plugins": plugins}))
    assert read_configuration(file) == read_configuration(admission(PodSecurity=settings))
