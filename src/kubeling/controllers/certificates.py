"""Approves nodes' certificate requests, signs what is approved, and clears old requests away.

A new node has only a bootstrap token, and needs a certificate. It posts a
CertificateSigningRequest, and three controllers take it in turn. Approving and signing are apart so
that a person can do the first with `kubectl certificate approve`, without ever holding the
authority's key.

The danger is that the requester chooses the subject. So a request is approved without a person only
if it is shaped exactly like a kubelet's, and the API server says that the requester has the right
to ask.

Upstream: pkg/controller/certificates/approver, pkg/controller/certificates/signer and
pkg/controller/certificates/cleaner.
Differs: a kubelet's serving certificate is approved too, if it is for that node's own server name
alone. Kubernetes approves no serving certificate.
"""

import base64

from kubeling.client.identity import add_on_identity, controller_identity
from kubeling.machinery import resources as r
from kubeling.machinery.conditions import conditions_of
from kubeling.machinery.identities import NODE_PREFIX, kubelet_server_name, user_fields, user_from
from kubeling.machinery.objects import Object, is_terminating, name_of, with_status
from kubeling.machinery.times import parse_timestamp
from kubeling.pki.signing_requests import (
    KUBELET_CLIENT_SIGNER,
    KUBELET_SERVING_SIGNER,
    SIGNERS,
    SigningRequest,
    objection,
    read_request,
)
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Ask, Delete, Plan, Step, Update

_HOUR = 3600
_DAY = 24 * _HOUR
_AUTO_APPROVALS = {
    "selfnodeclient": "Auto approving self kubelet client certificate after SubjectAccessReview.",
    "nodeclient": "Auto approving kubelet client certificate after SubjectAccessReview.",
}


def _outcomes(csr: Object) -> set[str]:
    """Which of Approved, Denied, Failed and Issued the request is. Empty while it is pending."""
    types = {condition["type"] for condition in conditions_of(csr)}
    issued = {"Issued"} if "certificate" in csr["status"] else set()
    return types & {"Approved", "Denied", "Failed"} | issued


def _marked(csr: Object, type_: str, reason: str, message: str) -> Object:
    condition = {"type": type_, "status": "True", "reason": reason, "message": message}
    return with_status(csr, conditions=[*conditions_of(csr), condition])


class _OfRequests(Controller[str]):
    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._requests = self.watch(r.SIGNING_REQUESTS, lambda csr: [name_of(csr)])


class ApprovingController(_OfRequests):
    """Approves a kubelet's request, if a SubjectAccessReview allows the requester to make it."""

    name = "certificatesigningrequest-approving-controller"
    identity = controller_identity("certificate-controller")
    signer = KUBELET_CLIENT_SIGNER

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        for resource in (r.CLUSTER_ROLES, r.CLUSTER_ROLE_BINDINGS):  # a right may come later
            self.watch(resource, lambda _: map(name_of, self._requests.all()))

    def plan(self, key: str, now: float) -> Plan:
        csr = self._requests.get(("", key))
        if not csr or _outcomes(csr) or csr["spec"]["signerName"] != self.signer:
            return NOTHING_TO_DO
        request = read_request(csr["spec"]["request"])
        if objection(self.signer, request, csr["spec"]["usages"]):
            return NOTHING_TO_DO
        is_own = csr["spec"].get("username") == request.common_name
        return Plan(_approval(csr, self._sufficient_rights(request, is_own)))

    def _sufficient_rights(self, request: SigningRequest, is_own: bool) -> list[str]:
        return list(_AUTO_APPROVALS) if is_own else ["nodeclient"]


class ServingApprovingController(ApprovingController):
    """Approves a kubelet's serving certificate, which Kubernetes' own controller may not do."""

    name = "kubelet-serving-approving-controller"
    identity = add_on_identity("kubelet-serving-approver")
    signer = KUBELET_SERVING_SIGNER

    def _sufficient_rights(self, request: SigningRequest, is_own: bool) -> list[str]:
        """Any name but the node's own might be somebody else's, and is for an administrator."""
        own_name = kubelet_server_name(request.common_name.removeprefix(NODE_PREFIX))
        is_harmless = is_own and [name.value for name in request.other_names] == [own_name]
        return ["selfnodeclient"] if is_harmless else []


def _approval(csr: Object, rights: list[str]) -> list[Step]:
    """Approves on the strength of the first of these rights that the requester has."""
    if not rights:
        return []
    right, *others = rights
    asked = {"group": r.SIGNING_REQUESTS.group, "resource": r.SIGNING_REQUESTS.plural}
    spec = user_fields(user_from(csr["spec"]), "user")
    spec["resourceAttributes"] = asked | {"verb": "create", "subresource": right}

    def then(review: Object) -> list[Step]:
        if not review["status"]["allowed"]:
            return _approval(csr, others)
        approved = _marked(csr, "Approved", "AutoApproved", _AUTO_APPROVALS[right])
        return [Update(r.SIGNING_REQUESTS, approved, "approval")]

    return [Ask(r.ACCESS_REVIEWS, {"spec": spec}, then)]


class SigningController(_OfRequests):
    """Issues the certificate of an approved request for one of the built-in signers."""

    name = "certificatesigningrequest-signing-controller"
    identity = controller_identity("certificate-controller")

    def plan(self, key: str, now: float) -> Plan:
        csr = self._requests.get(("", key))
        if not csr or _outcomes(csr) != {"Approved"} or csr["spec"]["signerName"] not in SIGNERS:
            return NOTHING_TO_DO
        spec, request = csr["spec"], read_request(csr["spec"]["request"])
        if why := objection(spec["signerName"], request, spec["usages"]):
            answered = _marked(csr, "Failed", "SignerValidationFailure", why)
        else:
            authority = self.manager.keys.authority
            pem = authority.sign(request, spec["usages"], spec.get("expirationSeconds"))
            answered = with_status(csr, certificate=base64.b64encode(pem).decode())
        return Plan([Update(r.SIGNING_REQUESTS, answered, "status")])


class CleanerController(_OfRequests):
    """Deletes a request an hour after its outcome, or after a day of waiting for one."""

    name = "certificatesigningrequest-cleaner-controller"
    identity = controller_identity("certificate-controller")

    def plan(self, key: str, now: float) -> Plan:
        csr = self._requests.get(("", key))
        if not csr or is_terminating(csr):
            return NOTHING_TO_DO
        if now < (deadline := _deadline(csr)):
            return Plan(recheck_at=deadline)
        return Plan([Delete(r.SIGNING_REQUESTS, csr)])


def _deadline(csr: Object) -> float:
    times = [csr["metadata"]["creationTimestamp"]]
    outcomes = _outcomes(csr)
    times += (each["lastUpdateTime"] for each in conditions_of(csr) if each["type"] in outcomes)
    return parse_timestamp(max(times)) + (_HOUR if outcomes - {"Approved"} else _DAY)
