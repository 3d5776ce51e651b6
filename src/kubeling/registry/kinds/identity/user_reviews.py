"""TokenReview and SelfSubjectReview: whose is this token, and who am I?

Upstream: pkg/registry/authentication/tokenreview/storage.go;
pkg/registry/authentication/selfsubjectreview/rest.go.
"""

from kubeling.machinery import errors
from kubeling.machinery.identities import user_fields
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import SELF_REVIEWS, TOKEN_REVIEWS
from kubeling.registry.auth.authentication import ISSUER
from kubeling.registry.auth.service_account_tokens import InvalidToken, bearer_of
from kubeling.registry.kinds.identity.replies import with_managers
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.special_kinds import AnsweringKind


async def _review_token(registry: Registry, request: Request, review: Object) -> Object:
    review, spec = with_managers(registry, request, review), review["spec"]
    if "token" not in spec:
        raise errors.BadRequest("token is required for TokenReview in authentication")
    try:
        user, audiences = await bearer_of(registry, spec["token"], spec.get("audiences", [ISSUER]))
    except InvalidToken as error:
        return review | {"status": {"user": {}, "error": str(error)}}
    status = {"authenticated": True, "user": user_fields(user), "audiences": audiences}
    return review | {"status": status}


async def _review_self(registry: Registry, request: Request, _: Object) -> Object:
    return {
        **SELF_REVIEWS.type_meta,
        "metadata": {"creationTimestamp": registry.timestamp()},
        "status": {"userInfo": user_fields(request.user)},
    }


SELF_REVIEW = AnsweringKind(SELF_REVIEWS, verbs=("create",), answer=_review_self)
TOKEN_REVIEW = AnsweringKind(TOKEN_REVIEWS, verbs=("create",), answer=_review_token)
