"""Bootstrap tokens, with which a new node asks for its first certificate.

A machine that joins has no credential yet, and a person must be able to type the one that it gets.
A bootstrap token is short, such as `abcdef.0123456789abcdef`. Its first part is public, and names a
Secret in `kube-system`. The second must equal a field of that Secret. Deleting the Secret revokes
it.

Upstream: `TokenAuthenticator`, in plugin/pkg/auth/authenticator/token/bootstrap.
"""

import hmac
import re

from kubeling.machinery.objects import is_terminating
from kubeling.machinery.resources import SECRETS
from kubeling.machinery.users import AUTHENTICATED, User
from kubeling.registry.rest.registry import Registry
from kubeling.rules import joining

_EXTRA_GROUP = re.compile(rf"{joining.BOOTSTRAPPERS}:[a-z0-9:-]{{0,255}}[a-z0-9]")


async def bootstrapper_of(registry: Registry, token: str) -> User | None:
    """The user of a valid bootstrap token, or None for any other token."""
    if not (parts := joining.TOKEN_FORM.fullmatch(token)):
        return None
    token_id, password = parts.groups()
    await registry.catch_up()
    key = joining.TOKEN_NAMESPACE, joining.token_secret_name(token_id)
    secret = registry.table(SECRETS).get(key)
    fields = joining.token_fields(secret) if secret and not is_terminating(secret) else {}
    listed = fields.get("auth-extra-groups")
    extra_groups = listed.split(",") if listed else []
    if (
        hmac.compare_digest(fields.get("token-secret", "").encode(), password.encode())
        and fields.get("token-id") == token_id
        and fields.get("usage-bootstrap-authentication") == "true"
        and not joining.has_expired(fields, registry.clock.now())
        and all(map(_EXTRA_GROUP.fullmatch, extra_groups))
    ):
        groups = sorted({joining.BOOTSTRAPPERS, *extra_groups})
        return User(f"system:bootstrap:{token_id}", (*groups, AUTHENTICATED))
    return None
