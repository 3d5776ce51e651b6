"""The work on keys and certificates that a start needs. All of them are passed as PEM.

`cryptography` takes a fifth of a start to import, so only those who do the work import it.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, Protocol


class Credential(NamedTuple):
    """A certificate and its private key."""

    certificate: bytes
    key: bytes

    @property
    def pem(self) -> bytes:
        return self.certificate + self.key


class Template(NamedTuple):
    """What a certificate is to say."""

    name: str
    groups: Sequence[str]
    hosts: Sequence[str]
    usages: Sequence[str]
    start: datetime
    end: datetime


class Validity(NamedTuple):
    """From when and until when a certificate holds."""

    start: float
    end: float

    @property
    def renewal_time(self) -> float:
        """When four fifths of its life have passed."""
        return self.start + 0.8 * (self.end - self.start)


class Issuer(Protocol):
    def new_key(self) -> bytes: ...

    def read_key(self, pem: bytes) -> bytes:
        """The first one in the text. Raises ValueError."""

    def read_certificate(self, pem: bytes) -> bytes:
        """Likewise."""

    def self_signed(self, key: bytes, template: Template) -> bytes:
        """The certificate of an authority."""

    def issue(self, authority: Credential, template: Template) -> Credential:
        """With a new key."""

    def validity(self, certificate: bytes) -> Validity: ...
