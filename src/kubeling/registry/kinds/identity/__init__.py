"""The kinds of the authentication, authorization, certificates and rbac groups."""

from kubeling.registry.kind import Kind
from kubeling.registry.kinds.identity import access_reviews, rbac, user_reviews
from kubeling.registry.kinds.identity.signing_request import SIGNING_REQUEST

KINDS: tuple[Kind, ...] = (*user_reviews.KINDS, *access_reviews.KINDS, SIGNING_REQUEST, *rbac.KINDS)
