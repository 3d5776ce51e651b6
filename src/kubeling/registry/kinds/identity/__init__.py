"""The groups authentication, authorization, certificates and rbac: who is who, and who may what.

Roles (rbac.py) and signing requests (signing_request.py) are stored. The rest are questions, whose
answer comes back in `status` and is never kept: user_reviews.py, access_reviews.py and
token_request.py. The deciding itself is done in registry/auth.

Upstream: pkg/registry/authentication, pkg/registry/authorization, pkg/registry/certificates and
pkg/registry/rbac.
Differs: the four groups share one package.
"""
