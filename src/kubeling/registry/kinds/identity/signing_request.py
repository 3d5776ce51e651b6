"""CertificateSigningRequest: its creator asks, an approver decides and a signer answers.

Each writes through a path of its own, so that RBAC can tell them apart: the object, `approval` and
`status`. The server records who asked, and the spec never changes after that. Neither a decision
nor a certificate can be taken back.

Upstream: pkg/registry/certificates/certificates/strategy.go;
pkg/apis/certificates/validation/validation.go.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from kubeling.machinery import names
from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.identities import user_fields
from kubeling.machinery.objects import EMPTY, Object, filled, updated, with_spec, with_status
from kubeling.machinery.resources import SIGNING_REQUESTS
from kubeling.machinery.times import human_duration
from kubeling.pki.signing_requests import LEGACY_SIGNER, read_certificates, read_request
from kubeling.pki.usages import USAGES
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Request, View, text_fields
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.special_kinds import ClaimingKind
from kubeling.registry.validation.checks import Field, Seen

_DECISIONS = ("Approved", "Denied")
_FINAL = (*_DECISIONS, "Failed")
_REQUESTER = dict.fromkeys(("username", "uid", "groups", "extra"))
_LONGEST_SIGNER = 571


def _prepare(csr: Object, old: Object | None, request: Request) -> Object:
    if old:
        return csr | {"spec": old["spec"]}
    return with_spec(csr, **_REQUESTER | user_fields(request.user))


def _validate(csr: Field) -> None:
    if csr.updating:
        return
    spec = csr["spec"]
    try:
        read_request(spec["request"].value)
    except ValueError as error:
        spec["request"].invalid(str(error))
    seen: Seen = set()
    for usage in spec["usages"].required():
        usage.chosen_from(*sorted(USAGES)).unique(seen)
    if spec["signerName"].value == LEGACY_SIGNER:
        spec["signerName"].invalid("the legacy signerName is not allowed via this API version")
    elif signer := spec["signerName"].required():
        _check_signer(signer)
    seconds = spec["expirationSeconds"]
    seconds.at_least(600, "may not specify a duration less than 600 seconds (10 minutes)")


def _check_signer(signer: Field) -> None:
    if signer.value.count("/") != 1:
        signer.invalid(
            "must be a fully qualified domain and path of the form 'example.com/signer-name'"
        )
        return
    domain, path = signer.value.split("/")
    signer.holding(domain).max_bytes(253)
    for part, rule in ((domain, names.dns_label), (path, names.dns_subdomain)):
        for label in part.split("."):
            if complaints := rule(label):
                signer.holding(part).invalid(f'validating label "{label}": {complaints[0]}')
                break
    if "." not in domain:
        signer.holding(domain).invalid(
            "should be a domain with at least two segments separated by dots"
        )
    signer.max_bytes(_LONGEST_SIGNER)


def _check_conditions(conditions: Field) -> None:
    seen: Seen = set()
    for condition in conditions:
        type_ = condition["type"].required()
        states = ["True"] if type_.value in _FINAL else ["False", "True", "Unknown"]
        condition["status"].required().one_of(*states)
        if type_.value in _DECISIONS and seen.issuperset(set(_DECISIONS) - {type_.value}):
            conditions.holding(type_.value).invalid(
                "Approved and Denied conditions are mutually exclusive"
            )
        type_.unique(seen)
    for name in _FINAL:
        if len(_of_type(conditions.value, name)) < len(_of_type(conditions.old, name)):
            conditions.forbidden(f'updates may not remove a condition of type "{name}"')


def _validate_status(csr: Field) -> None:
    conditions, certificate = csr["status"]["conditions"], csr["status"]["certificate"]
    _check_conditions(conditions)
    for name in _DECISIONS:
        if len(_of_type(conditions.value, name)) > len(_of_type(conditions.old, name)):
            conditions.forbidden(f'updates may not add a condition of type "{name}"')
    if certificate.changed and certificate.old:
        certificate.forbidden("updates may not modify existing certificate content")
    if certificate.changed and certificate:
        try:
            read_certificates(certificate.value)
        except ValueError as error:
            certificate.holding("<certificate data>").invalid(str(error))


def _of_type(conditions: list[Object] | None, type_: str) -> list[Object]:
    return [condition for condition in conditions or () if condition["type"] == type_]


def _absorb_approval(body: Object, stored: Object) -> Object:
    csr = stored | {"metadata": body["metadata"]}
    return with_status(csr, conditions=conditions_of(body) or None)


def _absorb_status(body: Object, stored: Object) -> Object:
    """A signer's copy of the decision is ignored; only adding or dropping one is an error."""
    decisions = {name: find_condition(conditions_of(stored), name) for name in _DECISIONS}
    conditions = [decisions.get(each["type"]) or each for each in conditions_of(body)]
    status = updated(body["status"], conditions=conditions or None)
    return stored | {"metadata": body["metadata"], "status": status}


@asynccontextmanager
async def _dated(
    registry: Registry, _: Request, csr: Object | None, old: Object | None
) -> AsyncIterator[Object | None]:
    """Fills in the times of conditions, which takes the clock that only `claims` is given."""
    now = registry.timestamp()

    def dated(condition: Object) -> Object:
        before = find_condition(conditions_of(old or EMPTY), condition["type"]) or EMPTY
        unchanged = before.get("status") == condition["status"]
        since = before.get("lastTransitionTime") if unchanged else None
        return filled(condition, lastUpdateTime=now, lastTransitionTime=since or now)

    if csr and conditions_of(csr):
        csr = with_status(csr, conditions=list(map(dated, conditions_of(csr))))
    yield csr


def _duration(csr: Object, _: float) -> str:
    seconds = csr["spec"].get("expirationSeconds")
    return human_duration(seconds) if seconds else "<none>"


def _state(csr: Object, _: float) -> str:
    types = [condition["type"] for condition in conditions_of(csr)]
    words = [next((name for name in ("Denied", "Approved") if name in types), "Pending")]
    if "Failed" in types:
        words.append("Failed")
    if "certificate" in csr["status"]:
        words.append("Issued")
    return ",".join(words)


SIGNING_REQUEST = ClaimingKind(
    SIGNING_REQUESTS,
    short_names=("csr",),
    name_rule=lambda _: (),
    prepare=_prepare,
    validate=_validate,
    claims=_dated,
    untracked=("spec", "status"),
    subresources=[
        View(
            "approval",
            _absorb_approval,
            lambda csr: _check_conditions(csr["status"]["conditions"]),
            untracked=("spec", "status.certificate"),
        ),
        View("status", _absorb_status, _validate_status, untracked=("spec", "status.conditions")),
    ],
    selectable=text_fields("spec.signerName"),
    columns=[
        NAME,
        AGE,
        Column("SignerName", value_at("spec.signerName", "<none>")),
        Column("Requestor", value_at("spec.username")),
        Column("RequestedDuration", _duration),
        Column("Condition", _state),
    ],
)
