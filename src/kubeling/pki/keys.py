"""The secrets that make a cluster itself."""

from typing import NamedTuple, Self

from kubeling.pki.authority import Authority
from kubeling.pki.issuer import Mint

_KEY_BEGINS = b"-----BEGIN EC PRIVATE KEY-----"


class Keys(NamedTuple):
    authority: Authority
    token_key: bytes
    """Signs ServiceAccount tokens."""

    @classmethod
    def create(cls, mint: Mint | None = None) -> Self:
        authority = Authority.create(mint=mint)
        return cls(authority, authority.mint.new_key())

    @classmethod
    def from_pem(cls, pem: bytes, mint: Mint | None = None) -> Self:
        before, begins, token_key = pem.rpartition(_KEY_BEGINS)
        authority = Authority.from_pem(before, mint)
        return cls(authority, authority.mint.read_key(begins + token_key))

    @property
    def pem(self) -> bytes:
        return self.authority.credential.pem + self.token_key
