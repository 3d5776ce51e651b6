"""Kubeconfigs as people have them. Each is tried on a cluster, which says whom it takes us for."""

import json
import sys
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from kubeling import Cluster, SetupError
from kubeling.client.kubeconfig import read_kubeconfig
from tests.support.objects import named
from tests.support.programs import kubectl_for

REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
ROBOT = "system:serviceaccount:default:robot"
PLUGIN = """
import json, os, pathlib, sys
folder = pathlib.Path(os.environ["FOLDER"])
with (folder / "asked").open("a") as asked:
    print(os.environ["KUBERNETES_EXEC_INFO"], file=asked)
answers = json.loads((folder / "answers").read_text())
status = answers[min(len(answers), len((folder / "asked").read_text().splitlines())) - 1]
print(json.dumps({"apiVersion": sys.argv[1], "kind": "ExecCredential", "status": status}))
"""


@pytest.fixture(scope="module")
def server():
    with Cluster(nodes=0) as cluster:
        cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", **named("robot")})
        binding = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding"}
        binding["roleRef"] = {"kind": "ClusterRole", "name": "cluster-admin"}
        binding["subjects"] = [{"kind": "User", "name": ROBOT}]
        cluster.apply(binding | named("robot"))
        yield cluster


@pytest.fixture(scope="module")
def token(server):
    return yaml.safe_load(server.kubeconfig_for("robot").read_text())["users"][0]["user"]["token"]


class File:
    """The administrator's entries, for a test to change, behind a context that is not current."""

    def __init__(self, server, folder):
        config = yaml.safe_load(server.kubeconfig.read_text())
        self.cluster, self.user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self.path = folder / "config"

    def write(self, encoding="utf-8", **fields):
        config = {
            "current-context": "here",
            "preferences": None,
            "contexts": [
                {"name": "other", "context": {"cluster": "other", "user": "other"}},
                {"name": "here", "context": {"cluster": "c", "user": "u", "namespace": "mine"}},
            ],
            "clusters": [{"name": "c", "cluster": self.cluster}],
            "users": [
                {"name": "other", "user": {"auth-provider": {"name": "oidc"}}},
                {"name": "u", "user": self.user},
            ],
        }
        self.path.write_text(yaml.safe_dump(config | fields), encoding, newline="\r\n")
        return self.path

    def use_plugin(self, *answers, **fields):
        folder, version = self.path.parent, "client.authentication.k8s.io/v1beta1"
        (folder / "answers").write_text(json.dumps(answers))
        plugin = {"apiVersion": version, "command": sys.executable}
        plugin["args"] = ["-S", "-c", PLUGIN, version]
        plugin["env"] = [{"name": "FOLDER", "value": str(folder)}]
        self.user = {"exec": plugin | {"installHint": None} | fields}

    def questions(self):
        return list(map(json.loads, self.path.with_name("asked").read_text().splitlines()))


@pytest.fixture
def file(server, tmp_path):
    return File(server, tmp_path)


def user_of(path):
    with Cluster.connect(path) as cluster:
        return cluster.apply(REVIEW)[0]["status"]["userInfo"]["username"]


def in_minutes(minutes):
    return f"{datetime.now(UTC) + timedelta(minutes=minutes):%Y-%m-%dT%H:%M:%SZ}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_current_context_counts(file, encoding):
    assert read_kubeconfig(file.write(encoding)).namespace == "mine"
    assert user_of(file.path) == "kubernetes-admin"


def test_relative_paths_start_at_the_file_also_for_kubectl(file, tmp_path):
    (tmp_path / "pki").mkdir()
    for entry in (file.cluster, file.user):
        for field in [each for each in entry if each.endswith("-data")]:
            pem = "# Zertifikat für Tests\n".encode() + b64decode(entry.pop(field))
            (tmp_path / "pki" / field).write_bytes(pem)
            entry[field.removesuffix("-data")] = f"pki/{field}"
    with Cluster.connect(file.write()) as cluster:
        assert "kubernetes-admin" in kubectl_for(cluster.kubeconfig)("auth", "whoami").stdout


def test_a_token_and_a_token_file_that_changes(file, token, tmp_path):
    file.user = {"token": token}
    assert user_of(file.write()) == ROBOT
    (tmp_path / "token").write_text(f"{token}\n")
    file.user = {"tokenFile": "token", "token": "stale"}
    assert user_of(file.write()) == ROBOT
    kubeconfig = read_kubeconfig(file.path)
    (tmp_path / "token").write_text("renewed")
    assert kubeconfig.headers() == [("Authorization", "Bearer renewed")]


