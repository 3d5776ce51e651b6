"""Which certificates count, in a full handshake and in a resumed one.

The answers are those of Kubernetes 1.34: 401 for one that does not count, unless a token does.
"""

import contextlib
import json
import socket
import ssl
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import ExtendedKeyUsageOID

from kubeling import Cluster
from kubeling.assembly.loops import LoopThread
from kubeling.machinery.identities import certified_user
from kubeling.pki.authority import Authority
from kubeling.pki.certificates import load_key, new_key, subject_of
from kubeling.pki.issuer import Credential
from kubeling.transport import client_certificates, messages
from kubeling.transport.messages import HttpResponse
from kubeling.transport.server import HttpServer
from kubeling.transport.tls import client_context, server_context
from tests.support import wire
from tests.support.api import Api
from tests.support.http2 import Http2
from tests.support.identities import who_am_i

OURS, THEIRS = Authority.create(), Authority.create()
CLIENT, SERVER = ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH
VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]
DAY = 86400


def issued(signer, name="jane", usage=CLIENT, days=(-1, 1), signs=False):
    """With no key identifiers, as other tools issue them. Without a signer it signs itself."""
    key, now = new_key(), datetime.now(UTC)
    issuer = signer and x509.load_pem_x509_certificate(signer.certificate).subject
    builder = x509.CertificateBuilder(
        issuer or subject_of(name),
        subject_of(name),
        load_key(key).public_key(),
        x509.random_serial_number(),
        *((now + timedelta(days=each)).replace(tzinfo=None) for each in days),
    ).add_extension(x509.BasicConstraints(signs, None), True)
    if usage:
        builder = builder.add_extension(x509.ExtendedKeyUsage([usage]), False)
    signed = builder.sign(load_key(signer.key if signer else key), hashes.SHA256())
    above = signer.certificate if signer else b""
    return Credential(signed.public_bytes(serialization.Encoding.PEM) + above, key)


GOOD = {
    "ordinary": OURS.issue_client("jane"),
    "of another tool": issued(OURS.credential),
    "for any use": issued(OURS.credential, usage=None),
    "by an intermediate": issued(issued(OURS.credential, "middle", None, signs=True)),
}
BAD = {
    "foreign": THEIRS.issue_client("jane"),
    "foreign, with its authority": issued(THEIRS.credential),
    "self-signed": issued(None),
    "expired": issued(OURS.credential, days=(-2, -1)),
    "not yet valid": issued(OURS.credential, days=(1, 2)),
    "for a server": issued(OURS.credential, usage=SERVER),
    "foreign, expired and for a server": issued(THEIRS.credential, usage=SERVER, days=(-2, -1)),
    "by an expired intermediate": issued(issued(OURS.credential, "old", None, (-2, -1), True)),
}


@pytest.fixture
def port():
    """Of a server that replies with the name that a certificate has proved, or with null."""

    async def answer(http):
        user = certified_user(http.peer.certificate, http.peer.certificate_der)
        return HttpResponse(200, json.dumps(user and user.name).encode() + b"\0")

    tls = server_context(OURS.issue_server("s", ["localhost"]).pem, OURS.credential.certificate)
    server, listener = HttpServer(answer, None), socket.create_server(("127.0.0.1", 0))
    with contextlib.closing(LoopThread()) as thread:
        thread.call(server.listen(listener, tls))
        yield listener.getsockname()[1]
        thread.call(server.close())


class Visitor:
    """Resumes its last session whenever it can."""

    def __init__(self, port, credential, version=ssl.TLSVersion.TLSv1_3):
        self._port, self._session = port, None
        self._tls = client_context(OURS.credential.certificate, credential.pem)
        self._tls.maximum_version = version

    def visit(self):
        """Whether the session was resumed, and whom the server took us for."""
        plain = socket.create_connection(("127.0.0.1", self._port), timeout=60)
        with self._tls.wrap_socket(
            plain, server_hostname="localhost", session=self._session
        ) as tls:
            tls.sendall(wire.head("GET", "/"))
            reply = wire.read_until(tls, b"\0").partition(b"\r\n\r\n")[2]
            self._session = tls.session
            return tls.session_reused, json.loads(reply[:-1])


def days_later(monkeypatch, days):
    later = SimpleNamespace(time=lambda: time.time() + days * DAY)
    monkeypatch.setattr(client_certificates, "time", later)
    monkeypatch.setattr(messages, "time", later)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_resumed_session_is_whoever_it_was(port, version):
    for case, credential in (GOOD | BAD).items():
        visitor, name = Visitor(port, credential, version), "jane" if case in GOOD else None
        visits = [visitor.visit() for _ in range(3)]
        assert visits == [(False, name), (True, name), (True, name)], case


@pytest.mark.parametrize("version", VERSIONS)
def test_a_session_does_not_outlive_its_certificate(monkeypatch, port, version):
    visitor = Visitor(port, issued(OURS.credential), version)
    assert visitor.visit() == (False, "jane")
    days_later(monkeypatch, 2)
    assert visitor.visit() == (True, None)


def test_a_user_cannot_vouch_for_another_by_way_of_a_session(port):
    forged = issued(issued(OURS.credential, "mallory"))
    with pytest.raises((ssl.SSLError, ConnectionError, AssertionError)):
        Visitor(port, forged).visit()
    alone = Credential(Authority.from_pem(forged.pem).credential.certificate, forged.key)
    visitor = Visitor(port, alone)
    assert [visitor.visit(), visitor.visit()] == [(False, None), (True, None)]


@pytest.mark.parametrize("verdict", [True, False])
def test_a_mistake_in_the_first_look_admits_nobody(monkeypatch, port, verdict):
    monkeypatch.setattr(client_certificates, "_is_plainly_bad", lambda *_: verdict)
    for case, credential in BAD.items():
        visitor = Visitor(port, credential)
        for _ in range(2):
            name = None
            with contextlib.suppress(ssl.SSLError, ConnectionError, AssertionError):
                _, name = visitor.visit()
            assert name is None, case


def test_an_ordinary_certificate_needs_no_second_library(monkeypatch, port):
    monkeypatch.delattr(client_certificates, "_is_plainly_bad")
    assert Visitor(port, GOOD["ordinary"]).visit() == (False, "jane")


def test_a_foreign_certificate_gets_401_unless_a_token_comes_with_it(kubeling_api):
    kubeconfig, foreign = kubeling_api.kubeconfig, BAD["foreign"].pem
    assert Api(kubeconfig, foreign).get("/version").body["reason"] == "Unauthorized"
    with contextlib.closing(Http2(kubeconfig, foreign)) as client:
        assert client.request("GET", "/version").code == 401
    granted = kubeling_api.post("/api/v1/namespaces/default/serviceaccounts/default/token", {}).ok()
    user = who_am_i(Api(kubeconfig, foreign, granted["status"]["token"]))
    assert user["username"] == "system:serviceaccount:default:default"


def test_a_connection_does_not_outlive_its_certificate(monkeypatch):
    with (
        Cluster(nodes=0, clock="virtual") as cluster,
        contextlib.closing(Api(cluster.kubeconfig)) as old,
        contextlib.closing(Http2(cluster.kubeconfig)) as new,
    ):
        assert (old.get("/api").code, new.request("GET", "/api").code) == (200, 200)
        days_later(monkeypatch, 366)
        assert (old.get("/api").code, new.request("GET", "/api").code) == (401, 401)
