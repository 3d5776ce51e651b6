"""Who is asking."""

from collections.abc import Mapping

from msgspec import Struct, field

MASTERS = "system:masters"
AUTHENTICATED = "system:authenticated"


class User(Struct, frozen=True):
    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


ANONYMOUS = User("system:anonymous", ("system:unauthenticated",))
LOOPBACK = User("system:apiserver", (MASTERS, AUTHENTICATED))
"""The parts of Kubeling that run in the API server's own process."""
