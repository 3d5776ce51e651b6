"""Who is making a request: what authentication finds out, and authorization judges.

Upstream: `Info`, in staging/src/k8s.io/apiserver/pkg/authentication/user.
"""

from collections.abc import Mapping

from msgspec import Struct, field

MASTERS = "system:masters"
"""The group whose members may do anything, whatever RBAC says."""
AUTHENTICATED = "system:authenticated"


class User(Struct, frozen=True):
    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


ANONYMOUS = User("system:anonymous", ("system:unauthenticated",))
LOOPBACK = User("system:apiserver", (MASTERS, AUTHENTICATED))
"""The components of Kubeling that run in the API server's own process."""
