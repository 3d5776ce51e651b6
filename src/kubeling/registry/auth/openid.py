"""OpenID discovery: the two documents with which others verify the cluster's tokens.

A service such as Vault can accept a pod's token without asking the cluster each time. It reads the
first document to find the second, which holds the public key.

Upstream: `OpenIDMetadata`, in pkg/serviceaccount/openidmetadata.go.
"""

from kubeling.machinery.objects import Object
from kubeling.registry.auth.authentication import ISSUER
from kubeling.registry.rest.registry import Registry

_CONFIGURATION_PATH = "/.well-known/openid-configuration"
_KEYS_PATH = "/openid/v1/jwks"
OPENID_PATHS = (_CONFIGURATION_PATH, _KEYS_PATH)


def openid_document(registry: Registry, path: str) -> tuple[Object, str]:
    """The document at one of `OPENID_PATHS`, and its content type."""
    from kubeling.pki.tokens import ALGORITHM, public_jwk

    if path == _KEYS_PATH:
        return {"keys": [public_jwk(registry.keys.token_key)]}, "application/jwk-set+json"
    host, port = registry.addresses.listening
    server = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return {
        "issuer": ISSUER,
        "jwks_uri": f"https://{server}{_KEYS_PATH}",
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": [ALGORITHM],
    }, "application/json"
