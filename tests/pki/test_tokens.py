import contextlib
import sys

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kubeling.pki.certificates import new_key
from kubeling.pki.tokens import public_jwk, sign_token, verified_claims

# The x of this key's public point begins with a zero byte, which its JSON Web Key must keep.
KEY = ec.derive_private_key(379, ec.SECP256R1()).private_bytes(
    serialization.Encoding.PEM,
    serialization.PrivateFormat.TraditionalOpenSSL,
    serialization.NoEncryption(),
)
CLAIMS = {"sub": "é", "exp": 1}
HEADER = "eyJhbGciOiJFUzI1NiIsImtpZCI6IlBVLVpUOGd2SFJjOGJUSnVCZUQ0dl8w"
HEADER += "MWd0Q09INjJLTkRWQURsTmdCWU0ifQ"
SIGNED = f"{HEADER}.eyJleHAiOjEsInN1YiI6IsOpIn0"
SIGNATURE = "QWqB2nHGnmpLS3D_KMfEHfO65XL3wjY5E6LfkVckyFO"
SIGNATURE += "PYhtzwMBaEcCbGMxBxUplbBRmsvE2OaaUXPIbQn0jPQ"


def test_a_token_that_is_already_stored_verifies_whatever_the_wall_clock_says():
    assert verified_claims(KEY, f"{SIGNED}.{SIGNATURE}") == CLAIMS


def test_a_new_token_differs_from_a_stored_one_only_in_its_signature():
    token = sign_token(KEY, CLAIMS)
    assert token.rpartition(".")[0] == SIGNED
    assert verified_claims(KEY, token) == CLAIMS


def test_the_published_key_has_coordinates_of_full_length():
    assert public_jwk(KEY) == {
        "use": "sig",
        "kty": "EC",
        "kid": "PU-ZT8gvHRc8bTJuBeD4v_01gtCOH62KNDVADlNgBYM",
        "crv": "P-256",
        "alg": "ES256",
        "x": "AFVDiUrz0A7X10Cr29dclrBod7eH219w7qeLkKjXwAo",
        "y": "u0yFo9jqKe-q-iRAaRLdhNWxTcMr9lbvbGvVil2UP5I",
    }


@pytest.mark.parametrize(
    "token",
    [
        sign_token(new_key(), CLAIMS),
        jwt.encode(CLAIMS, None, "none"),
        jwt.encode(CLAIMS, "k" * 64, "HS512"),
        f"{SIGNED}.{SIGNATURE}!!!!",
        f"{SIGNED}\ud800.{SIGNATURE}",
        "",
    ],
    ids=["other key", "unsigned", "other algorithm", "trailing junk", "no text", "empty"],
)
def test_any_other_token_is_refused(token):
    with pytest.raises(ValueError, match="not signed with this key"):
        verified_claims(KEY, token)


def test_a_refused_token_is_not_kept_in_memory():
    token = f"{SIGNED}{'a' * 1000}.{SIGNATURE}"
    references = sys.getrefcount(token)
    with contextlib.suppress(ValueError):
        verified_claims(KEY, token)
    assert sys.getrefcount(token) == references
