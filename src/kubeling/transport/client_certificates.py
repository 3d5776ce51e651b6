"""Decides whose certificate counts, without turning away those whose certificate does not.

Kubernetes finishes the handshake whatever certificate a client shows. With a bad one, the client
gets 401, or is known by its token. Python's `ssl` can only insist on a good one, and the client
then sees a broken connection. So `ServerContext` looks at the certificate as it arrives. If it is
plainly bad, the handshake is finished on a context that trusts just that one.

Such a handshake proves nothing, and yet its session can be resumed, whereupon `ssl` would present
the certificate like any other. Hence one rule decides: a certificate counts only if a full
handshake on the server's own context has verified it, and only while its whole chain is in date.
A mistake in the first look can thus refuse a client, but never admit one.

Upstream: `Authenticator`, in staging/src/k8s.io/apiserver/pkg/authentication/request/x509.
Differs: a certificate that is malformed, has a weak key, or only claims to be from the right
authority still fails the handshake.
"""

import hashlib
import re
import ssl
import time
from functools import cache, partial
from typing import Any, NamedTuple

from kubeling.transport.messages import Caller
from kubeling.transport.pem_files import as_file

_HANDSHAKE, _CERTIFICATE = 22, 11
_LONGEST_CHAIN = 10
_CLIENT_AUTH = bytes.fromhex("0608 2b06010505070302")
"""The usage that a client's certificate must allow, as it is spelt inside one."""
_TRUSTED_FOR_CLIENTS = bytes.fromhex("300c 300a") + _CLIENT_AUTH
"""Behind a certificate, this tells OpenSSL to trust it whatever usages it names itself."""
_KEY_ID = re.compile(rb"\x06\x03\x55\x1d\x0e\x04\x16\x04\x14(.{20})", re.DOTALL)
"""The identifier of an authority's key, which the certificates that it signs repeat."""
_PEM_BLOCK = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)
_NO_CHECK_TIME, _NO_COMPRESSED_CERTIFICATES = 0x200000, 1 << 34  # `ssl` has no names for these
_SWEEP_EVERY = 1024


class _Period(NamedTuple):
    start: float
    end: float

    def holds_now(self) -> bool:
        return self.start <= time.time() <= self.end


class ServerContext(ssl.SSLContext):
    """It does not look at dates itself, so nothing but `caller_of` may say who a client is."""

    def trust(self, authorities_pem: bytes) -> None:
        """Asks each client for a certificate, and verifies it against these authorities."""
        self._verified: dict[bytes, _Period] = {}
        self.verify_mode = ssl.CERT_OPTIONAL
        self.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | _NO_CHECK_TIME
        self.options |= ssl.OP_NO_RENEGOTIATION  # a connection keeps its first certificate
        if ssl.OPENSSL_VERSION_INFO >= (3, 2):
            self.options |= _NO_COMPRESSED_CERTIFICATES
        self.load_verify_locations(cadata=authorities_pem.decode())
        blocks = _PEM_BLOCK.findall(authorities_pem.decode())
        look = partial(_look, [ssl.PEM_cert_to_DER_cert(each) for each in blocks])
        # `ssl`'s own setter would turn each call's numbers into enums, a sixth of a handshake.
        vars(ssl.SSLContext.__base__)["_msg_callback"].__set__(self, look)

    def caller_of(self, address: str, tls: ssl.SSLObject) -> Caller:
        """Who has finished this handshake."""
        der = tls.getpeercert(binary_form=True)
        period = self._period_of(der, tls) if der and tls.context is self else None
        caller = Caller(address, None, der)
        if period and period.holds_now():
            caller.certificate, caller.expiry = tls.getpeercert(), period.end
        tls.context = _quiet_context()  # or `_look` would be called for all that is sent
        return caller

    def _period_of(self, der: bytes, tls: ssl.SSLObject) -> _Period | None:
        digest = hashlib.sha256(der).digest()
        period = self._verified.get(digest)
        if tls.session_reused or (period and period.holds_now()):
            return period
        if len(self._verified) % _SWEEP_EVERY == 0:
            self._verified = {key: each for key, each in self._verified.items() if each.holds_now()}
        period = self._verified[digest] = _period_of_chain(tls)
        return period


def _period_of_chain(tls: Any) -> _Period:
    chain = [each.get_info() for each in tls._sslobj.get_verified_chain()]  # public from 3.13 on
    return _Period(
        max(ssl.cert_time_to_seconds(each["notBefore"]) for each in chain),
        min(ssl.cert_time_to_seconds(each["notAfter"]) for each in chain),
    )


def _look(
    authorities: list[bytes],
    tls: ssl.SSLObject,
    direction: str,
    version: int,
    content_type: int,
    message_type: int,
    message: bytes,
) -> None:
    """`ssl` calls this with each message of a handshake, before OpenSSL acts on it."""
    if (direction, content_type, message_type) != ("read", _HANDSHAKE, _CERTIFICATE):
        return
    chain = _chain_in(message, version)
    if chain and not _looks_usual(chain[0], authorities) and _is_plainly_bad(chain, authorities):
        tls.context = _context_that_trusts(chain[0])


def _chain_in(message: bytes, version: int) -> list[bytes]:
    """The certificates of a Certificate message (RFC 8446, 4.4.2), the client's own first."""
    is_modern = version >= ssl.TLSVersion.TLSv1_3
    chain, at = list[bytes](), 8 if is_modern else 7
    while at < len(message) and len(chain) < _LONGEST_CHAIN:
        end = at + 3 + int.from_bytes(message[at : at + 3])
        chain.append(message[at + 3 : end])
        at = end + 2 + int.from_bytes(message[end : end + 2]) if is_modern else end
    return chain


def _looks_usual(certificate: bytes, authorities: list[bytes]) -> bool:
    """Spares a server with ordinary clients the import of `cryptography`."""
    key_ids = (key_id for each in authorities for key_id in _KEY_ID.findall(each))
    return _CLIENT_AUTH in certificate and any(key_id in certificate for key_id in key_ids)


def _is_plainly_bad(chain: list[bytes], authorities: list[bytes]) -> bool:
    from kubeling.pki.strangers import cannot_be_a_client_of

    return cannot_be_a_client_of(chain, authorities)


def _context_that_trusts(certificate: bytes) -> ssl.SSLContext:
    pem = ssl.DER_cert_to_PEM_cert(certificate + _TRUSTED_FOR_CLIENTS)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with as_file(pem.replace(" CERTIFICATE-", " TRUSTED CERTIFICATE-").encode()) as path:
        context.load_verify_locations(path)
    return context


@cache
def _quiet_context() -> ssl.SSLContext:
    return ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
