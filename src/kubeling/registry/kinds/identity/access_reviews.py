"""The four kinds that ask what a user may do, as `kubectl auth can-i` does.

SubjectAccessReview asks about any user, and its Local form within one namespace.
SelfSubjectAccessReview asks about the caller, and SelfSubjectRulesReview lists the caller's rules.
The first three are answered by the authorizer that judges real requests.

Upstream: pkg/registry/authorization/subjectaccessreview/rest.go;
pkg/apis/authorization/validation/validation.go.
"""

from functools import partial

from kubeling.machinery import errors
from kubeling.machinery.errors import aggregate
from kubeling.machinery.identities import node_name_of, user_from
from kubeling.machinery.objects import EMPTY, Object, filled
from kubeling.machinery.resources import (
    ACCESS_REVIEWS,
    LOCAL_ACCESS_REVIEWS,
    SELF_ACCESS_REVIEWS,
    SELF_RULES_REVIEWS,
)
from kubeling.machinery.users import User
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.auth.authorizer import decide
from kubeling.registry.auth.rbac import grants_of
from kubeling.registry.kinds.identity import review_selectors
from kubeling.registry.kinds.identity.replies import with_managers
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.special_kinds import AnsweringKind
from kubeling.registry.validation.checks import Field

_TARGET = ("group", "version", "resource", "subresource", "namespace", "name")


def _check_question(review: Field, *allowed_metadata: str) -> None:
    spec = review["spec"]
    on_resource, on_path = spec["resourceAttributes"], spec["nonResourceAttributes"]
    if on_resource and on_path:
        on_path.invalid("cannot be specified in combination with resourceAttributes")
    if not on_resource and not on_path:
        on_resource.invalid(
            "exactly one of nonResourceAttributes or resourceAttributes must be specified"
        )
    review_selectors.check_selectors(on_resource)
    if review["metadata"].value.keys() - {"managedFields", *allowed_metadata}:
        review["metadata"].invalid(
            "must be empty except for namespace" if allowed_metadata else "must be empty"
        )


def _validate(review: Field, *allowed_metadata: str) -> None:
    _check_question(review, *allowed_metadata)
    if not review["spec"]["user"] and not review["spec"]["groups"]:
        review["spec"]["user"].invalid("at least one of user or group must be specified")


def _validate_local(review: Field) -> None:
    _validate(review, "namespace")
    on_resource = review["spec"]["resourceAttributes"]
    if on_resource and on_resource["namespace"].value != review["metadata"]["namespace"].value:
        on_resource["namespace"].invalid("must match metadata.namespace")
    if on_path := review["spec"]["nonResourceAttributes"]:
        on_path.invalid("disallowed on this kind of request")


def _access_in(spec: Object, user: User) -> AuthorizationAttributes:
    if (asked := spec.get("resourceAttributes")) is None:
        asked = spec["nonResourceAttributes"]
        return AuthorizationAttributes(user, asked.get("verb", ""), asked.get("path", ""))
    target = {field: asked.get(field, "") for field in _TARGET}
    return AuthorizationAttributes(
        user,
        asked.get("verb", ""),
        field_selector=review_selectors.field_selector_text(asked),
        **target,
    )


def _answered(registry: Registry, request: Request, review: Object, user: User) -> Object:
    review = with_managers(registry, request, review)
    allowed, reason = decide(registry, _access_in(review["spec"], user))
    ignored = "; ".join(
        review_selectors.ignored_selectors(review["spec"].get("resourceAttributes", EMPTY))
    )
    status = filled({"allowed": allowed}, reason=reason or None, evaluationError=ignored or None)
    return review | {"status": status}


async def _review_subject(registry: Registry, request: Request, review: Object) -> Object:
    return _answered(registry, request, review, user_from(review["spec"], "user"))


async def _review_self(registry: Registry, request: Request, review: Object) -> Object:
    return _answered(registry, request, review, request.user)


async def _review_rules(registry: Registry, request: Request, review: Object) -> Object:
    if not (namespace := review["spec"].get("namespace")):
        raise errors.BadRequest("no namespace on request")
    rules, unresolved = grants_of(registry, request.user, namespace)
    is_node = node_name_of(request.user) is not None
    if is_node:
        unresolved.insert(0, "node authorizer does not support user rule resolution")
    status = {
        "resourceRules": [rule for rule in rules if "resources" in rule],
        "nonResourceRules": [rule for rule in rules if "nonResourceURLs" in rule],
        "incomplete": is_node,
    }
    status = filled(status, evaluationError=aggregate(unresolved) or None)
    return {**request.resource.type_meta, "metadata": {}, "spec": {}, "status": status}


_kind = partial(AnsweringKind, verbs=("create",))
ACCESS_REVIEW = _kind(ACCESS_REVIEWS, validate=_validate, answer=_review_subject)
LOCAL_ACCESS_REVIEW = _kind(LOCAL_ACCESS_REVIEWS, validate=_validate_local, answer=_review_subject)
SELF_ACCESS_REVIEW = _kind(SELF_ACCESS_REVIEWS, validate=_check_question, answer=_review_self)
SELF_RULES_REVIEW = _kind(SELF_RULES_REVIEWS, answer=_review_rules)
