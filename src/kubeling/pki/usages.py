"""Turns the `usages` of a CertificateSigningRequest into the extensions of a certificate.

Kubernetes has one list of words for two extensions. "digital signature" is a bit of Key Usage,
which says what the key may do. "client auth" is an identifier in Extended Key Usage, which says
what the certificate is for.

Upstream: `keyUsagesFromStrings`, in pkg/controller/certificates/authority.
"""

from collections.abc import Collection, Iterator

from cryptography import x509

_KEY_USAGES = {
    "signing": "digital_signature",
    "digital signature": "digital_signature",
    "content commitment": "content_commitment",
    "key encipherment": "key_encipherment",
    "key agreement": "key_agreement",
    "data encipherment": "data_encipherment",
    "cert sign": "key_cert_sign",
    "crl sign": "crl_sign",
    "encipher only": "encipher_only",
    "decipher only": "decipher_only",
}
_PURPOSES = {
    "any": "2.5.29.37.0",
    "server auth": "1.3.6.1.5.5.7.3.1",
    "client auth": "1.3.6.1.5.5.7.3.2",
    "code signing": "1.3.6.1.5.5.7.3.3",
    "email protection": "1.3.6.1.5.5.7.3.4",
    "s/mime": "1.3.6.1.5.5.7.3.4",
    "ipsec end system": "1.3.6.1.5.5.7.3.5",
    "ipsec tunnel": "1.3.6.1.5.5.7.3.6",
    "ipsec user": "1.3.6.1.5.5.7.3.7",
    "timestamping": "1.3.6.1.5.5.7.3.8",
    "ocsp signing": "1.3.6.1.5.5.7.3.9",
    "microsoft sgc": "1.3.6.1.4.1.311.10.3.3",
    "netscape sgc": "2.16.840.1.113730.4.1",
}
USAGES = (*_KEY_USAGES, *_PURPOSES)


def usage_extensions(usages: Collection[str]) -> Iterator[tuple[x509.ExtensionType, bool]]:
    """The extensions for these usages, each with whether it is critical."""
    if bits := {_KEY_USAGES[usage]: True for usage in usages if usage in _KEY_USAGES}:
        yield x509.KeyUsage(**dict.fromkeys(_KEY_USAGES.values(), False) | bits), True
    if purposes := dict.fromkeys(oid for usage, oid in _PURPOSES.items() if usage in usages):
        yield x509.ExtendedKeyUsage(map(x509.ObjectIdentifier, purposes)), False
