"""A call to the registry, and the change that it attempts."""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from kubeling.machinery.encoding.json_text import Duplicate
from kubeling.machinery.objects import Key, Object
from kubeling.machinery.resources import Resource
from kubeling.machinery.users import LOOPBACK, User
from kubeling.store import Fence

if TYPE_CHECKING:
    from kubeling.registry.rest.kind import Kind


class Request(Struct):
    kind: "Kind"
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    user: User = LOOPBACK
    manager: str = ""
    dry_run: bool = False
    field_validation: str = "Warn"
    duplicates: list[Duplicate] = []
    """Keys that the body gave twice, which only its parser can know."""
    warnings: list[str] = []
    fence: Fence | None = None
    is_trial: bool = False
    """A dry run with only a part of the body, which admission must not take for a request."""
    empty_lists: Object = {}
    """Those of the body that are stored as null, as a merge patch. They still get an owner."""
    raises_generation: bool = False
    """Whether the body counts as a change, even if what is stored of it is the same as before."""

    def naming(self, name: str) -> "Request":
        """The same call about another object. It shares its warnings with this one."""
        return replace(self, name=name)

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def resource(self) -> Resource:
        return self.kind.resource


class AdmissionAttributes(Struct):
    """What admission sees. The objects have the type of the request's body, such as Scale."""

    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    request: Request
    obj: Object | None
    old: Object | None = None
    options: Object | None = None
    """DeleteOptions. The options of the other operations are all in the request."""


class Draft(Struct, frozen=True):
    """What the body of a creation came to, before admission."""

    body: object
    request: Request
    time: str
    obj: Object
    entries: list[Object]
