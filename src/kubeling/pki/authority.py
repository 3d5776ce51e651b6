"""The cluster's certificate authority, which decides what each certificate says.

Other programs check certificates against the wall clock, so these never use virtual time. They are
also dated back, since a machine whose clock is a little behind would find a new one not yet valid.

Upstream: `CertificateAuthority` and `PermissiveSigningPolicy`, in
pkg/controller/certificates/authority.
"""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Self

from kubeling.pki.issuer import Credential, Issuer, Template

if TYPE_CHECKING:
    from kubeling.pki.signing_requests import SigningRequest

_AUTHORITY_LIFETIME = timedelta(days=3650)
_LIFETIME = timedelta(days=365)
_CLOCK_SKEW = timedelta(days=1)
"""How far certificates are dated back. A clock in the wrong time zone is hours fast."""
_SKEW_OF_REQUESTED = timedelta(minutes=5)
"""How far the answer to a signing request is dated back. This is Kubernetes' figure."""


def local_issuer() -> Issuer:
    """The issuer that works in this process. The first call imports `cryptography`."""
    from kubeling.pki import certificates

    return certificates


class Authority:
    """Its `issuer` does the cryptography, which need not happen in this process."""

    def __init__(self, credential: Credential, issuer: Issuer) -> None:
        self.credential = credential
        self.issuer = issuer

    @classmethod
    def create(cls, key: bytes = b"", issuer: Issuer | None = None) -> Self:
        """Given the key of an older authority, it vouches for all that the older one has signed."""
        issuer = issuer or local_issuer()
        key = key or issuer.new_key()
        template = _template("kubeling-ca", "cert sign", _AUTHORITY_LIFETIME)
        return cls(Credential(issuer.self_signed(key, template), key), issuer)

    @classmethod
    def from_pem(cls, pem: bytes, issuer: Issuer | None = None) -> Self:
        issuer = issuer or local_issuer()
        return cls(Credential(issuer.read_certificate(pem), issuer.read_key(pem)), issuer)

    @property
    def fingerprint(self) -> str:
        """The digest of its public key, which stays the same when its certificate is replaced."""
        from kubeling.pki.certificates import fingerprint_of

        return fingerprint_of(self.credential.certificate)

    def issue_server(self, name: str, hosts: Iterable[str]) -> Credential:
        template = _template(name, "server auth", _LIFETIME)._replace(hosts=tuple(hosts))
        return self.issuer.issue(self.credential, template)

    def issue_client(self, user: str, groups: Iterable[str] = ()) -> Credential:
        return self.issuer.issue(self.credential, _template(user, "client auth", _LIFETIME, groups))

    def issue_own(self, user: str, groups: Iterable[str] = ()) -> Credential:
        """For a client whose key never leaves this process, and so needs no renewal."""
        template = _template(user, "client auth", _AUTHORITY_LIFETIME, groups)
        return self.issuer.issue(self.credential, template)

    def sign(
        self, request: "SigningRequest", usages: Collection[str], seconds: int | None
    ) -> bytes:
        """The certificate for a signing request, as PEM. It never outlasts the authority's own.

        Only the key and the names are taken from the request, so nobody can ask to be an authority.
        """
        from kubeling.pki.certificates import expiry_of, sign_request

        now = datetime.now(UTC)
        left = datetime.fromtimestamp(expiry_of(self.credential.certificate), UTC) - now
        lifetime = min(_LIFETIME, left, timedelta(seconds=seconds) if seconds else _LIFETIME)
        template = Template("", (), (), tuple(usages), now - _SKEW_OF_REQUESTED, now + lifetime)
        return sign_request(self.credential, request, template)


def _template(name: str, purpose: str, lifetime: timedelta, groups: Iterable[str] = ()) -> Template:
    now, usages = datetime.now(UTC), ("digital signature", purpose)
    return Template(name, tuple(groups), (), usages, now - _CLOCK_SKEW, now + lifetime)
