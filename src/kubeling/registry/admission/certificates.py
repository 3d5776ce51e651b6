"""The three plugins that guard CertificateSigningRequests.

Whoever gets a client certificate signed becomes the user that it names. RBAC can allow the
`approval` or the `status` subresource, but only for all requests or by their names. It cannot say
"only those for this signer". So two plugins ask the authorizer a second question, about the made-up
resource `signers`, with the request's `signerName` as the name. A right to `example.com/*` covers
every signer of that domain.

The signer is read from the stored request, since the body is the caller's to choose.

Upstream: `Plugin`, in each of plugin/pkg/admission/certificates/approval,
plugin/pkg/admission/certificates/signing and plugin/pkg/admission/certificates/subjectrestriction.
Differs: their sibling ClusterTrustBundleAttest is missing, as ClusterTrustBundles are not served.
"""

from kubeling.machinery.objects import dig, text_at
from kubeling.machinery.resources import SIGNING_REQUESTS
from kubeling.machinery.users import MASTERS
from kubeling.pki.signing_requests import CLIENT_SIGNER, read_request
from kubeling.registry.admission.attributes import creates, refusal, spec_of
from kubeling.registry.auth.authorizer import is_allowed
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.registry import Registry


class CertificateApproval(AdmissionPlugin):
    """To approve or deny a request takes the verb `approve` on its signer."""

    def handles(self, attributes: AdmissionAttributes) -> bool:
        return attributes.request.subresource == "approval"

    async def validate(self, attributes: AdmissionAttributes) -> None:
        _require_right(self.registry, attributes, "approve")


class CertificateSigning(AdmissionPlugin):
    """To change a request's status, which holds the certificate, takes the verb `sign`."""

    def handles(self, attributes: AdmissionAttributes) -> bool:
        return attributes.request.subresource == "status"

    async def validate(self, attributes: AdmissionAttributes) -> None:
        if dig(attributes.obj, "status") != dig(attributes.old, "status"):
            _require_right(self.registry, attributes, "sign")


class CertificateSubjectRestriction(AdmissionPlugin):
    """Refuses to ask for a client certificate in `system:masters`, which nothing could revoke."""

    def handles(self, attributes: AdmissionAttributes) -> bool:
        return creates(attributes, SIGNING_REQUESTS)

    async def validate(self, attributes: AdmissionAttributes) -> None:
        spec = spec_of(attributes)
        groups = read_request(spec["request"]).organizations
        if spec["signerName"] == CLIENT_SIGNER and MASTERS in groups:
            why = f"use of {CLIENT_SIGNER} signer with {MASTERS} group is not allowed"
            raise refusal(attributes, why)


def _require_right(registry: Registry, attributes: AdmissionAttributes, verb: str) -> None:
    signer, user = text_at(attributes.old, "spec", "signerName"), attributes.request.user
    signers = {"group": SIGNING_REQUESTS.group, "resource": "signers"}
    for name in (signer, f"{signer.partition('/')[0]}/*"):
        if is_allowed(registry, user, verb, name=name, **signers):
            return
    raise refusal(attributes, f'user not permitted to {verb} requests with signerName "{signer}"')
