"""JSON Web Tokens, signed with ES256."""

import base64
import hashlib
from functools import lru_cache
from typing import Any

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from kubeling.pki.certificates import load_key

ALGORITHM = "ES256"
_NUMBER_BYTES = 32

Claims = dict[str, Any]


def sign_token(pem: bytes, claims: Claims) -> str:
    key = load_key(pem)
    header = {"alg": ALGORITHM, "kid": _key_id(key)}
    signed = ".".join(_text(msgspec.json.encode(part, order="sorted")) for part in (header, claims))
    numbers = utils.decode_dss_signature(key.sign(signed.encode(), ec.ECDSA(hashes.SHA256())))
    return f"{signed}.{_text(b''.join(n.to_bytes(_NUMBER_BYTES) for n in numbers))}"


@lru_cache(maxsize=1024)
def verified_claims(pem: bytes, token: str) -> Claims | None:
    """None unless this key signed the token. Nothing in it is parsed before that is known."""
    signed, _, signature = token.rpartition(".")
    try:
        raw = _bytes(signature)
        if len(raw) != 2 * _NUMBER_BYTES:
            return None
        r, s = int.from_bytes(raw[:_NUMBER_BYTES]), int.from_bytes(raw[_NUMBER_BYTES:])
        der = utils.encode_dss_signature(r, s)
        load_key(pem).public_key().verify(der, signed.encode(), ec.ECDSA(hashes.SHA256()))
    except (ValueError, InvalidSignature):
        return None
    return msgspec.json.decode(_bytes(signed.partition(".")[2]), type=Claims)


def public_jwk(pem: bytes) -> dict[str, str]:
    key = load_key(pem)
    point = key.public_key().public_numbers()
    x, y = (_text(number.to_bytes(_NUMBER_BYTES)) for number in (point.x, point.y))
    kind = {"use": "sig", "kty": "EC", "kid": _key_id(key), "crv": "P-256", "alg": ALGORITHM}
    return kind | {"x": x, "y": y}


def _key_id(key: ec.EllipticCurvePrivateKey) -> str:
    der = key.public_key().public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return _text(hashlib.sha256(der).digest())


def _text(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _bytes(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
