"""Tells the client certificates that cannot pass from those that are worth verifying.

This is no verification, and nothing may be trusted on its word. `transport/client_certificates.py`
says what it is for.

Upstream: none.
"""

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.x509.oid import ExtendedKeyUsageOID


def cannot_be_a_client_of(chain: list[bytes], authorities: list[bytes]) -> bool:
    """Whether it is made for another use, or no authority has signed any of it. All are DER."""
    try:
        shown = [x509.load_der_x509_certificate(each) for each in chain]
        trusted = [x509.load_der_x509_certificate(each) for each in authorities]
        if _is_for_another_use(shown[0]):
            return True
    except (ValueError, x509.InvalidVersion, x509.DuplicateExtension):
        return False  # OpenSSL is more lenient, and may take it
    return not any(_vouches(authority, each) for authority in trusted for each in shown)


def _is_for_another_use(certificate: x509.Certificate) -> bool:
    try:
        usages = certificate.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    except x509.ExtensionNotFound:
        return False
    return ExtendedKeyUsageOID.CLIENT_AUTH not in usages


def _vouches(authority: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return certificate == authority
    return True
