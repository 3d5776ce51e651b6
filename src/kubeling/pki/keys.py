"""The two secrets that are a cluster's identity: its certificate authority and its token key.

Every kubeconfig, kubelet and token is good only for the cluster that holds them. So they are stored
with the cluster's state, and go into its backups.

Upstream: none; kubeadm keeps the same in the files `ca.crt`, `ca.key` and `sa.key`.
"""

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
        """Reads what `pem` gives: the certificate and key of the authority, then the token key."""
        before, begins, token_key = pem.rpartition(_KEY_BEGINS)
        authority = Authority.from_pem(before, issuer)
        return cls(authority, authority.issuer.read_key(begins + token_key))

    @property
    def pem(self) -> bytes:
        return self.authority.credential.pem + self.token_key
