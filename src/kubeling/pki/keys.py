"""The secrets that make a cluster itself."""

from typing import NamedTuple, Self

from cryptography.hazmat.primitives.asymmetric import ec

from kubeling.pki.authority import Authority, key_pem, load_key, new_key

_KEY_BEGINS = b"-----BEGIN EC PRIVATE KEY-----"


class Keys(NamedTuple):
    authority: Authority
    token_key: ec.EllipticCurvePrivateKey
    """Signs ServiceAccount tokens."""

    @classmethod
    def create(cls) -> Self:
        return cls(Authority.create(), new_key())

    @classmethod
    def from_pem(cls, pem: bytes) -> Self:
        authority, begins, token_key = pem.rpartition(_KEY_BEGINS)
        return cls(Authority.from_pem(authority), load_key(begins + token_key))

    @property
    def pem(self) -> bytes:
        return self.authority.credential.pem + key_pem(self.token_key)
