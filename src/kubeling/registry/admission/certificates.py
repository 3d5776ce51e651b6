"""Approving and signing are rights over a signer, and no signer hands out the masters' group."""

from kubeling.machinery import errors
from kubeling.machinery.resources import SIGNING_REQUESTS
from kubeling.machinery.users import MASTERS
from kubeling.pki.signing_requests import CLIENT_SIGNER, read_request
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.auth.authorizer import decide
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.registry import Registry


class CertificateApproval(AdmissionPlugin):
    def handles(self, attempt: AdmissionAttributes) -> bool:
        return _is_to(attempt, "approval")

    async def validate(self, attempt: AdmissionAttributes) -> None:
        _require_right(self.registry, attempt, "approve")


class CertificateSigning(AdmissionPlugin):
    def handles(self, attempt: AdmissionAttributes) -> bool:
        return _is_to(attempt, "status")

    async def validate(self, attempt: AdmissionAttributes) -> None:
        assert attempt.obj is not None
        assert attempt.old is not None
        if attempt.obj["status"] != attempt.old["status"]:
            _require_right(self.registry, attempt, "sign")


class CertificateSubjectRestriction(AdmissionPlugin):
    def handles(self, attempt: AdmissionAttributes) -> bool:
        return attempt.operation == "CREATE" and _is_to(attempt, "")

    async def validate(self, attempt: AdmissionAttributes) -> None:
        assert attempt.obj is not None
        spec = attempt.obj["spec"]
        groups = read_request(spec["request"]).organizations
        if spec["signerName"] == CLIENT_SIGNER and MASTERS in groups:
            why = f"use of {CLIENT_SIGNER} signer with {MASTERS} group is not allowed"
            raise errors.forbidden(SIGNING_REQUESTS, attempt.request.name, why)


def _is_to(attempt: AdmissionAttributes, subresource: str) -> bool:
    return attempt.request.subresource == subresource


def _require_right(registry: Registry, attempt: AdmissionAttributes, verb: str) -> None:
    assert attempt.old is not None
    signer, user = attempt.old["spec"]["signerName"], attempt.request.user
    for name in (signer, f"{signer.partition('/')[0]}/*"):
        access = AuthorizationAttributes(
            user, verb, group=SIGNING_REQUESTS.group, resource="signers", name=name
        )
        if decide(registry, access).allowed:
            return
    why = f'user not permitted to {verb} requests with signerName "{signer}"'
    raise errors.forbidden(SIGNING_REQUESTS, attempt.request.name, why)
