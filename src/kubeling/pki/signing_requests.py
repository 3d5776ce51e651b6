"""Reads CertificateSigningRequests, and says what each of Kubernetes' own signers accepts.

A request names its signer, and each signer has one purpose. The one for kubelets' client
certificates, for one, signs only for `system:node:NAME` in the group `system:nodes`. That is why
such requests can be approved automatically: none of them yields an administrator.

Upstream: `ParseCSR`, `ValidateKubeletClientCSR` and `ValidateKubeletServingCSR`, in
pkg/apis/certificates.
"""

import base64
from collections.abc import Collection
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.x509.oid import NameOID

CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client"
KUBELET_CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client-kubelet"
KUBELET_SERVING_SIGNER = "kubernetes.io/kubelet-serving"
LEGACY_SIGNER = "kubernetes.io/legacy-unknown"
KUBELET_SIGNERS = (KUBELET_CLIENT_SIGNER, KUBELET_SERVING_SIGNER)
SIGNERS = (CLIENT_SIGNER, *KUBELET_SIGNERS)

_NAME_FORMS = {
    x509.DNSName: "DNS",
    x509.RFC822Name: "Email",
    x509.IPAddress: "IP",
    x509.UniformResourceIdentifier: "URI",
}
_MALFORMED = (
    UnsupportedAlgorithm,
    x509.DuplicateExtension,
    x509.InvalidVersion,
    x509.UnsupportedGeneralNameType,
    TypeError,
)


class SigningRequest(NamedTuple):
    parsed: x509.CertificateSigningRequest
    common_name: str
    organizations: list[str]
    other_names: list[x509.GeneralName]
    """Its subject alternative names, of the four forms that Go reads."""


def read_request(encoded: str | None) -> SigningRequest:
    """Reads `spec.request`. Raises ValueError unless it is sound and signed by its own key."""
    pem = base64.b64decode(encoded or "")
    if not pem.partition(b"-----BEGIN ")[2].startswith(b"CERTIFICATE REQUEST-----"):
        raise ValueError("PEM block type must be CERTIFICATE REQUEST")
    try:
        parsed = x509.load_pem_x509_csr(pem)
        if not parsed.is_signature_valid:
            raise ValueError("the request's signature is not that of its key")
        values = (extension.value for extension in parsed.extensions)
        lists = (value for value in values if isinstance(value, x509.SubjectAlternativeName))
        names = [name for each in lists for name in each if type(name) in _NAME_FORMS]
        common_names = _values_of(parsed.subject, NameOID.COMMON_NAME)
        organizations = _values_of(parsed.subject, NameOID.ORGANIZATION_NAME)
    except _MALFORMED as error:
        raise ValueError(str(error)) from None
    common_name = common_names[-1] if common_names else ""  # Go, too, takes the last
    return SigningRequest(parsed, common_name, organizations, names)


def _values_of(subject: x509.Name, field: x509.ObjectIdentifier) -> list[str]:
    return [str(attribute.value) for attribute in subject.get_attributes_for_oid(field)]


def read_certificates(encoded: str) -> list[x509.Certificate]:
    """Reads `status.certificate`. Raises ValueError unless it holds certificates alone."""
    pem = base64.b64decode(encoded)
    labels = [block.partition(b"-----")[0] for block in pem.split(b"-----BEGIN ")[1:]]
    if not labels:
        raise ValueError("must contain at least one CERTIFICATE PEM block")
    if other := next((label for label in labels if label != b"CERTIFICATE"), None):
        found = other.decode(errors="replace")
        raise ValueError(f'only CERTIFICATE PEM blocks are allowed, found "{found}"')
    try:
        return x509.load_pem_x509_certificates(pem)
    except _MALFORMED as error:
        raise ValueError(str(error)) from None


def objection(signer: str, request: SigningRequest, usages: Collection[str]) -> str:
    """Why one of `SIGNERS` will not sign the request; empty if it will."""
    purpose = "server auth" if signer == KUBELET_SERVING_SIGNER else "client auth"
    permitted = sorted([purpose, "digital signature", "key encipherment"])
    if signer == CLIENT_SIGNER:
        if odd := [usage for usage in usages if usage not in permitted]:
            return f"invalid usage for client certificate: {odd[0]}"
        if purpose not in usages:
            return "missing required usage for client certificate: client auth"
        return ""
    if why := _objection_to_node(request, serving=signer == KUBELET_SERVING_SIGNER):
        return why
    if sorted({*usages, "key encipherment"}) != permitted:
        return f"usages did not match [{' '.join(permitted)}]"
    return ""


def _objection_to_node(request: SigningRequest, *, serving: bool) -> str:
    forms = {_NAME_FORMS[type(name)] for name in request.other_names}
    if request.organizations != ["system:nodes"]:
        return "subject organization is not system:nodes"
    if serving and not forms & {"DNS", "IP"}:
        return "DNS or IP subjectAltName is required"
    for form in ("Email", "URI") if serving else _NAME_FORMS.values():
        if form in forms:
            return f"{form} subjectAltNames are not allowed"
    if not request.common_name.startswith("system:node:"):
        return "subject common name does not begin with system:node:"
    return ""
