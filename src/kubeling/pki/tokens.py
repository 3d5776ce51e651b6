"""Signs and verifies JSON Web Tokens, which is what ServiceAccount tokens are.

A token is `header.claims.signature`, each part in base64url. Anybody may send one, so its signature
is checked before anything in it is parsed, and always as ES256, whatever algorithm its header
names. That is one reason not to call `jwt.decode`, which parses first. The other is that it
compares `exp` with the wall clock, and a cluster's clock may be virtual.

PyJWT is slow to import. Import this module only when a token is to be made or read.

Upstream: `JWTTokenGenerator` and `JWTTokenAuthenticator`, in pkg/serviceaccount/jwt.go.
Differs: there is one key, on the curve P-256. Kubernetes also takes RSA keys, and can verify with
several keys so that they can be rotated.
"""

import hashlib
import re
from functools import lru_cache
from typing import Any

import jwt
import msgspec
from jwt.algorithms import ECAlgorithm
from jwt.utils import base64url_decode, base64url_encode

from kubeling.pki.certificates import load_key, public_der

ALGORITHM = "ES256"
_ES256 = jwt.get_algorithm_by_name(ALGORITHM)
_SIGNATURE = re.compile("[A-Za-z0-9_-]{86}={0,2}")
"""64 bytes in base64url. PyJWT's decoder would skip any other character."""

Claims = dict[str, Any]


def sign_token(pem: bytes, claims: Claims) -> str:
    headers = {"kid": _key_id(pem), "typ": None}  # Kubernetes' tokens have no `typ`
    payload = msgspec.json.encode(claims, order="sorted")
    return jwt.api_jws.encode(payload, load_key(pem), ALGORITHM, headers)


@lru_cache(maxsize=1024)
def verified_claims(pem: bytes, token: str) -> Claims:
    """The token's claims, for the caller to check. Raises ValueError unless this key signed it.

    A call that raises is not cached, so strangers cannot fill the cache with huge tokens.
    """
    signed, _, signature = token.rpartition(".")
    key = load_key(pem).public_key()
    is_well_formed = signed.isascii() and _SIGNATURE.fullmatch(signature)
    if not is_well_formed or not _ES256.verify(signed.encode(), key, base64url_decode(signature)):
        raise ValueError("the token was not signed with this key")
    return msgspec.json.decode(base64url_decode(signed.partition(".")[2]), type=Claims)


def public_jwk(pem: bytes) -> dict[str, str]:
    """The public half of the key as a JSON Web Key, with which others can verify our tokens."""
    point = ECAlgorithm.to_jwk(load_key(pem).public_key(), as_dict=True)
    return {"use": "sig", "kid": _key_id(pem), "alg": ALGORITHM, **point}


def _key_id(pem: bytes) -> str:
    digest = hashlib.sha256(public_der(load_key(pem).public_key())).digest()
    return base64url_encode(digest).decode()
