"""The work on keys and certificates that a start needs, as a protocol. All are passed as PEM.

`cryptography` takes a fifth of a start to import. Behind this protocol, the work can be done by
whoever imports it: `certificates.py` in this process, or a child process on another core.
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
    """What a certificate is to say. `groups` become the organizations of its subject."""

    name: str
    groups: Sequence[str]
    hosts: Sequence[str]
    usages: Sequence[str]
    start: datetime
    end: datetime


class Validity(NamedTuple):
    """From when and until when a certificate is valid, in seconds since 1970."""

    start: float
    end: float

    @property
    def renewal_time(self) -> float:
        """When four fifths of its life have passed."""
        return self.start + 0.8 * (self.end - self.start)


class Issuer(Protocol):
    def new_key(self) -> bytes: ...

    def read_key(self, pem: bytes) -> bytes:
        """The first private key in the text. Raises ValueError."""

    def read_certificate(self, pem: bytes) -> bytes:
        """The first certificate in the text. Raises ValueError."""

    def self_signed(self, key: bytes, template: Template) -> bytes:
        """The certificate of a new authority with this key."""

    def issue(self, authority: Credential, template: Template) -> Credential:
        """A new key, and a certificate for it that the authority has signed."""

    def validity(self, certificate: bytes) -> Validity: ...
