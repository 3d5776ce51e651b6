"""The secrets that make a cluster itself."""

from typing import NamedTuple, Self

from kubeling.pki.authority import Authority
from kubeling.pki.issuer import Issuer

_KEY_BEGINS = b"-----BEGIN EC PRIVATE KEY-----"


class Keys(NamedTuple):
    authority: Authority
    token_key: bytes
    """Signs ServiceAccount tokens."""

    @classmethod
    def create(cls, issuer: Issuer | None = None) -> Self:
        authority = Authority.create(issuer=issuer)
        return cls(authority, authority.issuer.new_key())

    @classmethod
    def from_pem(cls, pem: bytes, issuer: Issuer | None = None) -> Self:
        before, begins, token_key = pem.rpartition(_KEY_BEGINS)
        authority = Authority.from_pem(before, issuer)
        return cls(authority, authority.issuer.read_key(begins + token_key))

    @property
    def pem(self) -> bytes:
        return self.authority.credential.pem + self.token_key