def test_impersonation_is_not_ignored(file):
    file.user["as"] = ROBOT
    assert user_of(file.write()) == ROBOT


def test_a_plugin_is_asked_again_only_when_its_token_expires(file):
    file.use_plugin(
        {"token": "first", "expirationTimestamp": in_minutes(-1)},
        {"token": "second", "expirationTimestamp": in_minutes(15)},
        provideClusterInfo=True,
    )
    kubeconfig = read_kubeconfig(file.write())
    sent = [dict(kubeconfig.headers())["Authorization"] for _ in range(3)]
    assert sent == ["Bearer first", "Bearer second", "Bearer second"]
    first, _ = file.questions()
    assert first["spec"] == {"interactive": False, "cluster": file.cluster}


def test_a_plugin_is_asked_again_when_its_token_is_refused(file, token):
    file.use_plugin({"token": "revoked"}, {"token": token})
    assert user_of(file.write()) == ROBOT
    assert len(file.questions()) == 2


def test_a_plugin_may_give_a_certificate(file):
    certificate, key = (
        b64decode(file.user[f"client-{part}-data"]).decode() for part in ("certificate", "key")
    )
    file.use_plugin({"clientCertificateData": certificate, "clientKeyData": key})
    assert user_of(file.write()) == "kubernetes-admin"


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"command": "no-such-plugin", "installHint": "Get it"}, "cannot be run.*Get it"),
        ({"args": ["-c", "raise SystemExit('log in first')"]}, "exited with 1: log in first"),
        ({"args": ["-c", "print('hello')"]}, "printed no ExecCredential"),
        ({}, "neither a token nor a certificate"),
        ({"interactiveMode": "Always"}, "needs a terminal"),
        ({"apiVersion": "client.authentication.k8s.io/v1alpha1"}, "v1alpha1"),
    ],
)
def test_a_plugin_that_fails_is_named(file, fields, complaint):
    file.use_plugin({}, **fields)
    with pytest.raises(SetupError, match=complaint):
        Cluster.connect(file.write())


def test_the_servers_certificate_is_checked_unless_the_file_says_not_to(file):
    file.cluster["tls-server-name"] = "kubernetes.default"
    assert user_of(file.write()) == "kubernetes-admin"
    file.cluster["tls-server-name"] = "another.example"
    with pytest.raises(SetupError, match=r"not valid for 'another\.example'"):
        Cluster.connect(file.write())
    del file.cluster["tls-server-name"], file.cluster["certificate-authority-data"]
    with pytest.raises(SetupError, match="certificate verify failed"):
        Cluster.connect(file.write())
    file.cluster["insecure-skip-tls-verify"] = True
    assert user_of(file.write()) == "kubernetes-admin"


def test_no_credential_goes_over_plain_http(file):
    file.cluster["server"], file.user = "http://127.0.0.1:1/k8s/clusters/c-1/", {"token": "t"}
    kubeconfig = read_kubeconfig(file.write())
    assert (kubeconfig.url, kubeconfig.headers()) == ("http://127.0.0.1:1/k8s/clusters/c-1", [])


@pytest.mark.parametrize(
    ("part", "fields", "complaint"),
    [
        ("user", {"auth-provider": {"name": "gcp"}}, "auth-provider is not supported"),
        ("user", {"client-key-data": ""}, "not a pair"),
        ("user", {"tokenFile": "absent"}, "cannot read the tokenFile"),
        ("user", {"token": "a\nb"}, "line break"),
        ("user", {"token": 5}, r"Expected `str`.*token"),
        ("cluster", {"proxy-url": "socks5://127.0.0.1:1"}, "proxy-url is not supported"),
        ("cluster", {"server": "127.0.0.1:1"}, "is no URL"),
        ("cluster", {"insecure-skip-tls-verify": True}, "both"),
        ("file", {"current-context": ""}, "no current-context"),
        ("file", {"current-context": "gone"}, 'no context "gone"'),
        ("file", {"clusters": None}, 'no cluster "c"'),
    ],
)
def test_what_cannot_be_used_is_named(file, part, fields, complaint):
    getattr(file, part, {}).update(fields)
    with pytest.raises(SetupError, match=complaint):
        Cluster.connect(file.write(**(fields if part == "file" else {})))


@pytest.mark.parametrize("content", [b"", b"[1]", b"a: [", b"\xff\x00\x01", None])
def test_a_file_that_is_no_kubeconfig_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "config").write_bytes(content)
    with pytest.raises(SetupError, match=tmp_path.name):
        Cluster.connect(tmp_path / "config")
