"""Whether a server could use the certificate and key of a TLS Secret.

It is a module of its own because `cryptography` is slow to import, and most Secrets need none.
"""

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

_PEM = b"-----BEGIN "


def key_pair_warning(certificate: bytes, key: bytes) -> str:
    """Says what is wrong in the words of Go's TLS library, or returns the empty string."""
    for what, text in (("certificate", certificate), ("key", key)):
        if _PEM not in text:
            return f"tls: failed to find any PEM data in {what} input"
    try:
        public = x509.load_pem_x509_certificate(certificate).public_key()
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        return "x509: malformed certificate"
    try:
        # The key is only compared, and proving a large one sound would hold up the server.
        private = load_pem_private_key(key, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return "tls: failed to parse private key"
    return "" if private.public_key() == public else "tls: private key does not match public key"
