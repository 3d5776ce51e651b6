"""Certificate signing requests: reading one, and what each of Kubernetes' signers accepts."""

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


def read_request(encoded: str | None) -> SigningRequest:
    """From `spec.request`. Raises ValueError unless it is well formed and signed by its own key."""
    pem = base64.b64decode(encoded or "")
    if not pem.partition(b"-----BEGIN ")[2].startswith(b"CERTIFICATE REQUEST-----"):
        raise ValueError("PEM block type must be CERTIFICATE REQUEST")
    try:
        parsed = x509.load_pem_x509_csr(pem)
        if not parsed.is_signature_valid:
            raise ValueError("the request's signature is not that of its key")
        values = (extension.value for extension in parsed.extensions)
        names = [
            n for value in values if isinstance(value, x509.SubjectAlternativeName) for n in value
        ]
        common_names, organizations = (
            [str(attribute.value) for attribute in parsed.subject.get_attributes_for_oid(oid)]
            for oid in (NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME)
        )
    except _MALFORMED as error:
        raise ValueError(str(error)) from None
    names = [name for name in names if type(name) in _NAME_FORMS]
    return SigningRequest(parsed, "".join(common_names[-1:]), organizations, names)


def read_certificates(encoded: str) -> list[x509.Certificate]:
    """From `status.certificate`. Raises ValueError unless it is certificates and nothing else."""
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
        return (
            ""
            if purpose in usages
            else "missing required usage for client certificate: client auth"
        )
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
