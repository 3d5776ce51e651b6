"""Makes and reads keys and certificates with `cryptography`.

The module itself is an `Issuer`: its first functions are the methods of that protocol, which
`issuer.py` explains.

Upstream: `NewSelfSignedCACert`, in staging/src/k8s.io/client-go/util/cert.
"""

import hashlib
import ipaddress
from collections.abc import Iterable
from functools import lru_cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import NameOID

from kubeling.pki.issuer import Credential, Template, Validity
from kubeling.pki.signing_requests import SigningRequest
from kubeling.pki.usages import usage_extensions

_PEM = serialization.Encoding.PEM


def new_key() -> bytes:
    return _key_pem(ec.generate_private_key(ec.SECP256R1()))


def read_key(pem: bytes) -> bytes:
    return _key_pem(load_key(pem))


def read_certificate(pem: bytes) -> bytes:
    return x509.load_pem_x509_certificate(pem).public_bytes(_PEM)


def self_signed(key: bytes, template: Template) -> bytes:
    name, public = subject_of(template.name), load_key(key).public_key()
    builder = (
        _builder(name, public, template, signs_certificates=True)
        .issuer_name(name)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), False)
    )
    return builder.sign(load_key(key), hashes.SHA256()).public_bytes(_PEM)


def issue(authority: Credential, template: Template) -> Credential:
    key = ec.generate_private_key(ec.SECP256R1())
    builder = _builder(subject_of(template.name, template.groups), key.public_key(), template)
    names = [_general_name(host) for host in template.hosts]
    return Credential(_signed(authority, builder, names), _key_pem(key))


def sign_request(authority: Credential, request: SigningRequest, template: Template) -> bytes:
    """A certificate with the key and the names of the request, and all else of the template."""
    builder = _builder(request.parsed.subject, request.parsed.public_key(), template)
    return _signed(authority, builder, request.other_names)


def fingerprint_of(certificate: bytes) -> str:
    """The SHA-256 of the certificate's public key, in hex."""
    key = x509.load_pem_x509_certificate(certificate).public_key()
    return hashlib.sha256(public_der(key)).hexdigest()


def public_der(key: CertificatePublicKeyTypes) -> bytes:
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_bytes(serialization.Encoding.DER, form)


def expiry_of(certificate: bytes) -> float:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc.timestamp()


def validity(certificate: bytes) -> Validity:
    start = x509.load_pem_x509_certificate(certificate).not_valid_before_utc.timestamp()
    return Validity(start, expiry_of(certificate))


@lru_cache(maxsize=16)
def load_key(pem: bytes) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem, password=None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("the key is not an elliptic-curve key")
    return key


def subject_of(name: str, groups: Iterable[str] = ()) -> x509.Name:
    """The subject that Kubernetes reads as this user in these groups."""
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(_PEM, form, serialization.NoEncryption())


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _builder(
    subject: x509.Name,
    key: CertificatePublicKeyTypes,
    template: Template,
    *,
    signs_certificates: bool = False,
) -> x509.CertificateBuilder:
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(template.start)
        .not_valid_after(template.end)
        .add_extension(x509.BasicConstraints(ca=signs_certificates, path_length=None), True)
    )
    for extension, critical in usage_extensions(template.usages):
        builder = builder.add_extension(extension, critical)
    return builder


def _signed(
    authority: Credential, builder: x509.CertificateBuilder, names: list[x509.GeneralName]
) -> bytes:
    key, issuer = load_key(authority.key), x509.load_pem_x509_certificate(authority.certificate)
    identifier = x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
    builder = builder.issuer_name(issuer.subject).add_extension(identifier, False)
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
    return builder.sign(key, hashes.SHA256()).public_bytes(_PEM)
