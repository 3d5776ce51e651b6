"""The cluster's certificate authority.

Certificates are checked by other programs against the wall clock, so they never use virtual time.
"""

import hashlib
import ipaddress
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import NameOID
from msgspec import Struct

from kubeling.pki.signing_requests import SigningRequest
from kubeling.pki.usages import usage_extensions

_AUTHORITY_LIFETIME = timedelta(days=3650)
_LIFETIME = timedelta(days=365)
_CLOCK_SKEW = timedelta(minutes=5)


class Credential(Struct, frozen=True):
    """A certificate and its private key, both as PEM."""

    certificate: bytes
    key: bytes

    @property
    def pem(self) -> bytes:
        return self.certificate + self.key


class Authority:
    def __init__(self, certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> None:
        self.certificate = certificate
        self.key = key

    @classmethod
    def create(cls, key: ec.EllipticCurvePrivateKey | None = None) -> Self:
        """With the key of another, it vouches for all that the other has signed."""
        key, name = key or new_key(), subject_of("kubeling-ca")
        usages, public = ("digital signature", "cert sign"), key.public_key()
        builder = (
            _builder(name, public, _AUTHORITY_LIFETIME, usages, signs_certificates=True)
            .issuer_name(name)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), False)
        )
        return cls(builder.sign(key, hashes.SHA256()), key)

    @classmethod
    def from_pem(cls, pem: bytes) -> Self:
        return cls(x509.load_pem_x509_certificate(pem), load_key(pem))

    @property
    def credential(self) -> Credential:
        return _credential(self.certificate, self.key)

    @property
    def fingerprint(self) -> str:
        """Of its public key, which outlasts its certificate."""
        return fingerprint_of(self.credential.certificate)

    def issue_server(self, name: str, hosts: Iterable[str]) -> Credential:
        return self._issue(subject_of(name), "server auth", [_general_name(host) for host in hosts])

    def issue_client(self, user: str, groups: Iterable[str] = ()) -> Credential:
        return self._issue(subject_of(user, groups), "client auth", [])

    def issue_own(self, user: str, groups: Iterable[str] = ()) -> Credential:
        """For a client whose key never leaves this process, and so needs no renewal."""
        return self._issue(subject_of(user, groups), "client auth", [], _AUTHORITY_LIFETIME)

    def sign(self, request: SigningRequest, usages: Collection[str], seconds: int | None) -> bytes:
        """The certificate as PEM. Of what the request asks for, only its names are honoured."""
        left = self.certificate.not_valid_after_utc - datetime.now(UTC)
        lifetime = min(_LIFETIME, left, timedelta(seconds=seconds) if seconds else _LIFETIME)
        builder = _builder(request.parsed.subject, request.parsed.public_key(), lifetime, usages)
        return self._signed(builder, request.other_names).public_bytes(serialization.Encoding.PEM)

    def _issue(
        self,
        subject: x509.Name,
        purpose: str,
        names: list[x509.GeneralName],
        lifetime: timedelta | None = None,
    ) -> Credential:
        key = new_key()
        builder = _builder(
            subject, key.public_key(), lifetime or _LIFETIME, ("digital signature", purpose)
        )
        return _credential(self._signed(builder, names), key)

    def _signed(
        self, builder: x509.CertificateBuilder, names: list[x509.GeneralName]
    ) -> x509.Certificate:
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        builder = builder.issuer_name(self.certificate.subject).add_extension(issuer, False)
        if names:
            builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
        return builder.sign(self.key, hashes.SHA256())


def fingerprint_of(certificate_pem: bytes) -> str:
    form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    key = x509.load_pem_x509_certificate(certificate_pem).public_key()
    return hashlib.sha256(key.public_bytes(*form)).hexdigest()


def expiry_of(certificate_pem: bytes) -> float:
    return x509.load_pem_x509_certificate(certificate_pem).not_valid_after_utc.timestamp()


def renewal_time(certificate_pem: bytes) -> float:
    """When four fifths of its life have passed."""
    start = x509.load_pem_x509_certificate(certificate_pem).not_valid_before_utc.timestamp()
    return start + 0.8 * (expiry_of(certificate_pem) - start)


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def load_key(pem: bytes) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem, password=None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("the key is not an elliptic-curve key")
    return key


def key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )


def _credential(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> Credential:
    return Credential(certificate.public_bytes(serialization.Encoding.PEM), key_pem(key))


def subject_of(name: str, groups: Iterable[str] = ()) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _builder(
    subject: x509.Name,
    key: CertificatePublicKeyTypes,
    lifetime: timedelta,
    usages: Collection[str],
    *,
    signs_certificates: bool = False,
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(ca=signs_certificates, path_length=None), True)
    )
    for extension, critical in usage_extensions(usages):
        builder = builder.add_extension(extension, critical)
    return builder
